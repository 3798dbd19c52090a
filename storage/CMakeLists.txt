pkg_check_modules(HIREDIS REQUIRED IMPORTED_TARGET hiredis)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
find_package(prometheus-cpp REQUIRED CONFIG)

passmill_sources(sources .)
add_library(passmill_storage STATIC ${sources})
passmill_add_proto(passmill_storage ${PASSMILL_PROTO_ROOT} cache/entry.proto)
target_link_libraries(passmill_storage
  PUBLIC passmill_worker_protocol prometheus-cpp::core absl::flat_hash_map absl::statusor absl::strings
  PRIVATE OpenSSL::Crypto PkgConfig::HIREDIS PkgConfig::ZSTD)
