tensorc_find_library(cmocka cmocka.h)

set(TENSORC_SHARED_DIR ${PROJECT_SOURCE_DIR}/../shared CACHE PATH
    "Outside data (layouts, numerics, ptx-corpus); tests that need it are skipped without it")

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
