add_executable(bench-hits hits.cpp)
target_link_libraries(bench-hits PRIVATE passmill::client)
add_executable(bench-call call.cpp)
target_link_libraries(bench-call PRIVATE passmill::client)

# So that clang-tidy sees it. scripts/gpu-kit builds it, against an older glibc.
if(TARGET run-cuda AND TARGET run-vulkan)
  add_executable(gpu-kit-check EXCLUDE_FROM_ALL
    gpu_kit/check/devices.cpp gpu_kit/check/main.cpp gpu_kit/check/report.cpp gpu_kit/check/run.cpp)
  target_include_directories(gpu-kit-check PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(gpu-kit-check SYSTEM PRIVATE ${cuda_INCLUDE})
endif()
