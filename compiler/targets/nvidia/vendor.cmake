passmill_precompile(passmill_mlir <mlir/Dialect/LLVMIR/NVVMDialect.h>)
