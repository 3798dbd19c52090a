# Sets `out` to the .cpp files in these folders and below. The next build sees a new file.
function(passmill_sources out)
  list(TRANSFORM ARGN APPEND /*.cpp)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN})
  set(${out} ${sources} PARENT_SCOPE)
endfunction()

# Precompiles these headers for the target's sources. Most of a file's time otherwise goes into
# reading them.
function(passmill_precompile target)
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    target_precompile_headers(${target} PRIVATE ${ARGN})
    target_compile_options(${target} PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
  endif()
endfunction()

# The same, for headers that few of its sources read. clang-tidy would walk them for every source.
function(passmill_precompile_for_few target)
  if(NOT PASSMILL_LINT)
    passmill_precompile(${target} ${ARGN})
  endif()
endfunction()

# Compiles each folder's sources as one, so that the templates which they share are made once. A name
# that is private to a file must then be unique in its folder.
function(passmill_compile_by_folder target)
  if(NOT PASSMILL_BY_FOLDER OR NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "in/${folder}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
