"""Kernels on tensors, beside the route that MLIR's own passes offer.

That route fuses elementwise operations, makes parallel loops, and maps them to the GPU: as they
are, which gives each iteration a block, or tiled into blocks of 256 threads. passmill compiles the
kernels that come of it. Each result is checked before it is timed.
"""

import functools
import os
import re
import statistics
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from harness.binaries import tool
from harness.daemon import Daemon
from harness.hosts import LAVAPIPE
from harness.ml_kernels import KERNELS
from harness.places import LLVM, PROGRAMS
from harness.tensors import Function
from jit import ACCESSES, compile_to_file
from measure import medians, milliseconds, print_header, print_row

SHAPES = {
    "softmax": [(1024, 1024), (16384, 64)],
    "layer-norm": [(1024, 768), (128, 8192)],
    "column-sum": [(2048, 1024), (32768, 64)],
    "matmul": [(256, 256), (500, 300)],
}
TO_LOOPS = (
    "--linalg-fold-unit-extent-dims --canonicalize --linalg-fuse-elementwise-ops"
    " --one-shot-bufferize=bufferize-function-boundaries,"
    "function-boundary-type-conversion=identity-layout-map"
    " --buffer-results-to-out-params=hoist-static-allocs,modify-public-functions"
    " --convert-linalg-to-parallel-loops"
)
TILING = " --scf-parallel-loop-tiling=parallel-loop-tile-sizes=16,16,no-min-max-bounds"
TO_KERNELS = (
    " --gpu-map-parallel-loops --convert-parallel-loops-to-gpu --lower-affine --canonicalize"
    " --gpu-launch-sink-index-computations --gpu-kernel-outlining --canonicalize"
)


def _upstream(module: Path, tiled: bool) -> Path:
    lowered = module.with_suffix(".tiled.mlir" if tiled else ".plain.mlir")
    passes = (TO_LOOPS + TILING * tiled + TO_KERNELS).split()
    tool(LLVM / "mlir-opt", module, *(re.sub(r",(?=\D)", " ", p) for p in passes), "-o", lowered)
    return lowered


def _seconds(function: Function, result: dict[str, Any], folder: Path) -> float:
    files = [folder / f"buffer{n}" for n in range(len(function.after()))]
    for file, value in zip(files, function.before(), strict=True):
        value.tofile(file)
    command = [PROGRAMS / "run-vulkan", "--repeat=3", result["output"] + ".json", "f", *files]
    done = subprocess.run(command, env=os.environ | LAVAPIPE, capture_output=True, check=True)
    right = function.after()[-1].ravel()
    got = np.fromfile(files[-1], right.dtype)
    np.testing.assert_allclose(got, right, atol=1e-4 * np.abs(right).max())
    return float(done.stdout)


def _times(daemon: Daemon, runs: int) -> None:
    print_header(
        "On lavapipe, ms", "Upstream", "Upstream, tiled", "passmill", "Times", "Times, tiled"
    )
    ratios = []
    for name, shapes in SHAPES.items():
        for rows, columns in shapes:
            function, module = KERNELS[name](rows, columns, ()), daemon.folder / f"{name}.mlir"
            module.write_text(function.text)
            results = [
                *(compile_to_file(daemon, _upstream(module, t), "vulkan") for t in (False, True)),
                compile_to_file(daemon, module, "vulkan"),
            ]
            actions = [functools.partial(_seconds, function, r, daemon.folder) for r in results]
            plain, tiled, ours = seconds = medians(actions, runs)
            ratios.append((plain / ours, tiled / ours))
            cells = *map(milliseconds, seconds), *(f"{ratio:.1f}" for ratio in ratios[-1])
            print_row(f"{name}, {rows} by {columns}", *cells)
    means = (f"**{statistics.geometric_mean(r):.1f}**" for r in zip(*ratios, strict=True))
    print_row("Geometric mean", "", "", "", *means)


def _counts(daemon: Daemon) -> None:
    print_header("Upstream / passmill", "Launches", *(f"Accesses, {t}" for t in ACCESSES))
    for name, kernel in KERNELS.items():
        function, module = kernel(2048, 1024, ()), daemon.folder / f"{name}.mlir"
        module.write_text(function.text)
        routes = [(_upstream(module, tiled=True), []), (module, function.alignment_flags())]
        cells = []
        for target, access in ACCESSES.items():
            results = [compile_to_file(daemon, m, target, "--emit=asm", *f) for m, f in routes]
            texts = [Path(result["output"]).read_text() for result in results]
            cells.append(" / ".join(str(len(re.findall(access, text))) for text in texts))
        print_row(name, " / ".join(str(len(result["launches"])) for result in results), *cells)


def run(_inputs: Path, folder: Path, runs: int) -> None:
    with Daemon(folder) as daemon:
        _times(daemon, runs)
        _counts(daemon)
