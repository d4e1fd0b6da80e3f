# The flags of the sanitized build and of the one that measures coverage. See docs/testing.md.

# Sets `variable` to the path of one of the compiler's own libraries.
function(tensorc_find_runtime variable name)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=${name} OUTPUT_VARIABLE path
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT IS_ABSOLUTE "${path}")
    message(FATAL_ERROR "${CMAKE_C_COMPILER} has no ${name}")
  endif()
  set(${variable} ${path} PARENT_SCOPE)
endfunction()

if(TENSORC_SANITIZE)
  set(sanitizer_flags -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_options(${sanitizer_flags} -g1 -fno-omit-frame-pointer)
  # The runtime is shared, so that Python can preload it and still start tensorc.
  # libFuzzer's programs would load other libraries before it, so they keep the static one.
  if(CMAKE_C_COMPILER_ID STREQUAL Clang AND NOT TENSORC_FUZZ)
    tensorc_find_runtime(sanitizer_runtime libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so)
    get_filename_component(runtime_folder ${sanitizer_runtime} DIRECTORY)
    list(APPEND sanitizer_flags -shared-libasan -Wl,-rpath,${runtime_folder})
  elseif(NOT TENSORC_FUZZ)
    tensorc_find_runtime(sanitizer_runtime libasan.so)
  endif()
  add_link_options(${sanitizer_flags})
endif()

if(TENSORC_COVERAGE)
  if(NOT CMAKE_C_COMPILER_ID STREQUAL Clang)
    message(FATAL_ERROR "TENSORC_COVERAGE needs Clang")
  endif()
  # Each program merges its counts into one file, which %m names after it.
  set(counting -fprofile-instr-generate=${PROJECT_BINARY_DIR}/counts/%m.profraw)
  # Counting in registers within a loop lets it vectorize, and spares threads a shared cache line.
  add_compile_options(${counting} -fcoverage-mapping "SHELL:-mllvm -do-counter-promotion")
  add_link_options(${counting})
endif()
