tensorc_library(sim tensorc_support Threads::Threads m)
# The loops over a warp's lanes must vectorize, in any build type. No flag here changes a result.
target_compile_options(tensorc_sim PRIVATE -O3 -fno-trapping-math -fno-math-errno)
if(TENSORC_SANITIZE) # in place of a copy of each loop for every processor
  target_compile_options(tensorc_sim PRIVATE -march=native)
endif()
