tensorc_unit_test(kernels_fragments test_fragments.c tensorc_target)

include(../run/Pytest.cmake)
foreach(name alignment balance block_scaled capabilities cases examples generated hopper judges mutants
        outside_data pages plans programs read_only resources rows scale_range scale_stages split starts tcgen05)
  tensorc_command_test(kernels_${name} test_${name}.py)
endforeach()
tensorc_ignore_leaks(kernels_block_scaled kernels_scale_stages kernels_capabilities kernels_examples
                     kernels_generated kernels_hopper kernels_judges kernels_plans kernels_tcgen05)
tensorc_sample_one_in(8 kernels_capabilities kernels_examples kernels_generated)
tensorc_sample_one_in(4 kernels_block_scaled kernels_read_only)
tensorc_sample_one_in(2 kernels_scale_stages kernels_hopper kernels_outside_data kernels_tcgen05)
tensorc_sample_unsanitized(kernels_capabilities kernels_examples kernels_outside_data
                           kernels_read_only kernels_resources)
add_test(NAME kernels_operands_manual
         COMMAND ${Python3_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tests/diagnostics/run.py
                 $<TARGET_FILE:tensorc> ${PROJECT_SOURCE_DIR}/docs/operands.md)
