include(../run/Pytest.cmake)
foreach(name style command properties)
  tensorc_command_test(fmt_${name} test_${name}.py)
endforeach()
