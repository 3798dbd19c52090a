# passmill_grpc links the shared gRPC, and passmill_add_proto runs protoc.
find_package(Protobuf REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)

add_library(passmill_grpc INTERFACE)
target_link_libraries(passmill_grpc INTERFACE
  gRPC::grpc++ protobuf::libprotobuf absl::synchronization OpenSSL::Crypto)

# Generates code for one .proto file, given relative to `root`, and adds it to `target`.
# With GRPC it generates the services, otherwise the messages.
function(passmill_add_proto target root proto)
  cmake_parse_arguments(PARSE_ARGV 3 arg "GRPC" "" "")
  set(out ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${out})
  string(REGEX REPLACE "\\.proto$" "" stem ${out}/${proto})
  if(arg_GRPC)
    string(APPEND stem .grpc)
    set(flags --grpc_out=${out} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  else()
    set(flags --cpp_out=${out})
  endif()
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc -I${root} ${flags} ${root}/${proto}
    DEPENDS ${root}/${proto}
    VERBATIM)
  target_sources(${target} PRIVATE ${stem}.pb.cc ${stem}.pb.h)
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${out}>)
  set_source_files_properties(${stem}.pb.cc PROPERTIES COMPILE_OPTIONS -w)
endfunction()
