"""The MLIR examples through the stock tools and through passmill, not cached.

The stock tools start from the result of passmill's own passes, which they lack. passmill starts
from the example.
"""

import re
import statistics
from pathlib import Path

from kit.daemon import Daemon
from kit.measure import medians, milliseconds, print_header, print_row, timed
from kit.places import ROOT
from kit.stock import stock_environment, stock_mlir_command

TARGETS = ("gfx942", "sm_90", "vulkan")
# Those for which the stock tools need no step that is passmill's own, on any target.
EXAMPLES = ("bind-saxpy", "bind-uneven", "bind-barrier", "shrink-shared", "outlined-gelu")
TO_SPIRV = (
    "bind-gpu-loops,shrink-gpu-buffers,canonicalize,cse,convert-to-spirv{convert-gpu-modules=true}"
)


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
