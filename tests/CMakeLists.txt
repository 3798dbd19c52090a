find_package(GTest REQUIRED CONFIG)
find_package(rapidcheck REQUIRED CONFIG)

# The worker's parsers that need no LLVM.
add_library(passmill_text_parsers STATIC ../compiler/driver/context/input_kind.cpp
  ../compiler/targets/nvidia/ptx_input.cpp ../compiler/targets/nvidia/ptx_text.cpp)
target_link_libraries(passmill_text_parsers PUBLIC passmill_partition passmill_support)

passmill_sources(sources unit)
passmill_sources(stage_sources unit/stages)
list(REMOVE_ITEM sources ${stage_sources})
add_executable(unit-tests ${sources})
target_compile_definitions(unit-tests PRIVATE
  PASSMILL_TEST_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/inputs")
target_link_libraries(unit-tests PRIVATE
  passmill_server passmill_launcher passmill::client passmill_text_parsers absl::cord GTest::gmock_main rapidcheck)
passmill_precompile(unit-tests <absl/container/flat_hash_map.h> <absl/status/statusor.h> <filesystem>
  <future> <gmock/gmock.h> <passmill/v1/compiler.pb.h> <rapidcheck.h> <thread>)

# A program of their own, since they link all of LLVM.
if(PASSMILL_BUILD_COMPILER)
  add_executable(stage-tests ${stage_sources})
  target_link_libraries(stage-tests PRIVATE passmill_static_compiler GTest::gmock_main)
endif()

# So that clang-tidy sees it. tests/e2e/deploy/test_packages.py builds it as a project of its own.
add_library(library_example OBJECT ../examples/library/compile_all.cpp)
target_link_libraries(library_example PRIVATE passmill::client)

add_executable(library-client programs/library_client.cpp)
target_link_libraries(library-client PRIVATE passmill::client absl::cord)

# Programs for the tests that do not run under a sanitizer.
if(NOT PASSMILL_SANITIZE)
  pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)
  add_executable(prying-ptxas programs/prying_ptxas.cpp)
  add_executable(stand-in-tool programs/stand_in_tool.cpp)
  add_executable(without-landlock programs/without_landlock.cpp)
  target_link_libraries(without-landlock PRIVATE PkgConfig::SECCOMP)

  add_executable(run-emulated programs/emulated_device.cpp)
  target_link_libraries(run-emulated PRIVATE example_host passmill_support)
  target_link_options(run-emulated PRIVATE -Wl,--export-dynamic-symbol=emulated*)

  if(TARGET run-cuda)
    add_library(mock-cuda MODULE programs/mock_cuda.cpp programs/emulated_device.cpp ../support/files.cpp)
    target_include_directories(mock-cuda PRIVATE ${PROJECT_SOURCE_DIR})
    target_include_directories(mock-cuda SYSTEM PRIVATE ${cuda_INCLUDE})
    set_target_properties(mock-cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  endif()
endif()

# They are declared in every build, so that clang-tidy knows their flags.
foreach(name cache_entry frame hand_written input_text partition request)
  add_executable(fuzz-${name} fuzz/${name}.cpp fuzz/fuzzer.cpp)
  target_link_libraries(fuzz-${name} PRIVATE
    passmill_server passmill_launcher passmill::client passmill_text_parsers absl::cord)
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzz-${name} PROPERTIES EXCLUDE_FROM_ALL $<NOT:$<BOOL:${PASSMILL_BUILD_FUZZERS}>>)
endforeach()
