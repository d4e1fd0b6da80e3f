# Compiler flags, outside libraries, and the helper that declares one folder of src/.

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
else()
  # Inside another project tensorc is a tool, which that project's build type must not change.
  add_compile_options(-O2 -UNDEBUG -fno-fast-math)
endif()
# Assertions stay on: a stopped compiler is better than a wrong kernel.
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)

add_compile_definitions(_GNU_SOURCE)
# Without -ffp-contract=off the host compiler could fuse what the simulator must round twice.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes
                    -Wno-missing-field-initializers -ffp-contract=off -fopenmp-simd)
add_link_options(LINKER:--as-needed) # or Clang's libraries would ask the system for Jansson
if(TENSORC_WERROR)
  add_compile_options(-Werror)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/Instrument.cmake)

find_package(Threads REQUIRED)

# Declares the imported target `name` for a C library that is found by one header.
function(tensorc_find_library name header)
  if(TARGET ${name}) # the enclosing project's
    return()
  endif()
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  add_library(${name} UNKNOWN IMPORTED)
  set_target_properties(${name} PROPERTIES IMPORTED_LOCATION ${${name}_LIBRARY}
                                           INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endfunction()

tensorc_find_library(jansson jansson.h)
tensorc_find_library(zip zip.h)

# libzip is not linked, but opened for the first .npz: the bundled copy, or else the one found here.
file(REAL_PATH ${zip_LIBRARY} zip_opened)
if(TENSORC_BUNDLE)
  string(REGEX MATCH "libzip\\.so\\.[0-9]+" zip_opened ${zip_opened})
endif()

# Declares the static library tensorc_<name> from the calling folder's C files.
# The remaining arguments are the libraries that it uses.
function(tensorc_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  add_library(tensorc_${name} STATIC ${sources})
  target_include_directories(tensorc_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(tensorc_${name} PUBLIC ${ARGN})
endfunction()
