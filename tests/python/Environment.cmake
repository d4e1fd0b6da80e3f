find_program(TENSORC_TORCH_PYTHON python PATHS ${PROJECT_SOURCE_DIR}/.tools/torch/bin
             NO_DEFAULT_PATH DOC "A Python with PyTorch, safetensors, pytest and scikit-build-core")

# Declares a test that runs pytest on the remaining arguments, which may end in add_test's options.
# Without the given Python it takes the usual one, and the tests skip what that cannot import.
function(tensorc_python_test name python)
  if(NOT python)
    set(python ${Python3_EXECUTABLE})
  endif()
  add_test(NAME ${name} COMMAND ${python} -B -m pytest -q -rs -p no:cacheprovider ${ARGN}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set(environment TENSORC=${PROJECT_BINARY_DIR}/tensorc
                  PYTHONPATH=${PROJECT_SOURCE_DIR}/python:${PROJECT_SOURCE_DIR}/tests/run)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}"
                                          SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in ")
endfunction()
