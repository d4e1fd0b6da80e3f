tensorc_library(support m)
