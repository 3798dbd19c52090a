"""What Triton's stages after llir do for each vendor, said as a request to the service.

This follows backends/amd/compiler.py and backends/nvidia/compiler.py of one version of Triton, and
the function behind both, translate_to_asm.
"""

import abc
import contextlib
import functools
import os
import re
import shutil
from collections.abc import Iterator
from typing import Any, ClassVar

from passmill import _triton_arithmetic as arithmetic
from passmill._errors import Error
from passmill._request import CompileOptions
from passmill.v1 import compiler_pb2 as pb

TRITON_VERSION = "3.6"

_TRUE, _FALSE = ("1", "on", "true"), ("", "0", "off", "false")
# These ask for the output of Triton's own LLVM.
_LOCAL_SWITCHES = ("LLVM_IR_ENABLE_DUMP", "LLVM_ENABLE_TIMING", "TRITON_ENABLE_LLVM_DEBUG")
_REGISTER_ALLOCATION = "--regAllocOptLevel=2"
_DEFINITION = re.compile(r"\n(define .*\)(?: \w*unnamed_addr)?)(?: (#\d+))?")
_ATTRIBUTE_GROUP = re.compile(r"(?m)\nattributes (#\d+) = \{(.*)\}$")

# The module, the target and the options.
Request = tuple[str, str, CompileOptions]


class Unsupported(Error):
    """The service cannot compile this kernel as Triton would."""


class Stages(abc.ABC):
    """The last two stages of one compile."""

    TEXT: ClassVar[str]
    BINARY: ClassVar[str]
    # Whether the service's LLVM drops every round trip through an unsigned integer.
    FOLDS_UNSIGNED: ClassVar[bool] = False

    def __init__(self, backend: Any, options: Any, *, is_private: bool) -> None:
        """`is_private`: the service is this user's own daemon, and so takes any ptxas."""
        from triton import knobs

        self.backend, self.options, self.knobs = backend, options, knobs
        self.is_private = is_private

    @abc.abstractmethod
    def request(self, llir: str, service: pb.DescribeResponse) -> Request:
        """Raises Unsupported."""

    def request_for_binary(self, text: str, service: pb.DescribeResponse) -> Request | None:
        """For the last stage alone, if the service can do just what Triton would."""
        return None

    def binary(self, result: pb.Result) -> bytes:
        """Of such a request."""
        return result.output

    @abc.abstractmethod
    def outputs(self, result: pb.Result) -> tuple[str, bytes | None]:
        """What the two stages return, with no binary where Triton's last stage must make it.

        Prints what Triton's knobs ask for. Raises Unsupported.
        """

    def _codegen(
        self, llir: str, service: pb.DescribeResponse, flags: list[str]
    ) -> tuple[str, CompileOptions]:
        for name in _LOCAL_SWITCHES:
            if os.environ.get(name, "").lower() in _TRUE:
                raise Unsupported(f"{name} is set")
        kept = arithmetic.with_round_trips_kept(llir, self.FOLDS_UNSIGNED)
        if kept is None:
            raise Unsupported("the service rounds a float to an integer and back in another way")
        if self.options.enable_fp_fusion and arithmetic.fuses_across_a_zero(llir):
            raise Unsupported("the service fuses a product, a zero and a sum in another way")
        disabled = os.environ.get("DISABLE_LLVM_OPT", "")
        if disabled.lower() in _TRUE:
            raise Unsupported("DISABLE_LLVM_OPT is set")
        if disabled.lower() not in _FALSE:
            flags = [*flags, *filter(None, disabled.split(","))]
        # A service that does not know this option has no other math.
        flags = [*flags, *(o.name for o in service.backend_options if o.name == "stock-math")]
        options: CompileOptions = {
            # Without fusion, Triton still honours the module's own contract flags.
            "fp_contract": "fast" if self.options.enable_fp_fusion else "on",
            "backend_options": flags,
        }
        # Triton inlines what its optimizer has left, unless that is noinline.
        inlined = _mark(kept, "alwaysinline", unless=r"\bnoinline\b|_kernel ")
        if inlined == kept:
            options["codegen_only"] = True
        else:
            options["passes"] = "always-inline"
        return inlined, options


class _Amd(Stages):
    """The service compiles to ISA text, which Triton's assembler then packs, as it does its own.

    That gives both of Triton's outputs for one compile.
    """

    TEXT, BINARY = "amdgcn", "hsaco"
    FOLDS_UNSIGNED = True

    def request(self, llir: str, service: pb.DescribeResponse) -> Request:
        if self.knobs.compilation.enable_asan:
            raise Unsupported("TRITON_ENABLE_ASAN is set")
        if os.environ.get("TRITON_DUMP_MIR"):
            raise Unsupported("TRITON_DUMP_MIR is set")
        module, options = self._codegen(llir, service, [])
        if "gfx11" in self.options.arch:
            module = _mark(module, '"target-features"="-real-true16"', unless='"target-features"')
        options["emit"] = "asm"
        return module, self.options.arch, options

    def outputs(self, result: pb.Result) -> tuple[str, bytes]:
        text, binary = result.output.decode(), b""
        with contextlib.suppress(RuntimeError):
            binary = self.backend.make_hsaco(text, {}, self.options)
        # At a line that it does not know, the assembler only prints an error and writes nothing.
        if f"{result.kernels[0].symbol}.kd".encode() not in binary:
            raise Unsupported("Triton's assembler does not take the service's ISA text")
        if self.knobs.amd.dump_amdgcn:
            print("// -----// AMDGCN Dump //----- //", text, sep="\n")
        return text, binary


class _Nvidia(Stages):
    TEXT, BINARY = "ptx", "cubin"
    _same_ptxas = False

    def request(self, llir: str, service: pb.DescribeResponse) -> Request:
        from triton.backends.nvidia import compiler

        if self.knobs.compilation.dump_ir_extract_di_local_variables:
            raise Unsupported("LLVM_EXTRACT_DI_LOCAL_VARIABLES is set")
        capability = self.backend.target.arch
        choice = self._choice_of_own_ptxas(service)
        self._same_ptxas = choice is not None
        # Triton's ptxas was chosen to suit the driver, which loads no cubin of a later CUDA.
        own = compiler.get_ptxas(capability).version
        usual = next(_releases(service, "ptxas"), "")
        if choice is None and usual.partition(".")[0] != own.partition(".")[0]:
            has = f"that of CUDA {usual}" if usual else "none"
            raise Unsupported(
                f"Triton has the ptxas of CUDA {own}, and the service has {has};"
                " register Triton's with passmilld --toolchain"
            )
        # Triton leaves libdevice's questions to the back end, and gives it no answer to this one.
        flags = ["nvptx-short-ptr", "nvptx-mad-wide-opt", "nvvm-reflect-add=__CUDA_PREC_SQRT=0"]
        module, options = self._codegen(llir, service, flags)
        options["ptx_version"] = compiler.get_ptx_version_from_options(self.options, capability)
        options["ptxas_options"] = self._ptxas_options()
        options["keep_ptx"] = True
        options["ptxas"] = choice or ""
        return module, compiler.sm_arch_from_capability(capability), options

    def request_for_binary(self, text: str, service: pb.DescribeResponse) -> Request | None:
        from triton.backends.nvidia import compiler

        if (choice := self._choice_of_own_ptxas(service)) is None:
            return None
        options: CompileOptions = {"ptxas": choice, "ptxas_options": self._ptxas_options()}
        return text, compiler.sm_arch_from_capability(self.backend.target.arch), options

    def binary(self, result: pb.Result) -> bytes:
        if self.knobs.nvidia.dump_ptxas_log:
            print(result.ptxas_log)
        return result.output[: result.ptx.offset or None]

    def _choice_of_own_ptxas(self, service: pb.DescribeResponse) -> str | None:
        """The option `ptxas` that gets Triton's release, or None if the service lacks that."""
        from triton.backends.nvidia import compiler

        own = compiler.get_ptxas(self.backend.target.arch)
        if own.version in _releases(service, "ptxas"):
            return ""
        if own.version in _releases(service, "tool ptxas"):
            return str(own.version)
        return shutil.which(own.path) if self.is_private else None

    def _ptxas_options(self) -> list[str]:
        unoptimized = self.knobs.nvidia.disable_ptxas_opt
        if self.knobs.compilation.disable_line_info:
            words = ["-lineinfo", "-suppress-debug-info"]
        else:
            words = ["-g" if unoptimized else "-lineinfo"]
        if not self.options.enable_fp_fusion:
            words.append("--fmad=false")
        if self.knobs.nvidia.dump_ptxas_log:
            words.append("--verbose")
        if unoptimized:
            words += ["--opt-level", "0"]
        # Only some builds have this, and they have the same version and no knob for it.
        if _REGISTER_ALLOCATION in self.backend.make_cubin.__code__.co_consts:
            words.append(_REGISTER_ALLOCATION)
        return [*words, *(self.options.ptx_options or "").split()]

    def outputs(self, result: pb.Result) -> tuple[str, bytes | None]:
        output, start = result.output, result.ptx.offset
        text = assembled = output[start : start + result.ptx.size].decode()
        if self.options.enable_fp_fusion:
            text = arithmetic.with_sums_free_to_fuse(text)
        if self.knobs.nvidia.dump_nvptx:
            print("// -----// NVPTX Dump //----- //", text, sep="\n")
        if text != assembled or (not self._same_ptxas and arithmetic.leaves_ptxas_a_choice(text)):
            return text, None
        return text, self.binary(result)


@functools.cache
def stages_by_backend() -> dict[Any, type[Stages]]:
    """For those of the two back ends that this Triton was built with."""
    from triton.backends import backends

    known: dict[str, type[Stages]] = {"amd": _Amd, "nvidia": _Nvidia}
    return {backends[name].compiler: known[name] for name in known if name in backends}


def _releases(service: pb.DescribeResponse, component: str) -> Iterator[str]:
    return (each.version for each in service.components if each.name == component and each.found)


def _mark(llir: str, attribute: str, unless: str) -> str:
    """Gives the attribute to each function whose definition and attributes lack the pattern."""
    groups = dict(_ATTRIBUTE_GROUP.findall(llir))

    def marked(definition: re.Match[str]) -> str:
        head, group = definition.groups()
        if re.search(unless, head.partition("@")[0] + groups.get(group, "")):
            return definition[0]
        return f"{definition[0]} {attribute}"

    return _DEFINITION.sub(marked, llir)
