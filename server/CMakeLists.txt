find_package(CLI11 REQUIRED CONFIG)
find_package(civetweb REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED CONFIG)
find_package(prometheus-cpp REQUIRED CONFIG)
find_package(spdlog REQUIRED CONFIG)
pkg_check_modules(HIREDIS REQUIRED IMPORTED_TARGET hiredis)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
find_path(GRPC_PROTO_ROOT grpc/health/v1/health.proto PATHS /usr/share/grpc-proto REQUIRED)

add_library(passmill_server STATIC
  admin_service.cpp
  admission.cpp
  bundle.cpp
  compile_stream.cpp
  compiler_service.cpp
  dispatcher.cpp
  flight.cpp
  frontend.cpp
  idle_workers.cpp
  job_queue.cpp
  key.cpp
  listener.cpp
  log.cpp
  machine_size.cpp
  metrics.cpp
  metrics_server.cpp
  nursery.cpp
  options.cpp
  parts.cpp
  ptxas_options.cpp
  scratch_folder.cpp
  settings.cpp
  siblings.cpp
  status_page.cpp
  target_names.cpp
  toolchain_files.cpp
  turns.cpp
  usage.cpp
  worker_pool.cpp
  worker_process.cpp
  access/gate.cpp
  access/reloader.cpp
  access/secret_file.cpp
  access/tls.cpp
  access/token_file.cpp
  access/unix_acceptor.cpp
  cache/cache.cpp
  cache/disk_cache.cpp
  cache/entry_format.cpp
  cache/memory_cache.cpp
  cache/redis.cpp
  cache/redis_pool.cpp
  cache/seal.cpp
  cache/shared_cache.cpp
  cache/verifier.cpp
  settings/config_file.cpp
  settings/flags.cpp
  settings/quantities.cpp
  settings/sources.cpp)
passmill_add_proto(passmill_server ${PROJECT_SOURCE_DIR}/proto cache/entry.proto)
target_compile_definitions(passmill_server PRIVATE
  PASSMILL_MULTIARCH="${CMAKE_LIBRARY_ARCHITECTURE}")
target_link_libraries(passmill_server
  PUBLIC passmill_services passmill_worker_protocol passmill_grpc prometheus-cpp::core
         absl::flat_hash_map absl::statusor absl::str_format absl::strings
  PRIVATE CLI11::CLI11 civetweb::civetweb nlohmann_json::nlohmann_json spdlog::spdlog
          OpenSSL::SSL PkgConfig::HIREDIS PkgConfig::ZSTD)

add_executable(passmilld main.cpp)
# gRPC serves health checks without this, but reflection needs the descriptor.
passmill_add_proto(passmilld ${GRPC_PROTO_ROOT} grpc/health/v1/health.proto)
target_link_libraries(passmilld PRIVATE passmill_server gRPC::grpc++_reflection)
