include(../run/Pytest.cmake)
tensorc_command_test(bench_figures test_figures.py)
