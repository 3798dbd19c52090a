"""Fusion, group reductions and specialization, each beside its baseline."""

import functools
import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

from harness.binaries import code_size, tool
from harness.daemon import Daemon
from harness.hosts import LAVAPIPE, installed_gpu
from harness.inputs import SOURCES, run_front_end
from harness.places import PROGRAMS, ROOT
from measure import medians, milliseconds, print_header, print_row

ELEMENTS = 1 << 24
# Vulkan promises only 65,535 blocks along x.
BLOCK = 512
ACCESSES = {
    "gfx942": r"(?:global|flat)_(?:load|store)",
    "sm_90": r"(?:ld|st)\.global",
    "vulkan": r"OpAccessChain %_ptr_StorageBuffer",
}


def compile_to_file(daemon: Daemon, module: Path, target: str, *flags: str) -> dict[str, Any]:
    output = daemon.folder / f"out{len(list(daemon.folder.iterdir()))}"
    done = daemon.run("compile", module, "-t", target, "--json", "-o", output, *flags)
    done.check_returncode()
    output.with_suffix(".json").write_text(done.stdout)
    result: dict[str, Any] = json.loads(done.stdout)["results"][0]
    return result


def _assembly(daemon: Daemon, module: Path, target: str, *flags: str) -> str:
    return Path(compile_to_file(daemon, module, target, "--emit=asm", *flags)["output"]).read_text()


def _seconds(host: str, result: dict[str, Any], function: str, buffers: list[str]) -> float:
    command = [str(PROGRAMS / host), "--repeat=5", result["output"] + ".json", function, *buffers]
    done = subprocess.run(command, env=os.environ | LAVAPIPE, capture_output=True, check=True)
    return float(done.stdout)


def _zeros(folder: Path, count: int) -> list[str]:
    paths = [folder / f"buffer{i}" for i in range(count)]
    for path in paths:
        path.write_bytes(bytes(4 * ELEMENTS))
    return list(map(str, paths))


def _fusion(daemon: Daemon, gpu: str | None, runs: int) -> None:
    text = (
        (ROOT / "examples/mlir/fuse-chain.mlir").read_text().replace("512xf32", f"{ELEMENTS}xf32")
    )
    text = text.replace("constant 8 :", f"constant {ELEMENTS // BLOCK} :")
    text = text.replace("constant 64 :", f"constant {BLOCK} :").replace("i32: 64", f"i32: {BLOCK}")
    modules = [daemon.folder / "apart.mlir", daemon.folder / "fused.mlir"]
    modules[0].write_text(text.replace("attributes {passmill.fuse}", ""))
    modules[1].write_text(text)
    print_header("`fuse-chain`, 16M elements", "Three launches", "Fused")
    for target, access in ACCESSES.items():
        counts = (len(re.findall(access, _assembly(daemon, module, target))) for module in modules)
        print_row(f"Global accesses, {target}", *counts)
    buffers = _zeros(daemon.folder, 5)
    for host, target in [("run-vulkan", "vulkan"), *([("run-cuda", gpu)] if gpu else [])]:
        results = [compile_to_file(daemon, module, target) for module in modules]
        apart, fused = medians(
            [functools.partial(_seconds, host, r, "scale_shift_clamp", buffers) for r in results],
            runs,
        )
        print_row(
            f"ms on {'lavapipe' if target == 'vulkan' else target}",
            milliseconds(apart),
            f"{milliseconds(fused)} ({apart / fused:.2f} times)",
        )
        if target == gpu:
            print_row(
                "GB/s", f"{28 * ELEMENTS / apart / 1e9:.0f}", f"{12 * ELEMENTS / fused / 1e9:.0f}"
            )


def _group_reduction(daemon: Daemon) -> None:
    print_header("A pair over 256 threads, sm_90", "Barriers", "Workgroup bytes")
    module = ROOT / "bench/sources/pair_reduction.mlir"
    bodies = _assembly(daemon, module, "sm_90").split(".entry ")[1:]
    for kernel in compile_to_file(daemon, module, "sm_90")["kernels"]:
        body = next(body for body in bodies if body.startswith(kernel["name"]))
        print_row(f"`{kernel['name']}`", body.count("bar.sync"), kernel["shared_bytes"])


def _specialization(daemon: Daemon) -> None:
    print_header(
        "`matmul.cu` at 1024 by 1024 by 1024", "Instructions", "Registers", "Loads of M, N and K"
    )
    for target in ("gfx942", "sm_90"):
        module = run_front_end(SOURCES / "matmul.cu", target, daemon.folder / f"matmul.{target}.bc")
        name = compile_to_file(daemon, module, target)["kernels"][0]["name"]
        facts = [
            f"--specialize={name}:{fact}" for fact in ("0=1024", "1=1024", "2=1024", "block=16,16")
        ]
        for label, flags in (("plain", []), ("specialized", facts)):
            result, text = (
                compile_to_file(daemon, module, target, *flags),
                _assembly(daemon, module, target, *flags),
            )
            if target == "sm_90":
                # Each has 16 bytes.
                instructions = code_size(Path(result["output"])) // 16
                loads = len(re.findall(r"ld\.param.*_param_[012]\]", text))
            else:
                instructions = len(
                    re.findall(r"(?m)^\t[a-z]+_\w+", text.partition(".amdhsa_kernel")[0])
                )
                loads = len(re.findall(r"s_load_dword\w* .*s\[0:1\], 0x[048]\b", text))
            print_row(f"{target}, {label}", instructions, result["kernels"][0]["registers"], loads)


def _sum(daemon: Daemon, gpu: str, runs: int) -> None:
    """Needs nvcc and CUB."""
    source, files = ROOT / "bench/gpu_kit/sources/cub_reduce.cu", _zeros(daemon.folder, 2)
    tool("nvcc", "-O3", f"-arch={gpu}", source, "-o", daemon.folder / "cub")
    cub = [daemon.folder / "cub", "sum-i32", 5, ELEMENTS, *files]
    module = daemon.folder / "sum.mlir"
    module.write_text(
        re.sub(
            r"(?<=[< ])1000", str(ELEMENTS), (ROOT / "examples/mlir/reduce-sum.mlir").read_text()
        )
    )
    ours = functools.partial(
        _seconds,
        "run-cuda",
        compile_to_file(daemon, module, gpu),
        "sum_from_five",
        files,
    )
    print_header(f"The sum of 16M i32, {gpu}", "CUB", "passmill")
    seconds = medians([lambda: float(tool(*cub)), ours], runs)
    print_row("GB/s", *(f"{4 * ELEMENTS / s / 1e9:.0f}" for s in seconds))


def run(_inputs: Path, folder: Path, runs: int) -> None:
    gpu = installed_gpu("sm_")
    with Daemon(folder) as daemon:
        _fusion(daemon, gpu, runs)
        _group_reduction(daemon)
        _specialization(daemon)
        if gpu:
            _sum(daemon, gpu, runs)
        else:
            print("\nThere is no NVIDIA GPU, so bandwidth and the sum beside CUB are skipped.")
