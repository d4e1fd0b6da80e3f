tensorc_library(sema tensorc_parser tensorc_target m)
