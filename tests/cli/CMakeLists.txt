include(../run/Pytest.cmake)
foreach(name usage run docs manuals)
  tensorc_command_test(cli_${name} test_${name}.py)
endforeach()
