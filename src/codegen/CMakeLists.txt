# tensorc_codegen is only a loader. Everything that needs MLIR is in the module that it opens.
add_library(tensorc_codegen STATIC loader.c)
target_link_libraries(tensorc_codegen PUBLIC tensorc_plan ${CMAKE_DL_LIBS})
target_link_options(tensorc_codegen INTERFACE LINKER:--export-dynamic-symbol=formats)
target_compile_definitions(tensorc_codegen PRIVATE MODULE_NAME="$<TARGET_FILE_NAME:tensorc_mlir>")

include(${PROJECT_SOURCE_DIR}/cmake/Mlir.cmake)
file(GLOB sources CONFIGURE_DEPENDS mlir/*.c)
add_library(tensorc_emitter OBJECT ${sources})
target_include_directories(tensorc_emitter SYSTEM PRIVATE ${LLVM_includedir})
target_link_libraries(tensorc_emitter PUBLIC tensorc_plan)

function(tensorc_module target folder)
  add_library(${target} MODULE)
  target_link_libraries(${target} PRIVATE tensorc_emitter)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME tensorc_mlir
                                             LIBRARY_OUTPUT_DIRECTORY ${folder})
endfunction()

tensorc_module(tensorc_mlir ${PROJECT_BINARY_DIR})
tensorc_link_shared_mlir(tensorc_mlir)
add_dependencies(tensorc_codegen tensorc_mlir)

if(TENSORC_BUNDLE) # the module that is installed
  tensorc_module(tensorc_mlir_bundled ${CMAKE_CURRENT_BINARY_DIR}/bundled)
  tensorc_link_static_mlir(tensorc_mlir_bundled)
endif()
