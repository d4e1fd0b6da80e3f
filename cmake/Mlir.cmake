# Finds LLVM and MLIR 22, and links MLIR's C API to a target.
#
# It asks llvm-config rather than MLIR's CMake package, which needs C++ and every MLIR tool. Name
# another installation with -DLLVM_CONFIG=/path/to/llvm-config.

include(CheckLinkerFlag)

find_program(LLVM_CONFIG NAMES llvm-config-22 llvm-config REQUIRED)
foreach(item version includedir libdir bindir)
  execute_process(COMMAND ${LLVM_CONFIG} --${item} OUTPUT_VARIABLE answer
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(LLVM_${item} ${answer} CACHE INTERNAL "")
endforeach()
if(NOT LLVM_version MATCHES "^22\\.")
  message(FATAL_ERROR "tensorc needs LLVM and MLIR 22, but ${LLVM_CONFIG} is ${LLVM_version}")
endif()

# Links over the shared MLIR and LLVM libraries, which is quick. The C API ships only as archives.
function(tensorc_link_shared_mlir target)
  foreach(name MLIRCAPIRegisterEverything MLIRCAPITarget MLIRCAPIConversion MLIRCAPITransforms
               MLIRCAPIGPU MLIRCAPINVVM MLIRCAPILLVM MLIRCAPISCF MLIRCAPIIR MLIR)
    find_library(${name}_LIBRARY ${name} PATHS ${LLVM_libdir} NO_DEFAULT_PATH REQUIRED)
    target_link_libraries(${target} PRIVATE ${${name}_LIBRARY})
  endforeach()
  find_library(LLVM_LIBRARY NAMES LLVM-22 LLVM PATHS ${LLVM_libdir} NO_DEFAULT_PATH REQUIRED)
  target_link_libraries(${target} PRIVATE ${LLVM_LIBRARY} stdc++ m)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH ${LLVM_libdir})
endfunction()

# Copies into the target what it uses of MLIR and LLVM, so that it runs where they are absent.
function(tensorc_link_static_mlir target)
  execute_process(COMMAND ${LLVM_CONFIG} --link-static --libfiles nvptx passes irreader linker
                          frontendopenmp
                  OUTPUT_VARIABLE llvm RESULT_VARIABLE status ERROR_QUIET)
  if(NOT status EQUAL 0 OR NOT EXISTS ${LLVM_libdir}/libMLIRIR.a)
    message(FATAL_ERROR "${LLVM_libdir} lacks the static libraries of LLVM and MLIR. Pass "
                        "-DTENSORC_BUNDLE=OFF, and the installed tensorc will use the shared ones.")
  endif()
  separate_arguments(llvm UNIX_COMMAND "${llvm}")
  file(GLOB mlir ${LLVM_libdir}/libMLIR*.a)
  find_library(TENSORC_ZLIB NAMES z libz.so.1 HINTS ${LLVM_libdir} REQUIRED)
  find_library(TENSORC_ZSTD NAMES zstd libzstd.so.1 HINTS ${LLVM_libdir} REQUIRED)
  target_link_libraries(${target} PRIVATE -Wl,--start-group ${mlir} ${llvm} -Wl,--end-group
                                          ${TENSORC_ZLIB} ${TENSORC_ZSTD} stdc++ m)
  target_link_options(${target} PRIVATE LINKER:--gc-sections,-z,defs
                      LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/hide_mlir.map)
  if(NOT TENSORC_SANITIZE) # whose reports need names
    target_link_options(${target} PRIVATE -s)
  endif()
  check_linker_flag(C -fuse-ld=lld TENSORC_HAS_LLD)
  if(TENSORC_HAS_LLD) # several times quicker
    target_link_options(${target} PRIVATE -fuse-ld=lld)
  endif()
endfunction()
