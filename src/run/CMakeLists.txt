tensorc_library(run tensorc_syntax tensorc_target $<TARGET_NAME_IF_EXISTS:tensorc_sim> jansson)
