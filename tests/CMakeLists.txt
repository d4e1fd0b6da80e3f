tensorc_find_library(cmocka cmocka.h)

set(TENSORC_SHARED_DIR ${PROJECT_SOURCE_DIR}/../shared CACHE PATH
    "Outside data (layouts, numerics, ptx-corpus); tests that need it are skipped without it")

option(TENSORC_SAMPLE "Run only a sample of the longest sweeps" OFF)

# Several Pythons may be installed; the tests need one with NumPy and pytest.
find_program(PYTHON_ON_PATH python3)
foreach(python ${Python3_EXECUTABLE} /usr/bin/python3 ${PYTHON_ON_PATH})
  execute_process(COMMAND ${python} -c "import numpy, pytest" RESULT_VARIABLE status ERROR_QUIET)
  if(status EQUAL 0)
    set(Python3_EXECUTABLE ${python})
    break()
  endif()
endforeach()
if(NOT status EQUAL 0)
  message(FATAL_ERROR "The tests need Python 3 with NumPy and pytest: name one with "
                      "-DPython3_EXECUTABLE=PATH, or pass -DTENSORC_TESTS=OFF")
endif()

include(Sanitizers.cmake)

# Declares a cmocka program and its test. The remaining arguments are the libraries that it uses.
# A program that exits with 77 is reported as skipped.
function(tensorc_unit_test name sources)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE cmocka ${ARGN})
  target_compile_definitions(${name} PRIVATE SHARED_DIR="${TENSORC_SHARED_DIR}"
                                             SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
