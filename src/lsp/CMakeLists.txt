tensorc_library(lsp tensorc_fmt tensorc_plan tensorc_sema jansson)
