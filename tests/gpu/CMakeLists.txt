include(Cuda.cmake)
tensorc_unit_test(gpu_declarations test_declarations.c tensorc_run)
if(CUDA_HEADER_DIR)
  target_include_directories(gpu_declarations SYSTEM PRIVATE ${CUDA_HEADER_DIR})
  target_compile_definitions(gpu_declarations PRIVATE HAS_CUDA_HEADER)
endif()

include(../run/Pytest.cmake)
tensorc_command_test(gpu_commands test_commands.py)
tensorc_command_test(gpu_pack test_pack.py -k "not of_full_size")
tensorc_command_test(gpu_pack_full_size test_pack.py -k of_full_size)
set_property(TEST gpu_commands gpu_pack gpu_pack_full_size APPEND PROPERTY ENVIRONMENT ${environment})
# It is one of the steps of gpu_pack, at a size that would take the sanitizers minutes.
set_tests_properties(gpu_pack_full_size PROPERTIES LABELS plain DISABLED ${TENSORC_SANITIZE})
