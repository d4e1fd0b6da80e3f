include(../gpu/Cuda.cmake)
include(../run/Pytest.cmake)
foreach(name outputs headers launcher stand_in)
  tensorc_command_test(ship_${name} test_${name}.py)
  set_property(TEST ship_${name} APPEND PROPERTY ENVIRONMENT ${environment})
endforeach()
if(TENSORC_SANITIZE) # these load the stand-in into Python
  set_property(TEST ship_launcher ship_stand_in APPEND PROPERTY ENVIRONMENT
               LD_PRELOAD=${sanitizer_runtime} ASAN_OPTIONS=detect_leaks=0)
endif()
