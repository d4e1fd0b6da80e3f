# What `cmake --install` and CPack lay out. Every path is relative, so the tree can be moved.
#
# The wheel takes only the component `compiler`: it cannot hold links, and has its own command.

include(CMakePackageConfigHelpers)

# The executable opens its libraries beside it, so bin/ holds only a link.
set(home lib/tensorc)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME compiler)
install(TARGETS tensorc EXPORT tensorc DESTINATION ${home})
install(TARGETS tensorc_simulator tensorc_launcher tensorc_checkpoints DESTINATION ${home})
set_target_properties(tensorc_stand_in PROPERTIES EXPORT_NAME stand_in)
install(TARGETS tensorc_stand_in EXPORT tensorc
        LIBRARY DESTINATION ${home}/stand-in NAMELINK_COMPONENT shell)
install(FILES docs/manifest.schema.json DESTINATION share/tensorc)
install(FILES LICENSE DESTINATION share/doc/tensorc RENAME copyright)

# Installs the licence of bundled code, from where its distributor keeps it.
function(tensorc_install_licence name)
  find_file(TENSORC_${name}_LICENCE NAMES ${ARGN} PATHS /usr/share/doc /usr/share/licenses
            NO_DEFAULT_PATH DOC "The licence of ${name}, which packages carry")
  if(TENSORC_${name}_LICENCE)
    file(REAL_PATH ${TENSORC_${name}_LICENCE} path)
    install(FILES ${path} DESTINATION share/doc/tensorc RENAME copyright.${name})
  else()
    message(WARNING "Set TENSORC_${name}_LICENCE before passing a package on to others")
  endif()
endfunction()

# Copies a shared library beside the executable, here and where it is installed.
function(tensorc_bundle library soname)
  file(REAL_PATH ${library} path)
  configure_file(${path} ${PROJECT_BINARY_DIR}/${soname} COPYONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${soname} DESTINATION ${home})
endfunction()

# Distributors build libzip with ciphers and compressors that a machine need not have.
function(tensorc_bundle_libzip)
  tensorc_bundle(${zip_LIBRARY} ${zip_opened})
  tensorc_install_licence(LIBZIP libzip-dev/copyright libzip/LICENSE)
  execute_process(COMMAND ldd ${zip_LIBRARY} OUTPUT_VARIABLE needs COMMAND_ERROR_IS_FATAL ANY)
  set(crypto_licence libssl3/copyright libssl3t64/copyright openssl-libs/LICENSE.txt)
  set(bz2_licence libbz2-1.0/copyright bzip2-libs/LICENSE)
  set(lzma_licence liblzma5/copyright xz-libs/COPYING)
  foreach(name crypto bz2 lzma)
    if(needs MATCHES "(lib${name}\\.so[.0-9]*) => (/[^\n]*) \\(")
      tensorc_bundle(${CMAKE_MATCH_2} ${CMAKE_MATCH_1})
      string(TOUPPER lib${name} upper)
      tensorc_install_licence(${upper} ${${name}_licence})
    endif()
  endforeach()
  # Unlike a RUNPATH, an RPATH also serves the libraries that libzip needs.
  target_link_options(tensorc PRIVATE LINKER:--disable-new-dtags)
endfunction()

# To make room for another RPATH later, CMake would pad the build's with empty entries, and each of
# those has the loader take libraries from the current folder.
set_target_properties(tensorc tensorc_mlir tensorc_simulator tensorc_launcher tensorc_checkpoints tensorc_stand_in
                      PROPERTIES BUILD_WITH_INSTALL_RPATH ON)

install(TARGETS tensorc_mlir DESTINATION ${home})
if(TENSORC_BUNDLE)
  tensorc_install_licence(LLVM llvm-22-dev/copyright llvm/LICENSE.TXT)
  if(NOT jansson_LIBRARY MATCHES "\\.a$")
    tensorc_bundle(${jansson_LIBRARY} libjansson.so.4)
  endif()
  tensorc_bundle_libzip()
  set_target_properties(tensorc tensorc_launcher tensorc_checkpoints PROPERTIES INSTALL_RPATH $ORIGIN)
  tensorc_install_licence(JANSSON libjansson-dev/copyright jansson/LICENSE)
else()
  get_filename_component(jansson_folder ${jansson_LIBRARY} DIRECTORY)
  set_target_properties(tensorc tensorc_launcher tensorc_checkpoints PROPERTIES INSTALL_RPATH ${jansson_folder})
endif()

set(staged ${PROJECT_BINARY_DIR}/staged)
write_basic_package_version_file(${staged}/tensorcConfigVersion.cmake
                                 COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(EXPORT tensorc NAMESPACE tensorc:: FILE tensorcTargets.cmake DESTINATION lib/cmake/tensorc)
install(FILES cmake/tensorcConfig.cmake cmake/AddKernels.cmake ${staged}/tensorcConfigVersion.cmake
        DESTINATION lib/cmake/tensorc)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME shell)
file(CREATE_LINK ../${home}/tensorc ${staged}/tensorc SYMBOLIC)
install(FILES ${staged}/tensorc DESTINATION bin)
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/ DESTINATION share) # the man page and completions

set(CPACK_GENERATOR TGZ)
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
if(DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
string(TOLOWER tensorc-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}
       CPACK_PACKAGE_FILE_NAME)
set(CPACK_PACKAGE_CONTACT "The tensorc maintainers")
set(CPACK_PACKAGE_DESCRIPTION "tensorc compiles .tsr kernels to NVIDIA PTX and to C headers that
launch them, and runs them without a GPU.")
set(CPACK_STRIP_FILES ON)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS /usr/${home}) # within the package
include(CPack)
