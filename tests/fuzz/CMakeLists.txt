# One program for each harness. With TENSORC_FUZZ, which fuzz.py sets, they are libFuzzer's;
# otherwise they run the files that they are given, and the test gives them the past findings.
option(TENSORC_FUZZ "Link the fuzzing harnesses with libFuzzer" OFF)

add_library(fuzz_common OBJECT fuzz.c $<IF:$<BOOL:${TENSORC_FUZZ}>,mutate.c,replay.c>)
target_link_libraries(fuzz_common PUBLIC tensorc_lsp tensorc_report tensorc_run)
target_include_directories(fuzz_common PUBLIC .)
target_link_options(fuzz_common INTERFACE LINKER:--wrap=open,--wrap=opendir
                    $<$<BOOL:${TENSORC_FUZZ}>:-fsanitize=fuzzer>)

file(GLOB harnesses CONFIGURE_DEPENDS harnesses/*.c)
foreach(harness ${harnesses})
  get_filename_component(name ${harness} NAME_WE)
  add_executable(fuzz_${name} ${harness})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_common)
endforeach()

include(../run/Pytest.cmake)
tensorc_command_test(fuzz_findings test_findings.py)
