tensorc_library(ship tensorc_run tensorc_plan jansson)
target_compile_definitions(tensorc_ship PRIVATE TENSORC_VERSION="${PROJECT_VERSION}")
