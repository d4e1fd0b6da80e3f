tensorc_library(fmt tensorc_parser)
# The kinds of token are in the header that lemon generates.
target_include_directories(tensorc_fmt PRIVATE $<TARGET_PROPERTY:tensorc_parser,BINARY_DIR>)
