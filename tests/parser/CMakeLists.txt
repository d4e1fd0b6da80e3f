foreach(topic text types program operands mutation)
  tensorc_unit_test(front_${topic} "test_${topic}.c;harness.c" tensorc_sema)
endforeach()

include(../run/Pytest.cmake)
foreach(topic meaning partition imports library features)
  tensorc_command_test(front_${topic} test_${topic}.py)
endforeach()
tensorc_ignore_leaks(front_partition front_library)
