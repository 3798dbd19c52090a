"""Compiles LLVM IR, MLIR and PTX for AMD, NVIDIA and SPIR-V, through a passmill daemon."""

from passmill import triton
from passmill._client import AsyncClient, Client, compile, compile_async
from passmill._errors import CompileError, Error, ServiceError
from passmill._request import CompileOptions
from passmill._version import VERSION
from passmill.v1 import compiler_pb2 as pb

__version__ = VERSION
__all__ = [
    "AsyncClient",
    "Client",
    "CompileError",
    "CompileOptions",
    "Error",
    "ServiceError",
    "compile",
    "compile_async",
    "pb",
    "triton",
]
