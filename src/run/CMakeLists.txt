tensorc_library(run tensorc_syntax tensorc_target tensorc_sim jansson ${CMAKE_DL_LIBS})
