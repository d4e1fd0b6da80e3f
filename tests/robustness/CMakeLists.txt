include(../gpu/Cuda.cmake)
include(../run/Pytest.cmake)
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
foreach(file ${files})
  string(REGEX REPLACE "^test(.*)\\.py" "robustness\\1" name ${file})
  tensorc_command_test(${name} ${file})
  set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT ${environment})
endforeach()
if(TENSORC_SANITIZE) # it loads the stand-in into Python
  set_property(TEST robustness_launcher_cases APPEND PROPERTY ENVIRONMENT
               LD_PRELOAD=${sanitizer_runtime} ASAN_OPTIONS=detect_leaks=0)
endif()
