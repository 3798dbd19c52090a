# It links none of Abseil, libcrypto and zstd: each program chooses the shared or the static ones.
passmill_sources(sources .)
list(FILTER sources EXCLUDE REGEX "(^|/)(redis|s3|tls)/")
add_library(passmill_storage STATIC ${sources})
target_link_libraries(passmill_storage PUBLIC passmill_support)
passmill_precompile(passmill_storage <absl/status/statusor.h> <absl/strings/str_split.h> <filesystem>
  <thread>)

if(NOT PASSMILL_BUILD_SERVER)
  return()
endif()
pkg_check_modules(HIREDIS REQUIRED IMPORTED_TARGET hiredis)
pkg_check_modules(LIBCURL REQUIRED IMPORTED_TARGET libcurl>=7.88)
pkg_check_modules(PUGIXML REQUIRED IMPORTED_TARGET pugixml)
passmill_sources(sources redis s3 tls)
add_library(passmill_storage_servers STATIC ${sources})
target_link_libraries(passmill_storage_servers PUBLIC passmill_storage
  PRIVATE OpenSSL::SSL PkgConfig::HIREDIS PkgConfig::LIBCURL PkgConfig::PUGIXML)
passmill_compile_by_folder(passmill_storage_servers)
