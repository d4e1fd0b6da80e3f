set(environment STAND_IN=$<TARGET_FILE_DIR:tensorc_stand_in>)
if(TENSORC_SANITIZE) # Python can load the library only after the sanitizer's runtime
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so
                  OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND environment STAND_IN_PRELOAD=${runtime})
endif()

tensorc_unit_test(gpu_declarations test_declarations.c tensorc_run)
find_path(CUDA_HEADER_DIR cuda.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(CUDA_HEADER_DIR)
  file(STRINGS ${CUDA_HEADER_DIR}/cuda.h is_recent REGEX "define CUDA_VERSION 1[2-9]")
endif()
if(is_recent)
  target_include_directories(gpu_declarations SYSTEM PRIVATE ${CUDA_HEADER_DIR})
  target_compile_definitions(gpu_declarations PRIVATE HAS_CUDA_HEADER)
  list(APPEND environment CUDA_HEADER=${CUDA_HEADER_DIR}/cuda.h)
endif()

include(../run/Pytest.cmake)
foreach(name commands pack)
  tensorc_command_test(gpu_${name} test_${name}.py)
  set_property(TEST gpu_${name} APPEND PROPERTY ENVIRONMENT ${environment})
endforeach()
