# Sets CUDA_HEADER_DIR to the folder of a recent cuda.h, or to nothing, and `environment` to what
# tests of the stand-in need.
find_path(CUDA_HEADER_DIR cuda.h HINTS ENV CUDA_HOME /usr/local/cuda
          PATH_SUFFIXES include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
set(environment STAND_IN=$<TARGET_FILE_DIR:tensorc_stand_in>)
if(CUDA_HEADER_DIR)
  file(STRINGS ${CUDA_HEADER_DIR}/cuda.h is_recent REGEX "define CUDA_VERSION 1[2-9]")
endif()
if(is_recent)
  list(APPEND environment CUDA_HEADER=${CUDA_HEADER_DIR}/cuda.h)
else()
  set(CUDA_HEADER_DIR "")
endif()
