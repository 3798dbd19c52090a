"""Running compiled MLIR, through the example hosts, and its sequential meaning, through MLIR's tools."""

import ctypes
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness.binaries import tool
from harness.commands import output
from harness.emulator import build_library
from harness.hosts import LAVAPIPE, installed_gpu
from harness.places import BUILD, LLVM, PROGRAMS
from harness.requirements import require, require_rocm

EMULATED = {"32 lanes": "sm_90", "64 lanes": "gfx942"}
ON_THE_CPU = ["lavapipe", *EMULATED]
# The last two need a GPU.
EVERYWHERE = [*ON_THE_CPU, "cuda", "hip"]


def validate_for_vulkan(path, version="1.3"):
    """The newest validator knows rules that the one inside passmill does not."""
    validator = BUILD / "tools/spirv/bin/spirv-val"
    if validator.exists() or os.environ.get("CI"):
        output(validator, "--target-env", f"vulkan{version}", path)


class Program:
    """A module compiled for one device."""

    def __init__(self, compiler, module, device, *flags):
        self.folder, self.environment = compiler.folder, os.environ
        if device in ("cuda", "hip"):
            require((PROGRAMS / f"run-{device}").exists(), f"run-{device}")
            prefix = "sm_" if device == "cuda" else "gfx"
            target = installed_gpu(prefix) or pytest.skip(f"there is no GPU for {device}")
            self.host, self.compiled = f"run-{device}", compiler(module, target, *flags)
        elif device == "lavapipe":
            self.host, self.compiled = "run-vulkan", compiler(module, "vulkan", *flags)
            self.environment = os.environ | LAVAPIPE
            validate_for_vulkan(self.compiled.path)
        else:
            require_rocm()
            self.host, self.compiled = (
                "run-emulated",
                compiler(module, EMULATED[device], "--emit=llvm", *flags),
            )
        result = self.compiled.results[0] | {"output": str(self.compiled.path)}
        if device in EMULATED:
            library = self.compiled.path.with_suffix(".so")
            result["output"] = str(
                build_library(self.compiled.text, result["kernels"], device[:2], library)
            )
        self.plan = self.compiled.path.with_suffix(".json")
        self.plan.write_text(json.dumps({"results": [result]}))

    def __call__(self, function, *arguments, grid=1):
        """Returns the arguments afterwards. Each buffer is followed by bytes that must stay."""
        described = next(f for f in self.compiled.functions if f["name"] == function)["parameters"]
        words, fence = [], b"\xa5" * 1024
        for i, (argument, parameter) in enumerate(zip(arguments, described, strict=True)):
            if not parameter["buffer"]:
                words.append(str(argument))
                continue
            (self.folder / f"arg{i}").write_bytes(argument.tobytes() + fence)
            sizes = [
                str(n)
                for n, fixed in zip(argument.shape, parameter["shape"], strict=False)
                if fixed < 0
            ]
            words.append(f"{self.folder}/arg{i}" + (":" + "x".join(sizes) if sizes else ""))
        command = [PROGRAMS / self.host, f"--grid={grid}", "--", self.plan, function, *words]
        done = subprocess.run(
            command, env=self.environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stderr
        after = list(arguments)
        for i, argument in enumerate(arguments):
            if isinstance(argument, np.ndarray):
                data = (self.folder / f"arg{i}").read_bytes()
                assert data.endswith(fence), f"it wrote past argument {i}"
                after[i] = np.frombuffer(data[: -len(fence)], argument.dtype).reshape(
                    argument.shape
                )
        return after


class Sequential:
    """A module's loops, run in order on the CPU. No part of passmill is involved."""

    def __init__(self, module, folder):
        text = module.read_text() if isinstance(module, Path) else module
        source = folder / f"sequential{len(list(folder.glob('sequential*')))}.mlir"
        source.write_text(re.sub(r", #gpu\.address_space<\w+>", "", text))
        passes = ["--llvm-request-c-wrappers", "--convert-linalg-to-loops", "--lower-vector-mask"]
        passes += ["--lower-vector-multi-reduction", "--test-vector-scan-lowering"]
        passes += ["--convert-vector-to-scf", "--scf-forall-to-for"]
        passes += [
            "--expand-strided-metadata",
            "--lower-affine",
            "--arith-expand",
            "--convert-scf-to-cf",
        ]
        passes += [
            "--convert-math-to-llvm",
            "--convert-math-to-libm",
            "--convert-vector-to-llvm",
            "--convert-to-llvm",
        ]
        lowered, ir, library = (source.with_suffix(s) for s in (".lowered", ".ll", ".so"))
        tool(LLVM / "mlir-opt", source, *passes, "--reconcile-unrealized-casts", "-o", lowered)
        tool(LLVM / "mlir-translate", "--mlir-to-llvmir", lowered, "-o", ir)
        tool(
            LLVM / "clang",
            "-O0",
            "-w",
            "-shared",
            "-fPIC",
            "-fuse-ld=lld",
            ir,
            "-lm",
            f"-L{LLVM.parent}/lib",
            f"-Wl,-rpath,{LLVM.parent}/lib,--as-needed",
            "-lmlir_c_runner_utils",
            "--rtlib=compiler-rt",
            "-o",
            library,
        )
        self.library = ctypes.CDLL(str(library))

    def __call__(self, function, *arguments):
        after = [a.copy() if isinstance(a, np.ndarray) else a for a in arguments]

        def passed(argument):
            if not isinstance(argument, np.ndarray):
                return (
                    ctypes.c_float(argument)
                    if isinstance(argument, float)
                    else ctypes.c_int64(argument)
                )
            strides = [int(np.prod(argument.shape[i + 1 :])) for i in range(argument.ndim)]
            fields = [argument.ctypes.data, argument.ctypes.data, 0, *argument.shape, *strides]
            return (ctypes.c_int64 * len(fields))(*fields)

        getattr(self.library, "_mlir_ciface_" + function)(*map(passed, after))
        return after


def assert_same(got, expected, tolerance=1e-5):
    for position, (a, b) in enumerate(zip(got, expected, strict=True)):
        if isinstance(a, np.ndarray) and a.dtype.kind == "f":
            np.testing.assert_allclose(
                a, b, rtol=tolerance, atol=tolerance, err_msg=f"argument {position}"
            )
        else:
            np.testing.assert_array_equal(a, b, err_msg=f"argument {position}")


def numbers(kind, *shape, seed=0, low=-50, high=50):
    random = np.random.default_rng([seed, *shape])
    return (random.uniform if np.dtype(kind).kind == "f" else random.integers)(
        low, high, shape
    ).astype(kind)
