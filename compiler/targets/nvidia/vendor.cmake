passmill_precompile_for_few(passmill_mlir <mlir/Dialect/LLVMIR/NVVMDialect.h>)
