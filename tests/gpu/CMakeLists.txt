include(Cuda.cmake)
tensorc_unit_test(gpu_declarations test_declarations.c tensorc_run)
if(CUDA_HEADER_DIR)
  target_include_directories(gpu_declarations SYSTEM PRIVATE ${CUDA_HEADER_DIR})
  target_compile_definitions(gpu_declarations PRIVATE HAS_CUDA_HEADER)
endif()

include(../run/Pytest.cmake)
tensorc_command_test(gpu_commands test_commands.py)

include(../python/Environment.cmake)
tensorc_python_test(gpu_pack "${TENSORC_TORCH_PYTHON}" test_pack.py -k whole_command)
tensorc_python_test(gpu_pack_faults "${TENSORC_TORCH_PYTHON}" test_pack.py test_timing.py
                    -k "not whole_command")
set_property(TEST gpu_commands gpu_pack gpu_pack_faults APPEND PROPERTY ENVIRONMENT ${environment})
# A sanitized compiler cannot be packed, and the suites that are sanitized run the same kernels.
set_tests_properties(gpu_pack gpu_pack_faults PROPERTIES LABELS plain DISABLED ${TENSORC_SANITIZE})
set_tests_properties(gpu_pack PROPERTIES COST 90) # the longest test starts first
