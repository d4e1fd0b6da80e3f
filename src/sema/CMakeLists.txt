tensorc_library(sema tensorc_parser tensorc_target m)

# The standard library's text goes into the binary, as the rows of a table in module.c.
file(GLOB standard_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/std/*.tsr)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${standard_files})
set(rows "")
foreach(path ${standard_files})
  get_filename_component(name ${path} NAME_WE)
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE ".." "\\\\x\\0" bytes "${bytes}")
  string(APPEND rows "{\"${name}\", \"${bytes}\"},\n")
endforeach()
file(CONFIGURE OUTPUT standard_files.inc CONTENT "@rows@" @ONLY)
target_include_directories(tensorc_sema PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
