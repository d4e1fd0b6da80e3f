include(../run/Pytest.cmake)
foreach(name pages color)
  tensorc_command_test(report_${name} test_${name}.py)
endforeach()
