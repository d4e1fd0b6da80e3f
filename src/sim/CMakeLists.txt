tensorc_library(sim tensorc_support Threads::Threads m)
# The loops over a warp's lanes must vectorize, in any build type. No flag here changes a result.
target_compile_options(tensorc_sim PRIVATE $<IF:$<BOOL:${TENSORC_SANITIZE}>,-O1,-O3>
                                           -fno-trapping-math -fno-math-errno)
