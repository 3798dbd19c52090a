# Two ways to link gRPC. passmill_grpc uses the shared libraries. passmill_grpc_static is for the
# command line, most of whose life would otherwise go into loading them.
find_package(Protobuf REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)

add_library(passmill_grpc INTERFACE)
target_link_libraries(passmill_grpc INTERFACE 
  gRPC::grpc++ protobuf::libprotobuf absl::synchronization OpenSSL::Crypto)

pkg_check_modules(GRPC REQUIRED grpc++ protobuf)
set(archives ${GRPC_STATIC_LIBRARIES})
list(REMOVE_ITEM archives dl m pthread rt atomic)
list(REMOVE_DUPLICATES archives)
list(TRANSFORM archives REPLACE "(.+)" "-l:lib\\1.a")
list(JOIN archives "," archives)
add_library(passmill_grpc_static INTERFACE)
target_link_libraries(passmill_grpc_static INTERFACE "-Wl,--start-group,${archives},--end-group")
target_link_options(passmill_grpc_static INTERFACE -static-libstdc++ -static-libgcc -no-pie)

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
