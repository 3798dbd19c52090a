"""Mapped loops and subgroup operations in kernels that the module writes itself."""

import numpy as np
import pytest

from harness.devices import EVERYWHERE, Program, assert_same, numbers

I = np.int32  # noqa: E741
BUFFER = "memref<256xi32>"


def kernel(name, block, body, buffers=""):
    """%t is the thread's number in its block."""
    x, y, z = (*block, 1, 1)[:3]
    constants = " ".join(f"%c{i} = arith.constant {i} : index" for i in (0, 1, 3, 64, 255, 256))
    return f"""gpu.func @{name}(%x: {BUFFER}, %y: {BUFFER}) {buffers}
    kernel attributes {{known_block_size = array<i32: {x}, {y}, {z}>}} {{
  {constants} %zero = arith.constant 0 : i32
  %tx = gpu.thread_id x %ty = gpu.thread_id y %tz = gpu.thread_id z
  %t = affine.apply affine_map<(x, y, z) -> (x + {x} * (y + {y} * z))>(%tx, %ty, %tz)
  {body}
  gpu.return
}}
"""


def module(*kernels):
    return "gpu.module @m {\n" + "".join(kernels) + "}"


def mapped(body):
    return f"scf.parallel (%i) = (%c0) to (%c256) step (%c1) {{\n{body}\n}} {{passmill.mapping = #gpu.thread<x>}}\n"


def through(name, block, space, index):
    """y[i] = tile[index], after tile[i] = x[i]."""
    tile = f"memref<256xi32, #gpu.address_space<{space}>>"
    body = mapped(f"%v = memref.load %x[%i] : {BUFFER}\nmemref.store %v, %tile[%i] : {tile}")
    body += mapped(
        f"%j = affine.apply affine_map<(i) -> ({index})>(%i)\n"
        f"%v = memref.load %tile[%j] : {tile}\nmemref.store %v, %y[%i] : {BUFFER}"
    )
    return kernel(name, block, body, f"{space}(%tile: {tile})")


ROTATE = f"""scf.for %round = %c0 to %c3 step %c1 {{
{mapped(f"%v = memref.load %x[%i] : {BUFFER} memref.store %v, %y[%i] : {BUFFER}")}
{mapped(f"%j = affine.apply affine_map<(i) -> ((i + 9) mod 256)>(%i) %v = memref.load %y[%j] : {BUFFER} memref.store %v, %x[%i] : {BUFFER}")}
}}"""
CELL = "memref<1xi32, #gpu.address_space<workgroup>>"
OWN_CELL = mapped(f"""%cell = memref.alloc() : {CELL}
%v = memref.load %x[%i] : {BUFFER}
memref.store %v, %cell[%c0] : {CELL}
gpu.barrier
%w = memref.load %cell[%c0] : {CELL}
memref.store %w, %y[%i] : {BUFFER}""")


@pytest.mark.parametrize("device", EVERYWHERE)
def test_mapped_loops_in_a_kernel_run_in_order(compiler, device):
    x = numbers(I, 256)
    kernels = {
        "strided": (through("strided", [64], "private", "i"), x),
        "shared": (through("shared", [64], "workgroup", "i"), x),
        "reversed": (through("reversed", [256], "workgroup", "255 - i"), x[::-1]),
        "rows": (through("rows", [24, 3], "workgroup", "255 - i"), x[::-1]),
        "rounds": (kernel("rounds", [256], ROTATE), np.roll(x, -18)),
        "cell": (kernel("cell", [64], OWN_CELL), x),
    }
    program = Program(compiler, module(*(text for text, _ in kernels.values())), device)
    for name, (_, expected) in kernels.items():
        np.testing.assert_array_equal(program(name, x, 0 * x)[1], expected, name)


def test_a_thread_that_keeps_its_element_needs_no_barrier(compiler):
    in_place = through("k", [256], "private", "i").replace("%y[", "%x[")
    text = compiler(module(in_place), "sm_90", "--emit=mlir").text
    assert "gpu.barrier" not in text and "memref<256xi32, #gpu" not in text


def test_a_barrier_that_some_threads_would_miss_is_an_error(compiler):
    assert "holds a barrier" in compiler(module(kernel("k", [96], OWN_CELL)), "sm_90").error


def reducing(operation, condition="arith.constant true"):
    return f"""%v = memref.load %x[%t] : {BUFFER}
%subgroup = gpu.subgroup_id : index
%go = {condition}
scf.if %go {{
  %r = {operation} : (i32) -> i32
  memref.store %r, %y[%t] : {BUFFER}
}}"""


def sums(x, groups, active=True):
    """Each active thread gets the sum of the active threads of its group."""
    active = np.broadcast_to(active, groups.shape)
    totals = np.bincount(groups, x[: len(groups)] * active)[groups] * active
    return np.pad(totals, (0, len(x) - len(groups)))


IDS = f"""%id = gpu.subgroup_id : index
%count = gpu.num_subgroups : index
%a = arith.index_cast %id : index to i32
%b = arith.index_cast %count : index to i32
memref.store %a, %x[%t] : {BUFFER}
memref.store %b, %y[%t] : {BUFFER}"""
WIDTHS = {"lavapipe": 8, "32 lanes": 32, "64 lanes": 64}


@pytest.mark.parametrize("device", WIDTHS)
def test_subgroups_are_runs_of_threads_in_a_block_of_any_shape(compiler, device):
    x, t = numbers(I, 256), np.arange(70)
    groups = t // WIDTHS[device]
    ids = Program(compiler, module(kernel("ids", [7, 5, 2], IDS)), device)("ids", 0 * x, 0 * x)
    assert_same([got[:70] for got in ids], [groups, groups * 0 + groups[-1] + 1])

    whole, odd = "gpu.subgroup_reduce add %v", "arith.trunci %v : i32 to i1"
    cases = {
        "block": (reducing("gpu.all_reduce add %v uniform {}"), sums(x, t * 0)),
        "subgroup": (reducing(whole), sums(x, groups)),
        "first": (
            reducing(whole, "arith.cmpi eq, %subgroup, %c0 : index"),
            sums(x, groups, groups == 0),
        ),
        "odd": (reducing(whole, odd), sums(x, groups, x[:70] % 2)),
        "fours": (reducing(f"{whole} cluster(size = 4)"), sums(x, t // 4)),
        "wide": (reducing(f"{whole} cluster(size = 32)", odd), sums(x, t // 32, x[:70] % 2)),
        "apart": (
            reducing(f"{whole} cluster(size = 4, stride = 2)"),
            sums(x, t // 8 * 2 + t % 2),
        ),
    }
    kernels = (kernel(name, [7, 5, 2], body) for name, (body, _) in cases.items())
    program = Program(compiler, module(*kernels), device)
    for name, (_, expected) in cases.items():
        np.testing.assert_array_equal(program(name, x, 0 * x)[1], expected, name)


@pytest.mark.parametrize(
    ("target", "cluster", "lanes"),
    [("sm_90", "64", 32), ("gfx1100", "64", 32), ("gfx942", "16, stride = 8", 64)],
)
def test_a_cluster_wider_than_a_subgroup_is_an_error(compiler, target, cluster, lanes):
    body = reducing(f"gpu.subgroup_reduce add %v cluster(size = {cluster})")
    assert f"the limit is the {lanes}" in compiler(module(kernel("k", [128], body)), target).error
