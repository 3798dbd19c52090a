find_package(SPIRV-Tools REQUIRED CONFIG GLOBAL)
target_link_libraries(passmill_compiler PRIVATE SPIRV-Tools-static)

passmill_precompile_for_few(passmill_mlir <mlir/Dialect/SPIRV/IR/SPIRVOps.h>)
