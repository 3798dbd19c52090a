# Each host is built if its vendor's library is found. This folder also builds on its own.
cmake_minimum_required(VERSION 3.25)
project(passmill-hosts LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)

find_package(CLI11 REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED CONFIG)
add_library(example_host STATIC host.cpp)
target_link_libraries(example_host PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

function(add_host name header library)
  find_path(${name}_INCLUDE ${header} HINTS ${ARGN} PATH_SUFFIXES include targets/x86_64-linux/include)
  find_library(${name}_LIBRARY ${library} HINTS ${ARGN}
    PATH_SUFFIXES lib lib64/stubs targets/x86_64-linux/lib/stubs)
  if(NOT ${name}_INCLUDE OR NOT ${name}_LIBRARY)
    message(STATUS "Not building run-${name}: it needs ${header} and lib${library}")
    return()
  endif()
  add_executable(run-${name} ${name}.cpp)
  target_include_directories(run-${name} SYSTEM PRIVATE ${${name}_INCLUDE})
  target_link_libraries(run-${name} PRIVATE example_host ${${name}_LIBRARY})
endfunction()

add_host(vulkan vulkan/vulkan.h vulkan)
add_host(hip hip/hip_runtime_api.h amdhip64 /opt/rocm)
add_host(cuda cuda.h cuda /usr/local/cuda ${CMAKE_BINARY_DIR}/tools/readers)
if(TARGET run-hip)
  target_compile_definitions(run-hip PRIVATE __HIP_PLATFORM_AMD__)
endif()
if(TARGET run-cuda)
  # What it links is a stub. The driver brings the real library.
  set_target_properties(run-cuda PROPERTIES SKIP_BUILD_RPATH ON)
endif()
