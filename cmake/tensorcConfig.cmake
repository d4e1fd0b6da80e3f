# What find_package(tensorc) reads: the target tensorc::tensorc, and tensorc_add_kernels().
include("${CMAKE_CURRENT_LIST_DIR}/tensorcTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/AddKernels.cmake")
