# Sets `out` to the .cpp files in these folders and below. The next build sees a new file.
function(passmill_sources out)
  list(TRANSFORM ARGN APPEND /*.cpp)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN})
  set(${out} ${sources} PARENT_SCOPE)
endfunction()
