find_program(RE2C re2c REQUIRED)
find_program(LEMON lemon REQUIRED)

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(out ${CMAKE_CURRENT_BINARY_DIR})

add_custom_command(
  OUTPUT ${out}/lexer.c
  COMMAND ${RE2C} -W -Werror --no-generation-date -o ${out}/lexer.c ${here}/lexer.re
  DEPENDS lexer.re
  VERBATIM)
# Lemon fails on a conflict. It leaves an unchanged header alone, which would look out of date.
add_custom_command(
  OUTPUT ${out}/grammar.c ${out}/grammar.h
  COMMAND ${LEMON} -q -d${out} ${here}/grammar.y
  COMMAND ${CMAKE_COMMAND} -E touch ${out}/grammar.h
  DEPENDS grammar.y
  VERBATIM)

tensorc_library(parser tensorc_syntax)
target_sources(tensorc_parser PRIVATE ${out}/lexer.c ${out}/grammar.c ${out}/grammar.h)
target_include_directories(tensorc_parser PRIVATE ${out})
set_source_files_properties(${out}/grammar.c PROPERTIES COMPILE_OPTIONS
  "-Wno-unused-parameter;-Wno-unused-variable;-Wno-missing-prototypes")
