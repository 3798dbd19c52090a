# It links no Abseil: each program chooses the shared or the static one.
find_package(nlohmann_json REQUIRED CONFIG)
passmill_sources(sources .)
add_library(passmill_partition STATIC ${sources})
target_include_directories(passmill_partition PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(passmill_partition PRIVATE nlohmann_json::nlohmann_json)
passmill_compile_by_folder(passmill_partition)
passmill_precompile(passmill_partition <absl/status/statusor.h> <functional> <map> <set>)
