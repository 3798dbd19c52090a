find_package(CLI11 REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED CONFIG)

# Without gRPC, which the command line links statically.
add_library(passmill_client_code STATIC client.cpp private_daemon.cpp saved_request.cpp)
target_link_libraries(passmill_client_code PUBLIC passmill_services)

add_library(passmill_client INTERFACE)
target_link_libraries(passmill_client INTERFACE passmill_client_code passmill_grpc absl::statusor)
add_library(passmill::client ALIAS passmill_client)

add_executable(passmill
  cli/compile.cpp
  cli/json.cpp
  cli/main.cpp
  cli/output_files.cpp
  cli/queries.cpp
  cli/report.cpp
  cli/specializations.cpp
  cli/terminal.cpp)
target_link_libraries(passmill PRIVATE passmill_client_code CLI11::CLI11 nlohmann_json::nlohmann_json)
if(PASSMILL_SANITIZE)
  target_link_libraries(passmill PRIVATE passmill_client)
else()
  target_link_libraries(passmill PRIVATE passmill_grpc_static)
endif()
