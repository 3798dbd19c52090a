add_library(passmill_posix STATIC cuda_roots.cpp files.cpp places.cpp private_sockets.cpp typed_text.cpp)
target_include_directories(passmill_posix PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
