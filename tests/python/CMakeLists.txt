include(Environment.cmake)

# An uninstrumented Python cannot load a simulator that was built with the sanitizers.
if(TENSORC_SANITIZE)
  return()
endif()

tensorc_python_test(python_numpy ${Python3_EXECUTABLE}
                    test_loading.py test_calls.py test_launches.py test_tuned.py)
tensorc_python_test(python_torch "${TENSORC_TORCH_PYTHON}"
                    test_torch.py test_cuda_path.py test_programs.py)
