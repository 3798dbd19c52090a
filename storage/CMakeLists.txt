# It links none of Abseil, libcrypto and zstd: each program chooses the shared or the static ones.
passmill_sources(sources .)
list(FILTER sources EXCLUDE REGEX "(^|/)redis/")
add_library(passmill_storage STATIC ${sources})
target_link_libraries(passmill_storage PUBLIC passmill_support)
passmill_precompile(passmill_storage <absl/status/statusor.h> <absl/strings/str_split.h> <filesystem>
  <thread>)

if(NOT PASSMILL_BUILD_SERVER)
  return()
endif()
pkg_check_modules(HIREDIS REQUIRED IMPORTED_TARGET hiredis)
passmill_sources(sources redis)
add_library(passmill_storage_redis STATIC ${sources})
target_link_libraries(passmill_storage_redis PUBLIC passmill_storage PRIVATE PkgConfig::HIREDIS)
