"""Triton kernels, and how to compile them without a GPU."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def vecadd(x, y, out, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.jit
def softmax(x, out, n, B: tl.constexpr):
    c = tl.arange(0, B)
    at = tl.program_id(0) * n + c
    v = tl.load(x + at, c < n, -float("inf"))
    e = tl.exp(v - tl.max(v, 0))
    tl.store(out + at, e / tl.sum(e, 0), c < n)


@triton.jit
def matmul(a, b, c, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    r = tl.program_id(0) * BM + tl.arange(0, BM)
    q = tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for k0 in range(0, K, BK):
        k = k0 + tl.arange(0, BK)
        acc = tl.dot(
            tl.load(a + r[:, None] * K + k[None, :]), tl.load(b + k[:, None] * N + q[None, :]), acc
        )
    tl.store(c + r[:, None] * N + q[None, :], acc.to(tl.float16))


@triton.jit
def attention(Q, K, V, Out, n, scale, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr):
    head = tl.program_id(1) * n * D
    r = tl.program_id(0) * BM + tl.arange(0, BM)
    d = tl.arange(0, D)
    q = tl.load(Q + head + r[:, None] * D + d[None, :])
    top = tl.full((BM,), -float("inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    acc = tl.zeros((BM, D), tl.float32)
    for j in range(0, (tl.program_id(0) + 1) * BM, BN):
        c = j + tl.arange(0, BN)
        s = tl.dot(q, tl.load(K + head + c[None, :] * D + d[:, None])) * scale
        s = tl.where(r[:, None] >= c[None, :], s, -1.0e9)
        new_top = tl.maximum(top, tl.max(s, 1))
        p = tl.exp2(s - new_top[:, None])
        fade = tl.exp2(top - new_top)
        total = total * fade + tl.sum(p, 1)
        acc = tl.dot(
            p.to(tl.float16), tl.load(V + head + c[:, None] * D + d[None, :]), acc * fade[:, None]
        )
        top = new_top
    tl.store(Out + head + r[:, None] * D + d[None, :], (acc / total[:, None]).to(tl.float16))


# The function, the types of its arguments, and its constants.
KERNELS = {
    "vecadd": (vecadd, "*fp32 *fp32 *fp32 i32", {"B": 1024}),
    "softmax": (softmax, "*fp32 *fp32 i32", {"B": 2048}),
    "matmul": (matmul, "*fp16 *fp16 *fp16 i32 i32", {"BM": 128, "BN": 128, "BK": 64}),
    "attention": (attention, "*fp16 *fp16 *fp16 *fp16 i32 fp32", {"BM": 128, "BN": 64, "D": 128}),
}


def gpu(target):
    if target.startswith("sm_"):
        return GPUTarget("cuda", int(target.removeprefix("sm_")), 32)
    return GPUTarget("hip", target, 64 if target.startswith("gfx9") else 32)


def compile_kernel(function, types, constants, target, **options):
    types = types.split()
    signature = dict(zip(function.arg_names, types + ["constexpr"] * len(constants), strict=True))
    aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(types) if kind != "fp32"}
    return triton.compile(ASTSource(function, signature, constants, aligned), gpu(target), options)


def build(name, target, **options):
    return compile_kernel(*KERNELS[name], target, **options)


class NoGpu:
    """As much of a driver as a warm-up needs."""

    def __init__(self, target):
        self.target = gpu(target)

    def get_current_device(self):
        return 0

    def get_current_stream(self, _device):
        return 0

    def get_current_target(self):
        return self.target


MATMUL_CONFIGS = [
    triton.Config({"BM": m, "BN": n, "BK": k}, num_warps=warps)
    for m, n, k, warps in [
        (128, 128, 64, 8),
        (128, 128, 32, 4),
        (128, 64, 64, 4),
        (128, 64, 32, 4),
        (64, 128, 64, 4),
        (64, 128, 32, 4),
        (64, 64, 64, 4),
        (64, 64, 32, 4),
        (64, 32, 32, 2),
        (32, 64, 32, 2),
    ]
]


def sweep(name, target, configs):
    """Runs Triton's autotuner, with no launch. Returns the kernel of each configuration."""
    triton.runtime.driver.set_active(NoGpu(target))
    # To use them, Triton would ask PyTorch for the sizes of the tensors.
    triton.knobs.amd.use_buffer_ops = False
    function, types, _ = KERNELS[name]
    # A new function has compiled nothing.
    function = triton.jit(function.fn)
    arguments = [
        triton.MockTensor(triton.language.dtype(kind[1:])) if kind.startswith("*") else 4096
        for kind in types.split()
    ]

    def measure(call, quantiles):
        call()
        return [1.0] * len(quantiles)

    tuner = triton.autotune(configs, key=[], do_bench=measure)(function)
    tuner.run(*arguments, grid=(1,), warmup=True)
    return [
        function.warmup(*arguments, grid=(1,), **config.all_kwargs())
        for config in configs
        if len(configs) == 1 or tuner.configs_timings[config][0] == 1.0
    ]
