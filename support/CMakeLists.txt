passmill_sources(sources .)
add_library(passmill_support STATIC ${sources})
target_include_directories(passmill_support PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(passmill_support PUBLIC passmill_messages)
