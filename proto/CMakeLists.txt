# These do not link protobuf or gRPC: each program chooses the shared or the static ones.
set(root ${CMAKE_CURRENT_SOURCE_DIR})

add_library(passmill_messages STATIC results.cpp)
passmill_add_proto(passmill_messages ${root} passmill/v1/compiler.proto)
passmill_add_proto(passmill_messages ${root} passmill/v1/admin.proto)
target_link_libraries(passmill_messages PUBLIC passmill_posix)

add_library(passmill_services STATIC)
passmill_add_proto(passmill_services ${root} passmill/v1/compiler.proto GRPC)
passmill_add_proto(passmill_services ${root} passmill/v1/admin.proto GRPC)
target_link_libraries(passmill_services PUBLIC passmill_messages)

add_library(passmill_worker_protocol STATIC EXCLUDE_FROM_ALL worker/frame.cpp)
passmill_add_proto(passmill_worker_protocol ${root} worker/worker.proto)
target_link_libraries(passmill_worker_protocol PUBLIC passmill_messages)
