"""Usage: triton_modules FOLDER TARGET... Writes Triton's LLVM IR of each kernel for each target."""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton_kernels import compile_kernel


@triton.jit
def layer_norm(x, weights, out, n, B: tl.constexpr):
    column = tl.arange(0, B)
    at = tl.program_id(0) * n + column
    row = tl.load(x + at, column < n, 0).to(tl.float32)
    centred = tl.where(column < n, row - tl.sum(row) / n, 0)
    scaled = centred * tl.rsqrt(tl.sum(centred * centred) / n + 1e-5)
    tl.store(out + at, scaled * tl.load(weights + column, column < n), column < n)


@triton.jit
def running_share(x, counts, out, n, B: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    values = tl.load(x + at, at < n, 0)
    tl.store(out + at, tl.log(tl.cumsum(values)), at < n)
    tl.atomic_add(counts + tl.argmax(values, 0), 1)


@triton.jit
def gated_layer(x, gates, ups, out, rows, depth, M: tl.constexpr, N: tl.constexpr):
    row = tl.program_id(0) * M + tl.arange(0, M)[:, None]
    column = tl.arange(0, N)[None, :]
    gate = tl.zeros((M, N), tl.float32)
    up = tl.zeros((M, N), tl.float32)
    for first in range(0, depth, 32):
        k = first + tl.arange(0, 32)
        inputs = tl.load(x + row * depth + k[None, :], row < rows, 0)
        gate = tl.dot(inputs, tl.load(gates + k[:, None] * N + column), gate)
        up = tl.dot(inputs, tl.load(ups + k[:, None] * N + column), up)
    tl.store(out + row * N + column, gate * tl.sigmoid(gate) * up, row < rows)


@triton.jit
def quantized_convolution(x, filters, out, width, scale, M: tl.constexpr, C: tl.constexpr):
    pixel = tl.program_id(0) * M + tl.arange(0, M)[:, None]
    channel = tl.arange(0, C)
    total = tl.zeros((M, C), tl.float32)
    for tap in range(9):
        patch = tl.load(x + (pixel + tap // 3 * width + tap % 3) * C + channel[None, :])
        weights = tl.load(filters + (tap * C + channel[:, None]) * C + channel[None, :])
        total = tl.dot(patch, (weights * scale).to(tl.float16), total)
    total -= tl.min(total, 1)[:, None]
    tl.store(out + pixel * C + channel[None, :], total)


KERNELS = [
    (layer_norm, "*fp16 *fp32 *fp16 i32", {"B": 4096}),
    (running_share, "*fp32 *i32 *fp32 i32", {"B": 1024}),
    (gated_layer, "*bf16 *bf16 *bf16 *bf16 i32 i32", {"M": 128, "N": 64}),
    (quantized_convolution, "*fp16 *i8 *fp16 i32 fp32", {"M": 256, "C": 64}),
]

if __name__ == "__main__":
    for target in sys.argv[2:]:
        for kernel in KERNELS:
            compiled = compile_kernel(*kernel, target)
            chip = "sm_90a" if target == "sm_90" else target
            Path(sys.argv[1], f"triton_{compiled.name}.{chip}.ll").write_text(compiled.asm["llir"])
