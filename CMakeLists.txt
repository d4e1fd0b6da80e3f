cmake_minimum_required(VERSION 3.21)
project(tensorc VERSION 0.1.0 LANGUAGES C)

option(TENSORC_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TENSORC_WERROR "Treat compiler warnings as errors" OFF)
option(TENSORC_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})

include(cmake/Setup.cmake)

# Each folder may use only those before it.
foreach(folder support syntax parser fmt target sema plan report lsp codegen sim run ship cli)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${folder}/CMakeLists.txt)
    add_subdirectory(src/${folder})
  endif()
endforeach()

if(TENSORC_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
