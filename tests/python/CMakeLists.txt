include(Environment.cmake)

tensorc_python_test(python_numpy ${Python3_EXECUTABLE}
                    test_loading.py test_calls.py test_launches.py test_tuned.py
                    test_meanings.py test_variants.py test_language.py test_checkpoints.py)
tensorc_python_test(python_torch "${TENSORC_TORCH_PYTHON}"
                    test_torch.py test_cuda_path.py test_programs.py test_standard.py
                    test_transformers.py)
tensorc_preload_sanitizer(python_numpy python_torch)
tensorc_sample_unsanitized(python_numpy python_torch)
# Starts it early, so that no core idles while it ends the run.
set_tests_properties(python_torch PROPERTIES COST 60)
