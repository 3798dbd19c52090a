# What `cmake --install` copies, and CPack's two Debian packages: client and server.
include(CMakePackageConfigHelpers)
set(share ${CMAKE_INSTALL_DATADIR})
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/passmill)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME client)
install(TARGETS passmill_client passmill_client_code passmill_grpc passmill_messages passmill_support
  passmill_services EXPORT passmill ARCHIVE COMPONENT client)
install(EXPORT passmill NAMESPACE passmill:: FILE passmill-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(passmill-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/passmill-config.cmake ${PROJECT_BINARY_DIR}/passmill-config-version.cmake
  DESTINATION ${package_folder})
install(DIRECTORY client/include/passmill ${PROJECT_BINARY_DIR}/generated/passmill TYPE INCLUDE
  FILES_MATCHING PATTERN *.h)
install(DIRECTORY proto/passmill DESTINATION ${share}/passmill/proto)
install(FILES LICENSE DESTINATION ${share}/doc/passmill-client RENAME copyright)
install(FILES README.md CHANGELOG.md DESTINATION ${share}/doc/passmill-client)
install(DIRECTORY docs DESTINATION ${share}/doc/passmill-client)
if(PASSMILL_BUILD_CLI)
  install(TARGETS passmill)
  install(FILES ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/passmill-cc TYPE BIN)
  install(FILES client/completion/passmill.bash DESTINATION ${share}/bash-completion/completions
    RENAME passmill)
  install(FILES client/completion/passmill.zsh DESTINATION ${share}/zsh/vendor-completions
    RENAME _passmill)
endif()

if(PASSMILL_BUILD_COMPILER)
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME server)
  install(TARGETS passmilld)
  install(PROGRAMS ${PASSMILL_TUNED_WORKER} TYPE BIN)
  # GNU strip would break it.
  cmake_path(REPLACE_FILENAME PASSMILL_BOLT llvm-strip OUTPUT_VARIABLE llvm_strip)
  install(CODE "if(CMAKE_INSTALL_DO_STRIP)
    execute_process(COMMAND ${llvm_strip} ${CMAKE_INSTALL_BINDIR}/passmill-worker
      WORKING_DIRECTORY \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\" COMMAND_ERROR_IS_FATAL ANY)
  endif()")
  install(FILES LICENSE DESTINATION ${share}/doc/passmill-server RENAME copyright)
  install(FILES deploy/systemd/passmilld.service DESTINATION lib/systemd/system)
  # What scripts/setup fetched. NVIDIA's licence does not let ptxas be passed on in the same way.
  set(rocm ${PROJECT_BINARY_DIR}/share/passmill/rocm)
  install(DIRECTORY ${rocm}/lib/amdgcn ${rocm}/licenses DESTINATION ${share}/passmill/rocm OPTIONAL)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The passmill developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "GPU compiler as a service")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_STRIP_FILES ON)
set(CPACK_THREADS 0)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_COMPRESSION_TYPE zstd)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_CLIENT_DESCRIPTION "The passmill command, the compiler launcher and the C++ library.")
set(CPACK_DEBIAN_CLIENT_PACKAGE_SUGGESTS "libgrpc++-dev, libprotobuf-dev, passmill-server")
set(CPACK_DEBIAN_SERVER_DESCRIPTION "The daemon and its worker, which contains LLVM and MLIR.")
set(CPACK_DEBIAN_SERVER_PACKAGE_RECOMMENDS passmill-client)
file(GLOB CPACK_DEBIAN_SERVER_PACKAGE_CONTROL_EXTRA deploy/debian/*)
include(CPack)
