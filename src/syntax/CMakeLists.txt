tensorc_library(syntax tensorc_support jansson)

# The diagnostics' pages go into the binary, as the rows of a table in pages.c.
include(${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
tensorc_embed(tensorc_syntax pages.inc ${PROJECT_SOURCE_DIR}/docs/errors/*.md)
