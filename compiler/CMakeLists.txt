find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)
find_package(LLD REQUIRED CONFIG HINTS ${LLVM_LIBRARY_DIR}/cmake/lld)
find_package(MLIR REQUIRED CONFIG HINTS ${LLVM_LIBRARY_DIR}/cmake/mlir)
find_package(SPIRV-Tools REQUIRED CONFIG)
find_package(mimalloc REQUIRED CONFIG)
pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)

# LLVM is linked statically: compiles run about 5% faster, a worker starts in a few milliseconds,
# and the worker's build ID then covers all of the compiler. lld's imported targets ask for the
# shared library, so its archives are named as files. lld initializes every back end.
llvm_map_components_to_libnames(llvm_archives ${LLVM_TARGETS_TO_BUILD}
  asmparser bitreader bitwriter dtlto frontendopenmp irreader linker lto option passes)

# See targets/spirv_state.cpp.
execute_process(
  COMMAND ${CMAKE_NM} --print-size ${LLVM_LIBRARY_DIR}/libLLVMSPIRVCodeGen.a
  OUTPUT_VARIABLE symbols ERROR_QUIET)
if(NOT symbols MATCHES "([0-9a-f]+) B _ZN4llvm19SPIRVModuleAnalysis3MAIE")
  message(FATAL_ERROR "This LLVM's SPIR-V back end keeps its state in another way")
endif()
set_source_files_properties(targets/spirv_state.cpp PROPERTIES
  COMPILE_DEFINITIONS PASSMILL_SPIRV_STATE_BYTES=0x${CMAKE_MATCH_1})

# All that includes MLIR's headers, which take longer to read than any of these files to compile.
add_library(passmill_mlir OBJECT
  analysis/accesses.cpp
  analysis/aliases.cpp
  analysis/combiner_laws.cpp
  analysis/divergence.cpp
  analysis/index_forms.cpp
  analysis/mapped_loops.cpp
  mlir/buffer_layout.cpp
  mlir/front_end.cpp
  mlir/gather_kernels.cpp
  mlir/kernel_module.cpp
  mlir/launch_limits.cpp
  mlir/launch_plan.cpp
  mlir/lowering.cpp
  mlir/origins.cpp
  mlir/pipeline.cpp
  mlir/plan_expressions.cpp
  mlir/plan_term.cpp
  mlir/specialize.cpp
  mlir/target_attributes.cpp
  mlir/to_llvm.cpp
  mlir/to_vulkan.cpp
  mlir/vulkan_declarations.cpp
  mlir/vulkan_interface.cpp
  mlir/vulkan_limits.cpp
  passes/bind_gpu_loops.cpp
  passes/convert_to_spirv.cpp
  passes/fuse_kernels.cpp
  passes/lower_group_reduce.cpp
  passes/lower_reductions.cpp
  passes/results_to_out_params.cpp
  passes/shallow_store.cpp
  passes/shrink_gpu_buffers.cpp
  rewrites/array_updates.cpp
  rewrites/barriers.cpp
  rewrites/building.cpp
  rewrites/chosen_buffers.cpp
  rewrites/combiners.cpp
  rewrites/elementary_functions.cpp
  rewrites/emulated_types.cpp
  rewrites/exact_floats.cpp
  rewrites/flatten_views.cpp
  rewrites/float_classes.cpp
  rewrites/internalize.cpp
  rewrites/lane_exchanges.cpp
  rewrites/linear_block.cpp
  rewrites/llvm_arithmetic.cpp
  rewrites/local_buffers.cpp
  rewrites/loop_barriers.cpp
  rewrites/number.cpp
  rewrites/once_only.cpp
  rewrites/plain_affine.cpp
  rewrites/powers.cpp
  rewrites/shrinking.cpp
  rewrites/small_floats.cpp
  rewrites/speculation.cpp
  rewrites/spirv_arithmetic.cpp
  rewrites/spirv_buffers.cpp
  rewrites/spirv_control_flow.cpp
  rewrites/spirv_patterns.cpp
  rewrites/spirv_subgroups.cpp
  rewrites/stages.cpp
  rewrites/structured_vectors.cpp
  rewrites/vector_accesses.cpp
  rewrites/wide_vectors.cpp
  rewrites/words.cpp)
target_include_directories(passmill_mlir SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
target_precompile_headers(passmill_mlir PRIVATE mlir/dialects.h)
target_compile_options(passmill_mlir PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
target_link_libraries(passmill_mlir PRIVATE passmill_worker_protocol)
# Their imported targets ask for the shared LLVM, too. The linker takes only what is used.
file(GLOB mlir_archives ${LLVM_LIBRARY_DIR}/libMLIR*.a)

add_executable(passmill-worker
  allowed_passes.cpp
  assembler_guard.cpp
  backend_options.cpp
  blame.cpp
  checks.cpp
  codegen.cpp
  compilation.cpp
  data_layout.cpp
  device_libraries.cpp
  diagnostics.cpp
  exports.cpp
  input_kind.cpp
  ir_printer.cpp
  kernel_table.cpp
  main.cpp
  math_modes.cpp
  memory_file.cpp
  optimize.cpp
  parse.cpp
  sandbox.cpp
  specialize.cpp
  stopwatch.cpp
  subprocess.cpp
  toolchain.cpp
  math/conversions.cpp
  math/expansions.cpp
  math/integers.cpp
  math/library_calls.cpp
  math/lowering.cpp
  math/shader_functions.cpp
  math/treatments.cpp
  math/wide_integers.cpp
  split/extract.cpp
  split/isolate.cpp
  split/metadata_growth.cpp
  split/partition.cpp
  targets/amdgpu.cpp
  targets/backend.cpp
  targets/code_object.cpp
  targets/code_object_version.cpp
  targets/isa_text.cpp
  targets/nvidia_chip.cpp
  targets/nvptx.cpp
  targets/nvvm_reflect.cpp
  targets/opencl_builtins.cpp
  targets/opencl_vectors.cpp
  targets/ptx_text.cpp
  targets/ptxas.cpp
  targets/spirv.cpp
  targets/spirv_integers.cpp
  targets/spirv_module.cpp
  targets/spirv_preparation.cpp
  targets/spirv_state.cpp)
target_include_directories(passmill-worker SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_compile_definitions(passmill-worker PRIVATE
  PASSMILL_MULTIARCH="${CMAKE_LIBRARY_ARCHITECTURE}")
target_link_libraries(passmill-worker PRIVATE
  mimalloc passmill_mlir passmill_worker_protocol -l:libprotobuf.a PkgConfig::SECCOMP SPIRV-Tools-static
  $<TARGET_FILE:lldELF> $<TARGET_FILE:lldCommon> ${mlir_archives} ${llvm_archives})
target_link_options(passmill-worker PRIVATE -no-pie)
