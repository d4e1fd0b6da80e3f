add_executable(planted planted.c)
target_link_libraries(planted PRIVATE tensorc_support)

include(../run/Pytest.cmake)
if(TENSORC_SANITIZE)
  tensorc_command_test(planted_faults test_faults.py)
endif()
