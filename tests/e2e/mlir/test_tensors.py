"""Functions on tensors, linalg and plain loop nests, against NumPy and the sequential meaning."""

import os

import numpy as np
import pytest

from e2e.mlir.buffer_programs import RandomLoops
from e2e.mlir.tensor_programs import RandomFunction
from harness.devices import EVERYWHERE, ON_THE_CPU, Program, Sequential, assert_same
from harness.ml_kernels import KERNELS

# TENSOR_SEEDS=100:5000 tries more.
SEEDS = range(*map(int, os.environ.get("TENSOR_SEEDS", "0:45").split(":")))


def check(compiler, function, device, *flags, tolerance=1e-5):
    program = Program(compiler, function.text, device, *flags)
    assert_same(program("f", *function.before()), function.after(), tolerance)
    return program.compiled


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_function_on_tensors(compiler, seed):
    function = RandomFunction(seed)
    check(compiler, function, ON_THE_CPU[seed % 3], *function.alignment_flags() * (seed % 2))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_loops_on_buffers(compiler, folder, seed):
    loops = RandomLoops(seed)
    assert_same(
        Program(compiler, loops.text, ON_THE_CPU[seed % 3])("f", *loops.arguments()),
        Sequential(loops.text, folder)("f", *loops.arguments()),
    )


@pytest.mark.parametrize("device", EVERYWHERE)
@pytest.mark.parametrize("name", KERNELS)
def test_a_usual_kernel_is_one_launch_with_no_temporary(compiler, name, device):
    for shape, dynamic in [((37, 136), ()), ((70, 301), (0, 1) if name != "matmul" else (0,))]:
        function = KERNELS[name](*shape, dynamic)
        compiled = check(compiler, function, device, *function.alignment_flags())
        if name.endswith("sum") and dynamic:
            continue
        assert len(compiled.launches) == 1
        assert compiled.functions[0]["scratch"] == []
        assert not compiled.diagnostics
