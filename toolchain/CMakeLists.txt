passmill_sources(sources .)
add_library(passmill_toolchain STATIC ${sources})
target_link_libraries(passmill_toolchain PUBLIC passmill_storage)
