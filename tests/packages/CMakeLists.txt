include(../python/Environment.cmake)

if(NOT TENSORC_BUNDLE)
  return()
endif()

tensorc_python_test(packages "${TENSORC_TORCH_PYTHON}" test_packages.py test_cmake.py)
# It builds the compiler twice more, so it runs only under `ctest -C FromSource`.
tensorc_python_test(from_source "${TENSORC_TORCH_PYTHON}" test_from_source.py
                    CONFIGURATIONS FromSource)
# A sanitized compiler depends on its runtime, so it makes no package that stands alone.
set_tests_properties(packages PROPERTIES LABELS plain DISABLED ${TENSORC_SANITIZE})

find_path(CUDA_HEADER_DIR cuda.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(CUDA_HEADER_DIR)
  set_property(TEST packages from_source APPEND PROPERTY ENVIRONMENT CUDA_HOME=${CUDA_HEADER_DIR}/..)
endif()
