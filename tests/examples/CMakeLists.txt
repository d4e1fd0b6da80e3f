add_test(NAME demo
         COMMAND ${Python3_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/examples/demo.py $<TARGET_FILE:tensorc>)

include(../run/Pytest.cmake)
tensorc_command_test(readme test_readme.py)
