cmake_minimum_required(VERSION 3.21)
project(tensorc VERSION 0.2.0 LANGUAGES C
        DESCRIPTION "A compiler of quantized GPU tile kernels, with a PTX simulator")

option(TENSORC_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TENSORC_COVERAGE "Count the lines that run, for llvm-cov" OFF)
option(TENSORC_WERROR "Treat compiler warnings as errors" OFF)
option(TENSORC_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TENSORC_INSTALL "Make the rules for installing and packaging" ${PROJECT_IS_TOP_LEVEL})
include(CMakeDependentOption)
cmake_dependent_option(TENSORC_BUNDLE "Install a compiler that needs no LLVM, MLIR or Jansson" ON
                       TENSORC_INSTALL OFF)

include(cmake/Setup.cmake)

# Each folder may use only those before it.
foreach(folder support syntax parser fmt target ir sema plan choose report lsp codegen sim runtime
               ship data binding reference run tune stand_in cli)
  add_subdirectory(src/${folder})
endforeach()

# What find_package(tensorc) gives, for the projects that include this one.
add_executable(tensorc::tensorc ALIAS tensorc)
add_library(tensorc::stand_in ALIAS tensorc_stand_in)
include(cmake/AddKernels.cmake)

if(TENSORC_INSTALL)
  include(cmake/Install.cmake)
endif()

if(TENSORC_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
