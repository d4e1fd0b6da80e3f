# The extension's own tests and linter, which are in editors/vscode.
find_program(NPM npm)
if(NOT NPM)
  add_test(NAME vscode COMMAND sh -c "echo 'npm is not installed'; exit 77")
  set_tests_properties(vscode PROPERTIES SKIP_RETURN_CODE 77)
  return()
endif()

set(here WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/editors/vscode)
add_test(NAME vscode_packages ${here}
         COMMAND ${NPM} ci --prefer-offline --ignore-scripts --no-audit --no-fund)
add_test(NAME vscode ${here} COMMAND ${NPM} test)
add_test(NAME vscode_lint ${here} COMMAND ${NPM} run lint)
set_tests_properties(vscode_packages PROPERTIES FIXTURES_SETUP vscode_packages)
set_tests_properties(vscode vscode_lint PROPERTIES FIXTURES_REQUIRED vscode_packages
                                                   ENVIRONMENT TENSORC=${PROJECT_BINARY_DIR}/tensorc)
