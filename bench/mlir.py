"""The MLIR examples through the stock tools and through passmill, not cached.

The stock tools start from the result of passmill's own passes, which they lack. passmill starts
from the example.
"""

import re
import shlex
import statistics
from pathlib import Path

from harness.daemon import Daemon
from harness.places import ROOT
from harness.stock import amd_steps, nvidia_steps, stock_environment
from measure import medians, milliseconds, print_header, print_row, timed

TARGETS = ("gfx942", "sm_90", "vulkan")
# Those for which the stock tools need no step that is passmill's own, on any target.
EXAMPLES = ("bind-saxpy", "bind-uneven", "bind-barrier", "shrink-shared", "outlined-gelu")
TO_SPIRV = (
    "bind-gpu-loops,shrink-gpu-buffers,canonicalize,cse,convert-to-spirv{convert-gpu-modules=true}"
)


def stock_mlir_command(module: Path, target: str, output: Path) -> list[str]:
    """For a module that holds one gpu.module, or for Vulkan one spirv.module."""
    source, out = shlex.quote(str(module)), shlex.quote(str(output))
    if target == "vulkan":
        passes = "builtin.module(spirv.module(spirv-lower-abi-attrs,spirv-update-vce))"
        steps = [
            f"mlir-opt --pass-pipeline='{passes}' {source}"
            f" | sed -n '/^  spirv.module/,/^  }}/p' > {out}.mlir",
            f"mlir-translate --no-implicit-module --serialize-spirv {out}.mlir -o {out}",
            f"spirv-val --target-env vulkan1.3 {out}",
        ]
        return ["bash", "-o", "pipefail", "-ec", "\n".join(steps)]
    amd = target.startswith("gfx")
    convert = f"convert-gpu-to-rocdl{{chipset={target} " if amd else "convert-gpu-to-nvvm{"
    convert += "use-bare-ptr-memref-call-conv=true}"
    passes = f"lower-affine,convert-scf-to-cf,gpu.module({convert})"
    triple = "amdgcn-amd-amdhsa" if amd else "nvptx64-nvidia-cuda"
    header = f'module attributes {{llvm.target_triple = "{triple}"}} {{'
    steps = [
        f"mlir-opt --pass-pipeline='builtin.module({passes},reconcile-unrealized-casts)' {source}"
        f" | sed '1d;$d;s/^  gpu.module @[^ ]* .*{{$/{header}/'"
        f" | sed '$d' > {out}.mlir",
        f"mlir-translate --mlir-to-llvmir {out}.mlir -o {out}.ll",
        *(amd_steps if amd else nvidia_steps)(Path(f"{output}.ll"), target, out),
    ]
    return ["bash", "-o", "pipefail", "-ec", "\n".join(steps)]


def _after_own_passes(daemon: Daemon, example: Path, target: str) -> Path:
    """The example's one gpu.module, or for Vulkan its spirv.module."""
    path = daemon.folder / f"{example.stem}.{target}.mlir"
    flags = ["--emit=mlir", *([f"--passes={TO_SPIRV}"] if target == "vulkan" else [])]
    daemon.run("compile", example, "-t", target, *flags, "-o", path).check_returncode()
    dialect = "spirv" if target == "vulkan" else "gpu"
    found = re.match(
        rf"(?ms)(.*?^module [^\n]*\n).*?(^  {dialect}\.module .*?^  \}}$)", path.read_text()
    )
    assert found
    path.write_text(found[1] + found[2] + "}")
    return path


def run(_inputs: Path, folder: Path, runs: int) -> None:
    print_header("Example", *(f"{target}: stock and passmill, ms" for target in TARGETS))
    ratios: dict[str, list[float]] = {target: [] for target in TARGETS}
    with Daemon(folder) as daemon:
        for name in EXAMPLES:
            example, cells = ROOT / "examples" / "mlir" / f"{name}.mlir", []
            for target in TARGETS:
                lowered, output = _after_own_passes(daemon, example, target), folder / "out"
                ours = daemon.command("compile", example, "-t", target, "-o", output, "--no-cache")
                theirs = stock_mlir_command(lowered, target, output)
                stock, fresh = medians([timed(theirs, stock_environment()), timed(ours)], runs)
                ratios[target].append(stock / fresh)
                cells.append(f"{milliseconds(stock)} / {milliseconds(fresh)} = {stock / fresh:.1f}")
            print_row(f"`{name}`", *cells)
    print_row(
        "Geometric mean", *(f"**{statistics.geometric_mean(r):.1f}**" for r in ratios.values())
    )
