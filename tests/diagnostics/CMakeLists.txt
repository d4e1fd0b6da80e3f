set(runner ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/run.py $<TARGET_FILE:tensorc>)

file(GLOB cases CONFIGURE_DEPENDS *.tsr)
foreach(case ${cases})
  get_filename_component(name ${case} NAME_WE)
  add_test(NAME diagnostics_${name} COMMAND ${runner} ${case})
endforeach()

foreach(page language formats checkpoints standard)
  add_test(NAME diagnostics_${page}_manual COMMAND ${runner} ${PROJECT_SOURCE_DIR}/docs/${page}.md)
endforeach()
tensorc_command_test(diagnostics_catalog test_catalog.py)
