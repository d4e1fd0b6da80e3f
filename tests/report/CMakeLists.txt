include(../run/Pytest.cmake)
foreach(name pages color sarif html)
  tensorc_command_test(report_${name} test_${name}.py)
endforeach()
