# Without gRPC, which the command line links statically.
add_library(passmill_client_code STATIC
  batch.cpp client.cpp connection.cpp endpoint.cpp priority.cpp private_daemon.cpp
  replicas.cpp saved_request.cpp surroundings.cpp)
target_include_directories(passmill_client_code PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(passmill_client_code PUBLIC cxx_std_20)
target_link_libraries(passmill_client_code PUBLIC passmill_services passmill_support)
passmill_precompile(passmill_client_code <absl/status/statusor.h> <absl/strings/str_split.h> <filesystem>
  <passmill/v1/compiler.pb.h> <thread>)

add_library(passmill_client INTERFACE)
target_link_libraries(passmill_client INTERFACE passmill_client_code passmill_grpc absl::statusor)
set_target_properties(passmill_client PROPERTIES EXPORT_NAME client)
add_library(passmill::client ALIAS passmill_client)
# A runtime may link the library into a shared one.
set_target_properties(passmill_client_code passmill_services passmill_messages passmill_support
  PROPERTIES POSITION_INDEPENDENT_CODE ON)

if(NOT PASSMILL_BUILD_CLI)
  return()
endif()
find_package(CLI11 REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED CONFIG)
passmill_static_libraries(passmill_grpc_static grpc++ protobuf libcrypto libzstd)
target_link_options(passmill_grpc_static INTERFACE -static-libstdc++ -static-libgcc -no-pie)
# Hundreds of static initializers would otherwise each fault a page of their own in.
if(CMAKE_EXE_LINKER_FLAGS MATCHES "-fuse-ld=lld")
  target_link_options(passmill_grpc_static INTERFACE -Wl,-z,keep-text-section-prefix)
endif()

passmill_sources(sources terminal)
add_library(passmill_terminal STATIC ${sources})
target_link_libraries(passmill_terminal PUBLIC passmill_support)

passmill_sources(sources launcher)
add_library(passmill_launcher STATIC ${sources})
target_link_libraries(passmill_launcher PUBLIC passmill_client_code passmill_terminal passmill_toolchain passmill_partition)
passmill_add_proto(passmill_launcher ${PASSMILL_PROTO_ROOT} cache/launcher.proto)
target_link_libraries(passmill_launcher PRIVATE nlohmann_json::nlohmann_json)
passmill_compile_by_folder(passmill_launcher)
passmill_precompile(passmill_launcher <absl/container/flat_hash_map.h> <absl/status/statusor.h>
  <absl/strings/str_split.h> <filesystem> <passmill/v1/build.pb.h> <thread>)

passmill_sources(sources cli)
add_executable(passmill ${sources})
target_link_libraries(passmill PRIVATE passmill_launcher CLI11::CLI11 nlohmann_json::nlohmann_json)
passmill_precompile(passmill <absl/status/statusor.h> <filesystem> <passmill/v1/admin.pb.h>
  <passmill/v1/compiler.pb.h>)
# For cli/lazy_descriptors.cpp.
foreach(function 20AddDescriptorsRunnerC1EPKNS1_15DescriptorTableE
                 17AssignDescriptorsEPKNS1_15DescriptorTableEb
                 17AssignDescriptorsEPFPKNS1_15DescriptorTableEvEPSt9once_flagRKNS0_8MetadataE)
  target_link_options(passmill PRIVATE -Wl,--wrap=_ZN6google8protobuf8internal${function})
endforeach()
if(PASSMILL_SANITIZE)
  target_link_libraries(passmill PRIVATE passmill_client absl::cord zstd)
else()
  target_link_libraries(passmill PRIVATE passmill_grpc_static)
endif()
add_custom_command(TARGET passmill POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink passmill $<TARGET_FILE_DIR:passmill>/passmill-cc)
