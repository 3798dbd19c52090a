add_library(passmill_posix STATIC files.cpp places.cpp)
target_include_directories(passmill_posix PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
