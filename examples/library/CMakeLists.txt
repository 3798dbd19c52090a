cmake_minimum_required(VERSION 3.25)
project(compile_all LANGUAGES C CXX)

set(PASSMILL_GIT_URL "" CACHE STRING "Build the library from this repository")
if(PASSMILL_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(passmill GIT_REPOSITORY ${PASSMILL_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(passmill)
else()
  find_package(passmill REQUIRED)
endif()

add_executable(compile-all compile_all.cpp)
target_link_libraries(compile-all PRIVATE passmill::client)
