# Defines `target`, which links the archives of these pkg-config modules. It is for programs much of
# whose life would otherwise go into loading shared libraries.
function(passmill_static_libraries target)
  pkg_check_modules(${target} REQUIRED ${ARGN})
  set(archives ${${target}_STATIC_LIBRARIES})
  list(REMOVE_ITEM archives dl m pthread rt atomic)
  list(REMOVE_DUPLICATES archives)
  list(TRANSFORM archives REPLACE "(.+)" "-l:lib\\1.a")
  list(JOIN archives "," archives)
  add_library(${target} INTERFACE)
  target_link_libraries(${target} INTERFACE "-Wl,--start-group,${archives},--end-group")
endfunction()
