# One body, two libraries. tensorc_stand_in is a libcuda.so.1, in a folder of its own, for
# LD_LIBRARY_PATH. tensorc_simulator can share a process with the real driver.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tensorc_stand_in_objects OBJECT ${sources})
target_link_libraries(tensorc_stand_in_objects PUBLIC tensorc_sim tensorc_target)

# With CUDA_API_PER_THREAD_DEFAULT_STREAM, cuda.h asks for these under other names.
set(with_streams cuLaunchKernel cuLaunchKernelEx cuEventRecord cuGraphLaunch cuStreamSynchronize
    cuStreamQuery cuStreamWaitEvent cuStreamBeginCapture_v2 cuStreamEndCapture cuStreamIsCapturing
    cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuMemcpyDtoDAsync_v2 cuMemsetD8Async)
set(without_streams cuMemcpyHtoD_v2 cuMemcpyDtoH_v2 cuMemcpyDtoD_v2 cuMemsetD8_v2)
list(TRANSFORM with_streams REPLACE ".+" "LINKER:--defsym=\\0_ptsz=\\0")
list(TRANSFORM without_streams REPLACE ".+" "LINKER:--defsym=\\0_ptds=\\0")

add_library(tensorc_stand_in SHARED)
set_target_properties(tensorc_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in)
add_library(tensorc_simulator MODULE)
set_target_properties(tensorc_simulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
foreach(library tensorc_stand_in tensorc_simulator)
  target_link_libraries(${library} PRIVATE tensorc_stand_in_objects)
  target_link_options(${library} PRIVATE ${with_streams} ${without_streams} LINKER:-Bsymbolic
                      LINKER:--as-needed LINKER:--exclude-libs,ALL)
endforeach()
