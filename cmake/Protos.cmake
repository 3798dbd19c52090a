# The API's generated code. It links neither protobuf nor gRPC: each program chooses the shared or
# the static ones.
set(PASSMILL_PROTO_ROOT ${PROJECT_SOURCE_DIR}/proto)

add_library(passmill_messages STATIC)
passmill_add_proto(passmill_messages ${PASSMILL_PROTO_ROOT} passmill/v1/compiler.proto)
passmill_add_proto(passmill_messages ${PASSMILL_PROTO_ROOT} passmill/v1/admin.proto)
passmill_add_proto(passmill_messages ${PASSMILL_PROTO_ROOT} passmill/v1/build.proto)

add_library(passmill_services STATIC)
passmill_add_proto(passmill_services ${PASSMILL_PROTO_ROOT} passmill/v1/compiler.proto GRPC)
passmill_add_proto(passmill_services ${PASSMILL_PROTO_ROOT} passmill/v1/admin.proto GRPC)
passmill_add_proto(passmill_services ${PASSMILL_PROTO_ROOT} passmill/v1/build.proto GRPC)
target_link_libraries(passmill_services PUBLIC passmill_messages)
