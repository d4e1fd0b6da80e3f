tensorc_unit_test(kernels_fragments test_fragments.c tensorc_target)

include(../run/Pytest.cmake)
foreach(name block_scaled capabilities cases examples generated hopper judges mutants outside_data plans
        programs tcgen05)
  tensorc_command_test(kernels_${name} test_${name}.py)
endforeach()
add_test(NAME kernels_operands_manual
         COMMAND ${Python3_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tests/diagnostics/run.py
                 $<TARGET_FILE:tensorc> ${PROJECT_SOURCE_DIR}/docs/operands.md)
