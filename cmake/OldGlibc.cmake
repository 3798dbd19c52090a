# Linking the programs so that they run with glibc 2.28, as on RHEL 8 and manylinux.
#
# They are compiled as usual, and linked against that release's libraries, which scripts/setup
# fetches. newer_glibc.c has the functions that those lack, and the link names any other.
#
# The daemon and the worker also load shared libraries. deploy/portable puts copies of them into
# libexec/passmill, which the two programs search first. Elsewhere that folder does not exist.
set(PASSMILL_SYSROOT ${PROJECT_BINARY_DIR}/tools/glibc/x86_64-conda-linux-gnu/sysroot CACHE PATH
  "The root folder of glibc 2.28. Without it, the programs need this machine's glibc")
# As a glob, so that the next build notices when it has been fetched.
file(GLOB old_glibc CONFIGURE_DEPENDS ${PASSMILL_SYSROOT}/lib64/libc-2.28.so)

function(passmill_link_old_glibc program)
  cmake_parse_arguments(PARSE_ARGV 1 arg "CARRIES_LIBRARIES" "" "")
  if(NOT TARGET passmill_old_glibc)
    return()
  endif()
  target_link_libraries(${program} PRIVATE passmill_old_glibc passmill_newer_glibc)
  if(arg_CARRIES_LIBRARIES)
    # An RPATH comes before LD_LIBRARY_PATH, where conda or a module may have an older libstdc++.
    target_link_options(${program} PRIVATE LINKER:--disable-new-dtags)
    set_target_properties(${program} PROPERTIES
      INSTALL_RPATH $ORIGIN/../libexec/passmill BUILD_WITH_INSTALL_RPATH ON)
    # The shared libraries name newer functions than the old glibc has, until they are packaged.
    target_link_options(${program} PRIVATE LINKER:--allow-shlib-undefined)
    add_dependencies(${program} passmill-glibc)
  endif()
endfunction()

if(NOT old_glibc OR PASSMILL_SANITIZE)
  return()
endif()

# With a newer start file, an old glibc would run no constructors.
file(COPY ${PASSMILL_SYSROOT}/usr/lib64/crt1.o ${PASSMILL_SYSROOT}/usr/lib64/Scrt1.o
  DESTINATION ${PROJECT_BINARY_DIR}/start-files)
add_library(passmill_old_glibc INTERFACE)
target_link_options(passmill_old_glibc INTERFACE -B${PROJECT_BINARY_DIR}/start-files
  -L${PASSMILL_SYSROOT}/usr/lib64 LINKER:--sysroot=${PASSMILL_SYSROOT})
# Code that was compiled for a newer glibc takes threads for granted, or names them only weakly.
target_link_libraries(passmill_old_glibc INTERFACE
  -Wl,--push-state,--no-as-needed,-lpthread,--pop-state -ldl)

add_library(passmill_newer_glibc OBJECT cmake/newer_glibc.c)
set_target_properties(passmill_newer_glibc PROPERTIES
  C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)

# The same for the packaged libraries. It also loads the parts of glibc that are now in libc itself.
add_library(passmill-glibc SHARED EXCLUDE_FROM_ALL cmake/newer_glibc.c)
target_compile_definitions(passmill-glibc PRIVATE PASSMILL_FOR_LIBRARIES)
target_link_libraries(passmill-glibc PRIVATE passmill_old_glibc
  -Wl,--push-state,--no-as-needed,-lresolv,-lrt,-lutil,--pop-state,--no-undefined)
