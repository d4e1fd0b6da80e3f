# Declares mlir_c_api: the C API of MLIR 22, over the shared MLIR and LLVM libraries.
#
# It asks llvm-config rather than MLIR's CMake package, which needs C++ and every MLIR tool. Name
# another installation with -DLLVM_CONFIG=/path/to/llvm-config.

find_program(LLVM_CONFIG NAMES llvm-config-22 llvm-config REQUIRED)
foreach(item version includedir libdir bindir)
  execute_process(COMMAND ${LLVM_CONFIG} --${item} OUTPUT_VARIABLE answer
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(LLVM_${item} ${answer} CACHE INTERNAL "")
endforeach()
if(NOT LLVM_version MATCHES "^22\\.")
  message(FATAL_ERROR "tensorc needs LLVM and MLIR 22, but ${LLVM_CONFIG} is ${LLVM_version}")
endif()

add_library(mlir_c_api INTERFACE)
target_include_directories(mlir_c_api SYSTEM INTERFACE ${LLVM_includedir})
# The C API ships only as archives.
foreach(name MLIRCAPIRegisterEverything MLIRCAPITarget MLIRCAPIConversion MLIRCAPITransforms
             MLIRCAPIGPU MLIRCAPINVVM MLIRCAPILLVM MLIRCAPISCF MLIRCAPIIR MLIR)
  find_library(${name}_LIBRARY ${name} PATHS ${LLVM_libdir} NO_DEFAULT_PATH REQUIRED)
  target_link_libraries(mlir_c_api INTERFACE ${${name}_LIBRARY})
endforeach()
find_library(LLVM_LIBRARY NAMES LLVM-22 LLVM PATHS ${LLVM_libdir} NO_DEFAULT_PATH REQUIRED)
target_link_libraries(mlir_c_api INTERFACE ${LLVM_LIBRARY} stdc++ m)
