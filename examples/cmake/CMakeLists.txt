# The program of examples/c, in a project that fetches and builds tensorc itself.
#
#     cmake -S examples/cmake -B fetched -DTENSORC_GIT=URL && cmake --build fetched
cmake_minimum_required(VERSION 3.21)
project(linear LANGUAGES C)

set(TENSORC_GIT "" CACHE STRING "The URL of tensorc's git repository")
set(TENSORC_TAG origin/HEAD CACHE STRING "The commit to build")

include(FetchContent)
FetchContent_Declare(tensorc GIT_REPOSITORY ${TENSORC_GIT} GIT_TAG ${TENSORC_TAG})
FetchContent_MakeAvailable(tensorc)

add_executable(linear ../c/linear.c)
tensorc_add_kernels(linear ../linear.tsr TARGETS sm_80 sm_90a sm_100a)
target_link_libraries(linear PRIVATE m)

# `ctest` runs it in the simulator.
enable_testing()
add_test(NAME linear COMMAND linear ${PROJECT_SOURCE_DIR}/../data)
set_tests_properties(linear PROPERTIES
                     ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:tensorc::stand_in>)
