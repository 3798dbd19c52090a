add_executable(bench-hits hits.cpp)
target_link_libraries(bench-hits PRIVATE passmill::client)

set(python_out ${PROJECT_BINARY_DIR}/generated/python)
set(api ${PROJECT_SOURCE_DIR}/proto/passmill/v1/compiler.proto)
file(MAKE_DIRECTORY ${python_out})
add_custom_command(
  OUTPUT ${python_out}/passmill/v1/compiler_pb2.py
  COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR}/proto --python_out=${python_out} ${api}
  DEPENDS ${api}
  VERBATIM)
add_custom_target(python_messages ALL DEPENDS ${python_out}/passmill/v1/compiler_pb2.py)
