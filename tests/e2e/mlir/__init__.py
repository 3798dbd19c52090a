"""MLIR in: our passes and the lowerings, run beside the sequential meaning."""
