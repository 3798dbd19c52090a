"""LLVM IR in, and a binary out: options, checks, and what the output means."""
