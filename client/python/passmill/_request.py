"""From keyword arguments to a CompileRequest."""

import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypedDict

from passmill._variables import expand_home, setting_variable
from passmill.v1 import compiler_pb2 as pb

# A str is the IR itself, never the name of a file.
Module = bytes | bytearray | memoryview | str | os.PathLike[str]
Targets = str | Iterable[str]


class CompileOptions(TypedDict, total=False):
    """The fields of Options, and then those of CompileRequest. compiler.proto explains each."""

    opt_level: int
    passes: str
    codegen_only: bool
    fp_contract: Literal["on", "fast", "off"]
    backend_options: Iterable[str] | Mapping[str, str | int | bool]
    libraries: Iterable[Module]
    emit: Literal["binary", "asm", "llvm", "kernels", "mlir"]
    allow_no_kernels: bool
    specializations: Iterable[pb.Specialization]
    print_after: Iterable[str]
    remarks: Iterable[str]
    code_object_version: int
    ptxas_options: Iterable[str]
    ptx_version: int
    keep_ptx: bool
    ptxas: str | os.PathLike[str]

    no_cache: bool
    trace: bool
    timeout: float | None
    priority: Literal["interactive", "batch"]
    require_toolchain: str


class RequestDefaults(NamedTuple):
    """What the variables say, for requests that do not."""

    priority: str
    require_toolchain: str

    @classmethod
    def from_variables(cls) -> Self:
        return cls(*(setting_variable(f"PASSMILL_{name.upper()}") for name in cls._fields))

    def apply(self, request: pb.CompileRequest) -> None:
        request.require_toolchain = request.require_toolchain or self.require_toolchain
        if self.priority and not request.priority:
            if self.priority not in ("interactive", "batch"):
                message = f"PASSMILL_PRIORITY is interactive or batch, not '{self.priority}'"
                raise ValueError(message)
            request.priority = _convert("priority", self.priority)


def build_request(module: Module, targets: Targets, options: CompileOptions) -> pb.CompileRequest:
    fields: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if unknown := options.keys() - CompileOptions.__annotations__.keys():
        raise TypeError(f"compile() has no option {min(unknown)!r}")
    timeout = fields.pop("timeout", math.inf)
    if not timeout > 0:
        raise ValueError("timeout must be more than 0, or None")
    outer = {n: _convert(n, fields.pop(n)) for n in list(fields) if not _is_option(n)}
    return pb.CompileRequest(
        module=_contents(module),
        targets=_listed(targets),
        options=pb.Options(**{name: _convert(name, value) for name, value in fields.items()}),
        timeout_seconds=timeout if math.isfinite(timeout) else 0,
        **outer,
    )


def _is_option(name: str) -> bool:
    return name in pb.Options.DESCRIPTOR.fields_by_name


def _convert(name: str, value: Any) -> Any:
    if name == "libraries":
        return [_contents(library) for library in _listed(value)]
    if name == "ptxas" and (isinstance(value, os.PathLike) or "/" in value):
        return str(expand_home(os.fspath(value)).absolute())
    if name == "backend_options" and isinstance(value, Mapping):
        return [f"{k}={str(v).lower() if isinstance(v, bool) else v}" for k, v in value.items()]
    if name in ("backend_options", "specializations", "print_after", "remarks", "ptxas_options"):
        return _listed(value)
    message = pb.Options if _is_option(name) else pb.CompileRequest
    enum = message.DESCRIPTOR.fields_by_name[name].enum_type
    if enum is None or not isinstance(value, str):
        return value
    words = {v.name.rpartition("_")[2].lower(): v.number for v in enum.values if v.number}
    if value not in words:
        raise ValueError(f"{name} is one of {', '.join(words)}, not {value!r}")
    return words[value]


def _listed(value: Any) -> list[Any]:
    """One string is one item, not its letters."""
    single = isinstance(value, str | bytes | bytearray | memoryview)
    return [value] if single or not isinstance(value, Iterable) else list(value)


def _contents(module: Module) -> bytes:
    if isinstance(module, str):
        return module.encode()
    if isinstance(module, os.PathLike):
        return Path(module).read_bytes()
    if isinstance(module, bytes | bytearray | memoryview):
        return bytes(module)
    raise TypeError(f"a module is text, bytes or a path, not {type(module).__name__}")
