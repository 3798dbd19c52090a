"""A cold build of a dozen ordinary files with common headers, and an edit of one kernel."""

import statistics
from collections.abc import Sequence
from pathlib import Path

from caches import Way, all_ways
from launcher import compilers
from measure import print_header, print_row

FUNCTIONS = ["expf", "logf", "sqrtf", "tanhf", "sinf", "cosf", "fabsf", "erff", "floorf", "rsqrtf"]
FUNCTIONS += ["ceilf", "exp2f"]
COMMON = """#pragma once
#ifdef __HIP__
#include <hip/hip_runtime.h>
#else
#include <cuda_runtime.h>
#endif
#include <array>
#include <cstdio>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

struct Tensor {
  float* data;
  std::array<int, 2> shape;
  std::string name;
};
__host__ __device__ inline int blocksFor(int count) { return (count + 255) / 256; }
static __device__ inline int element() { return blockIdx.x * blockDim.x + threadIdx.x; }
"""
HEADER = '#pragma once\n#include "common.h"\nvoid apply_{name}(Tensor& out, const Tensor& in);\n'
SOURCE = """#include "{name}.h"

static __global__ void each(float* out, const float* in, int count) {{
  if (element() < count) out[element()] = {name}(in[element()]) * 1.5f;
}}

static __global__ void rows(float* out, const float* in, int width) {{
  float sum = 0;
  for (int x = 0; x < width; ++x) sum += {name}(in[element() * width + x]);
  out[element()] = sum;
}}

void apply_{name}(Tensor& out, const Tensor& in) {{
  const int count = in.shape[0] * in.shape[1];
  if (out.shape == in.shape) each<<<blocksFor(count), 256>>>(out.data, in.data, count);
  else rows<<<blocksFor(in.shape[0]), 256>>>(out.data, in.data, in.shape[1]);
}}
"""


def _build(ways: Sequence[Way], compiler: Sequence[object], source: Path) -> list[float]:
    command = [*compiler, "-O3", "-std=c++17", "-MD", "-o", "a.o", "-c", source]
    return [way.run(command, source.parent).cpu for way in ways]


def _measure(compiler: Sequence[object], folder: Path) -> tuple[list[float], list[float]]:
    """The CPU seconds of each way, for the build and for the edit."""
    (project := folder / "project").mkdir(parents=True)
    (project / "common.h").write_text(COMMON)
    sources = [project / f"{name}.cu" for name in FUNCTIONS]
    for source in sources:
        source.with_suffix(".h").write_text(HEADER.format(name=source.stem))
        source.write_text(SOURCE.format(name=source.stem))
    with all_ways(folder) as (plain, ccache, _, ours):
        ways = [plain, ccache, ours]
        costs = [_build(ways, compiler, source) for source in sources]
        sources[0].write_text(sources[0].read_text().replace("1.5f", "2.5f"))
        return list(map(sum, zip(*costs, strict=True))), _build(ways, compiler, sources[0])


def run(_inputs: Path, folder: Path, runs: int) -> None:
    ratios = ["plain / passmill", "ccache / passmill"]
    print_header("CPU seconds", "plain", "ccache", "passmill", *ratios)
    for (name, _), compiler in compilers().items():
        if not name.startswith("Clang"):
            continue
        samples = [_measure(compiler, folder / f"{name}-{n}".replace(" ", "")) for n in range(runs)]
        cases = (f"{len(FUNCTIONS)} files, cold", "one kernel edited")
        for case, rows in zip(cases, zip(*samples, strict=True), strict=True):
            plain, ccache, ours = map(statistics.median, zip(*rows, strict=True))
            figures = (plain, ccache, ours, plain / ours, ccache / ours)
            print_row(f"{name}: {case}", *(f"{each:.2f}" for each in figures))
