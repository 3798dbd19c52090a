"""Modules of several kernels. They are quick to compile, so only EVERY_KERNEL splits them."""

import pytest

from harness.inputs import run_front_end
from harness.modules import kernel
from harness.requirements import require_rocm

TARGETS = pytest.mark.parametrize("target", ["gfx942", "sm_80"])
# A pipeline of the user's own keeps a module whole.
WHOLE = "--passes=default<O3>"
EVERY_KERNEL = "--backend-option=split-every-kernel"


def busy(target, name, extra="", seed=3):
    steps = [
        f"%v{i + 1} = {'mul' if i % 2 else 'xor'} i32 %v{i}, {seed + 2 * i}" for i in range(20)
    ]
    body = ["%v0 = add i32 %n, 0", *steps, "store volatile i32 %v20, ptr addrspace(1) %out", extra]
    return kernel(target, "\n  ".join(body), name)


def many(target, extras=None, count=10):
    return "".join(busy(target, f"k{i}", (extras or {}).get(i, "")) for i in range(count))


def from_source(compiler, target, text, *flags):
    """The source, and some other kernels."""
    others = "".join(
        f"KERNEL other{i}(int* x) {{ for (int j = 0; j < x[0]; ++j) x[gid() + j] += {i}; }}\n"
        for i in range(8)
    )
    source = compiler.file(f'#include "gpu.h"\n{text}\n{others}', ".cu")
    require_rocm()
    return run_front_end(source, target, source.with_suffix(".bc"), *flags)
