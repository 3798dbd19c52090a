find_package(CLI11 REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED CONFIG)
find_package(prometheus-cpp REQUIRED CONFIG)
find_package(spdlog REQUIRED CONFIG)
pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
find_path(GRPC_PROTO_ROOT grpc/health/v1/health.proto PATHS /usr/share/grpc-proto REQUIRED)

passmill_sources(sources access lifecycle observe request rpc schedule settings workers)
add_library(passmill_server STATIC ${sources})
passmill_add_proto(passmill_server ${PASSMILL_PROTO_ROOT} cache/entry.proto)
passmill_add_proto(passmill_server ${PASSMILL_PROTO_ROOT} cache/removals.proto)
target_link_libraries(passmill_server
  PUBLIC passmill_services passmill_storage_servers passmill_resolve passmill_toolchain passmill_grpc
         prometheus-cpp::core absl::flat_hash_map absl::statusor absl::str_format absl::strings
  PRIVATE passmill_sandbox CLI11::CLI11 nlohmann_json::nlohmann_json spdlog::spdlog
          OpenSSL::SSL PkgConfig::MICROHTTPD PkgConfig::ZSTD)
passmill_compile_by_folder(passmill_server)
passmill_precompile(passmill_server <absl/container/flat_hash_map.h> <absl/status/statusor.h>
  <absl/strings/str_split.h> <filesystem> <future> <grpcpp/grpcpp.h> <passmill/v1/build.pb.h> <thread>
  <worker/worker.pb.h>)

add_executable(passmilld main.cpp)
# gRPC serves health checks without this, but reflection needs the descriptor.
passmill_add_proto(passmilld ${GRPC_PROTO_ROOT} grpc/health/v1/health.proto)
target_link_libraries(passmilld PRIVATE passmill_server gRPC::grpc++_reflection)
passmill_link_old_glibc(passmilld CARRIES_LIBRARIES)
