cmake_minimum_required(VERSION 3.21)
project(linear LANGUAGES C)

find_package(tensorc REQUIRED)
add_executable(linear linear.c)
tensorc_add_kernels(linear ../linear.tsr TARGETS all)
target_link_libraries(linear PRIVATE m)
