tensorc_library(syntax tensorc_support jansson)
