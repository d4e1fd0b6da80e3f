# What find_package(tensorc) reads: tensorc::tensorc, tensorc::stand_in and tensorc_add_kernels().
include("${CMAKE_CURRENT_LIST_DIR}/tensorcTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/AddKernels.cmake")
