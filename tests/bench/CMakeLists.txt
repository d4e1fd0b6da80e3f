include(../run/Pytest.cmake)
tensorc_command_test(bench_figures test_figures.py)
set_tests_properties(bench_figures PROPERTIES LABELS plain) # where it is never sampled
tensorc_sample_one_in(8 bench_figures)
