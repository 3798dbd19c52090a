"""Writes the profile by which cmake/Tuning.cmake lays out the worker's code.

BOLT instruments the linked worker, which then compiles the training modules and counts its
branches. No benchmark times the worker on any of these modules.
"""

import collections
import lzma
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness.bare_worker import BareWorker
from harness.binaries import tool
from harness.inputs import SOURCES, run_front_end, target_of
from harness.places import LINKED_WORKER, LLVM, ROOT
from harness.projects import CLANG, EXAMPLE, cuda_flags, toolkit_flags
from harness.triton import TRITON, triton_environment

PROFILE = ROOT / "compiler/worker/profile.xz"
TRAINING = ROOT / "bench/sources/training"
MLIR_TESTS = ["bind-gpu-loops", "fuse-kernels", "lower-group-reduce", "lower-reductions"]
# A branch that is taken less often is left out, which makes the profile small enough to commit.
MIN_COUNT = 20
MAX_NAME_LENGTH = 2000


def clang_modules(folder: Path) -> Iterator[Path]:
    for source, targets, flags in [
        ("science.cu", ["gfx942", "gfx1100", "gfx1201", "sm_80"], []),
        ("science.cu", ["gfx90a", "sm_90"], ["-g"]),
        ("images.cl", ["gfx1030", "opencl"], []),
        ("filter.hlsl", ["vulkan"], []),
    ]:
        for target in targets:
            module = folder / f"{Path(source).stem}.{target}.bc"
            yield run_front_end(TRAINING / source, target, module, *flags)


def library_modules(folder: Path) -> Iterator[Path]:
    """Sorts and scans from rocPRIM and CUB, which are mostly work for the inliner."""
    for target, flags in [
        ("gfx90a", ["-xhip", *toolkit_flags("hip"), f"-include{SOURCES}/old_hip.h"]),
        ("sm_86", ["-xcuda", *cuda_flags()]),
    ]:
        module = folder / f"primitives.{target}.bc"
        flags += [f"--offload-arch={target}", "--offload-device-only", "--no-gpu-bundle-output"]
        flags += ["-std=c++17", "-DONE_TYPE", "-w", "-O3", "-Xclang", "-disable-llvm-passes"]
        source = EXAMPLE / "primitives.cu"
        subprocess.run([CLANG, *flags, "-emit-llvm", "-c", source, "-o", module], check=True)
        yield module


def triton_modules(folder: Path) -> Iterator[Path]:
    targets = ["gfx942", "gfx950", "gfx1100", "sm_80", "sm_90"]
    program = [TRITON / "bin/python", TRAINING / "triton_modules.py"]
    subprocess.run([*program, folder, *targets], env=triton_environment(folder), check=True)
    yield from sorted(folder.glob("triton_*.ll"))


def compile_one(worker: BareWorker, module: Path, target: str, **options: object) -> None:
    if not worker.compile(target, module.read_bytes(), **options):
        raise RuntimeError(f"{module.name} does not compile for {target}")


def train(worker: BareWorker, folder: Path) -> None:
    for module in [*clang_modules(folder), *library_modules(folder), *triton_modules(folder)]:
        target = target_of(module)
        triton = module.name.startswith("triton_")
        contract = "FP_CONTRACT_FAST" if triton or target.startswith("sm_") else "FP_CONTRACT_ON"
        # So that the SPIR-V back end's few, small modules count.
        for _ in range(20 if target in ("opencl", "vulkan") else 1):
            compile_one(worker, module, target, codegen_only=triton, fp_contract=contract)
    for name in MLIR_TESTS:
        for target in ["gfx942", "sm_90", *["vulkan"] * 4]:
            compile_one(worker, ROOT / f"tests/lit/passes/{name}.mlir", target)


def condense(profile: Path) -> bytes:
    """From BOLT's format to that of cmake/expand_profile.awk."""
    functions: dict[str, collections.Counter[tuple[str, str]]]
    functions = collections.defaultdict(collections.Counter)
    for line in profile.read_text().splitlines():
        _, name, offset, target_kind, target, target_offset, _, taken = line.split()
        elsewhere = "" if target == name else f" {target_kind} {target}"
        functions[name][f"{offset} {target_offset}", elsewhere] += int(taken)
    lines = []
    for name, counts in sorted(functions.items()):
        # Two digits of a count are enough, and compress better.
        branches = [
            f"{offsets} {round(count, 2 - len(str(count)))}{elsewhere}\n"
            for (offsets, elsewhere), count in sorted(counts.items())
            if count >= MIN_COUNT
        ]
        lines += [f"{name}\n", *branches] if branches else []
    return lzma.compress("".join(lines).encode())


def shorten_names(program: Path, output: Path) -> None:
    """BOLT's runtime stops writing the profile at a name of several thousand characters."""
    names = set(tool(LLVM / "llvm-nm", "--just-symbol-name", program).split())
    long = sorted(name for name in names if len(name) > MAX_NAME_LENGTH)
    renames = output.with_suffix(".renames")
    renames.write_text("".join(f"{name} long_name_{index}\n" for index, name in enumerate(long)))
    tool(LLVM / "llvm-objcopy", f"--redefine-syms={renames}", program, output)


def instrument(program: Path, profile: Path) -> None:
    linked = program.with_name("linked")
    shorten_names(LINKED_WORKER, linked)
    # A process that BOLT forks at the start, outside the sandbox, writes the profile at the end.
    flags = ["-instrumentation-sleep-time=1000000", "-instrumentation-no-counters-clear"]
    flags += ["-instrument", f"-instrumentation-file={profile}"]
    tool(LLVM / "llvm-bolt", linked, "-o", program, *flags)


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="passmill-training-") as name:
        folder = Path(name)
        instrument(folder / "instrumented", folder / "profile")
        worker = BareWorker(folder, folder / "instrumented")
        train(worker, folder)
        worker.stop()
        PROFILE.write_bytes(condense(folder / "profile"))


if __name__ == "__main__":
    main()
