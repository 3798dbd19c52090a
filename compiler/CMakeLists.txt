# Each is a folder of targets/. See targets/vendor.h.
set(vendors
  amd
  nvidia
  spirv
)
include(${PROJECT_SOURCE_DIR}/cmake/Vendors.cmake)
passmill_list_vendors(vendors.def ${vendors})
set_property(DIRECTORY APPEND PROPERTY
  CMAKE_CONFIGURE_DEPENDS ${PASSMILL_PROTO_ROOT}/passmill/v1/compiler.proto)

# What the daemon shares with its workers. It needs no LLVM.
add_library(passmill_worker_protocol STATIC worker/frame.cpp)
passmill_add_proto(passmill_worker_protocol ${PASSMILL_PROTO_ROOT} worker/worker.proto)
target_link_libraries(passmill_worker_protocol PUBLIC passmill_support)

pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)
add_library(passmill_sandbox STATIC worker/namespaces.cpp worker/sandbox.cpp)
target_compile_definitions(passmill_sandbox PRIVATE
  PASSMILL_MULTIARCH="${CMAKE_LIBRARY_ARCHITECTURE}")
target_link_libraries(passmill_sandbox PUBLIC passmill_support PRIVATE PkgConfig::SECCOMP)

# Turning a request into jobs, which the daemon does too. It needs no LLVM.
passmill_vendor_folders(resolve_folders resolve ${vendors})
passmill_list_vendors(resolve_vendors.def ${resolve_folders_vendors})
passmill_sources(resolve_sources resolve ${resolve_folders})
add_library(passmill_resolve STATIC ${resolve_sources})
target_compile_definitions(passmill_resolve PRIVATE
  PASSMILL_MULTIARCH="${CMAKE_LIBRARY_ARCHITECTURE}")
target_link_libraries(passmill_resolve PUBLIC passmill_worker_protocol)
passmill_precompile(passmill_resolve <absl/status/statusor.h> <filesystem> <worker/worker.pb.h>)

if(NOT PASSMILL_BUILD_COMPILER)
  return()
endif()
find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)
find_package(MLIR REQUIRED CONFIG HINTS ${LLVM_LIBRARY_DIR}/cmake/mlir)
find_package(CLI11 REQUIRED CONFIG)
find_package(mimalloc REQUIRED CONFIG)

# LLVM is linked statically: compiles run about 5% faster, a worker starts in a few milliseconds,
# and the worker's build ID then covers all of the compiler. The linker takes only the back ends
# that a vendor initializes.
llvm_map_components_to_libnames(llvm_archives ${LLVM_TARGETS_TO_BUILD}
  asmparser bitreader bitwriter dtlto frontendopenmp irreader linker lto option passes)

# All that includes MLIR's headers, which take longer to read than any of these files to compile.
passmill_vendor_folders(mlir_folders mlir ${vendors})
passmill_list_vendors(mlir_vendors.def ${mlir_folders_vendors})
passmill_sources(mlir_sources mlir ${mlir_folders})
add_library(passmill_mlir OBJECT ${mlir_sources})
target_include_directories(passmill_mlir SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
passmill_compile_by_folder(passmill_mlir)
passmill_precompile(passmill_mlir <compiler/mlir/dialects.h>)
passmill_precompile_for_few(passmill_mlir <mlir/Conversion/Passes.h>
  <mlir/Dialect/LLVMIR/LLVMDialect.h>)
# It is a third of a cold build, and a job spends its time in the libraries that it calls.
target_compile_options(passmill_mlir PRIVATE -O1)
target_link_libraries(passmill_mlir PRIVATE passmill_support)
# Their imported targets ask for the shared LLVM, too. The linker takes only what is used.
file(GLOB mlir_archives ${LLVM_LIBRARY_DIR}/libMLIR*.a)

# The compiler. It links neither LLVM, MLIR nor protobuf: each program chooses the static or the
# shared ones.
list(TRANSFORM vendors PREPEND targets/ OUTPUT_VARIABLE vendor_folders)
passmill_sources(sources driver llvm split tools ${vendor_folders})
list(REMOVE_ITEM sources ${mlir_sources} ${resolve_sources})
add_library(passmill_compiler STATIC ${sources} targets/backend.cpp targets/vendor.cpp)
target_include_directories(passmill_compiler SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})
target_link_libraries(passmill_compiler PUBLIC passmill_worker_protocol passmill_partition PRIVATE passmill_mlir)
passmill_compile_by_folder(passmill_compiler)
passmill_precompile(passmill_compiler <filesystem> <llvm/ADT/StringExtras.h> <llvm/IR/DebugInfoMetadata.h>
  <llvm/IR/IRBuilder.h> <llvm/IR/IntrinsicInst.h> <llvm/IR/Module.h> <llvm/IR/PassManager.h>
  <llvm/Target/TargetMachine.h> <worker/worker.pb.h>)
foreach(folder IN LISTS vendor_folders)
  include(${folder}/vendor.cmake OPTIONAL)
endforeach()

passmill_static_libraries(passmill_worker_archives protobuf absl_flat_hash_set absl_statusor absl_strings)
add_library(passmill_static_compiler INTERFACE)
if(PASSMILL_SANITIZE)
  target_sources(passmill_static_compiler INTERFACE ${PROJECT_SOURCE_DIR}/tests/programs/asan_options.cpp)
endif()
target_link_libraries(passmill_static_compiler INTERFACE
  passmill_compiler passmill_resolve passmill_worker_archives ${mlir_archives} ${llvm_archives})
target_link_options(passmill_static_compiler INTERFACE -no-pie)

passmill_sources(sources worker)
list(REMOVE_ITEM sources worker/frame.cpp worker/heap.cpp worker/namespaces.cpp worker/sandbox.cpp)
add_executable(passmill-worker ${sources})
if(NOT PASSMILL_SANITIZE)
  target_sources(passmill-worker PRIVATE worker/heap.cpp)
  target_link_libraries(passmill-worker PRIVATE mimalloc)
endif()
target_link_libraries(passmill-worker PRIVATE
  passmill_static_compiler passmill_sandbox CLI11::CLI11)
passmill_link_old_glibc(passmill-worker CARRIES_LIBRARIES)
passmill_precompile(passmill-worker <filesystem> <llvm/IR/Module.h> <llvm/Target/TargetMachine.h>
  <worker/worker.pb.h>)
if(NOT PASSMILL_SANITIZE)
  include(${PROJECT_SOURCE_DIR}/cmake/Tuning.cmake)
  passmill_tune(tuned_worker passmill-worker ${CMAKE_CURRENT_SOURCE_DIR}/worker/profile.xz)
  set(PASSMILL_TUNED_WORKER ${tuned_worker} PARENT_SCOPE)
endif()

# It has all of upstream's dialects and passes, so it takes them from the shared libraries, which
# keeps it small and quick to link. It is not packaged, since the server would then need them too.
add_executable(passmill-opt opt/main.cpp)
target_include_directories(passmill-opt SYSTEM PRIVATE ${MLIR_INCLUDE_DIRS})
target_link_libraries(passmill-opt PRIVATE passmill_compiler absl::statusor protobuf::libprotobuf MLIR LLVM)
