tensorc_library(target tensorc_syntax m)
