include(../run/Pytest.cmake)
foreach(name faults huge manual reports)
  tensorc_command_test(sanitizer_${name} test_${name}.py)
endforeach()
