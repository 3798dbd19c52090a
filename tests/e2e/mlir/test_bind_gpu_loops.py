import os
import re

import numpy as np
import pytest

from e2e.mlir.loop_nests import Nest
from harness.devices import EVERYWHERE, ON_THE_CPU, Program, Sequential, assert_same, numbers
from harness.modules import EXAMPLES

MLIR = EXAMPLES / "mlir"
X, Y = "{mapping = [#gpu.thread<x>]}", "{mapping = [#gpu.thread<y>]}"
BLOCKS = "{mapping = [#gpu.block<x>]}"
CONSTANTS = (
    "\n".join(f"%c{i} = arith.constant {i} : index" for i in (0, 1, 2, 4))
    + "\n%one = arith.constant 1 : i32"
)


def function(body):
    return f"func.func @f(%n: index, %x: memref<?xi32>, %y: memref<?xi32>) {{\n{CONSTANTS}\n{body}\nreturn\n}}"


def bump(buffer, index, source=None, source_index=None):
    """buffer[index] = source[source_index] + 1, in a scope of its own."""
    name = "%b_" + re.sub(r"\W", "", f"{buffer}{index}{source}{source_index}")
    return f"""{name} = memref.load {source or buffer}[{source_index or index}] : memref<?xi32>
{name}_1 = arith.addi {name}, %one : i32
memref.store {name}_1, {buffer}[{index}] : memref<?xi32>"""


@pytest.mark.parametrize("seed", range(int(os.environ.get("PASSMILL_TEST_SEEDS", "40"))))
def test_random_nests_compute_their_sequential_meaning(compiler, folder, seed):
    nest = Nest(seed)
    module = nest.text()
    expected = Sequential(module, folder)
    for device in ("lavapipe", ON_THE_CPU[1 + seed % 2]):
        program = Program(compiler, module, device, *["-O0"] * (seed % 5 == 4))
        for n in (3, 50):
            arguments = n, *(numbers(f"int{nest.bits}", 3, 64, seed=seed + i) for i in range(3))
            assert_same(program("nest", *arguments), expected("nest", *arguments))


SHAPES = {
    "a thread loop with no bound": f"scf.forall (%t) in (%n) {{\n{bump('%x', '%t')}\n}} {X}",
    "an effect outside the block loop": f"{bump('%y', '%c0')}\nscf.forall (%b) in (%n) {{\n{bump('%x', '%b')}\n}} {BLOCKS}",
    "block loops of two extents, each block on its own element": (
        f"scf.forall (%b) in (%n) {{\n{bump('%x', '%b')}\n}} {BLOCKS}\n"
        f"scf.forall (%b) in (3) {{\n{bump('%y', '%b', '%x', '%b')}\n}} {BLOCKS}"
    ),
    "a triangle of blocks and threads": f"""scf.forall (%b) in (20) {{
  scf.forall (%t) in (%b) {{
    %i = affine.apply affine_map<(b, t) -> (b * 20 + t)>(%b, %t)
    {bump("%x", "%i")}
  }} {X}
}} {BLOCKS}""",
    "a serial loop under a guard, with barriers": f"""scf.forall (%u) in (3) {{
  scf.for %step = %c0 to %c4 step %c1 {{
    scf.forall (%t) in (8) {{
      %i = affine.apply affine_map<(u, t) -> (u * 8 + t)>(%u, %t)
      %j = affine.apply affine_map<(u, t) -> (u * 8 + 7 - t)>(%u, %t)
      {bump("%y", "%i", "%x", "%j")}
    }} {X}
    scf.forall (%t) in (8) {{
      %i = affine.apply affine_map<(u, t) -> (u * 8 + t)>(%u, %t)
      {bump("%x", "%i", "%y", "%i")}
    }} {X}
  }}
}} {Y}
scf.forall (%u) in (5) {{\n{bump("%x", "%u")}\n}} {Y}""",
    "a condition that is computed before a barrier, under a guard": f"""scf.forall (%u) in (8) {{
  %v = memref.load %y[%u] : memref<?xi32>
  %odd = arith.trunci %v : i32 to i1
  scf.if %odd {{
    %row = affine.apply affine_map<(u) -> (u * 8)>(%u)
    %w = memref.load %y[%row] : memref<?xi32>
    %large = arith.cmpi sgt, %w, %one : i32
    scf.forall (%t) in (8) {{
      %i = arith.addi %row, %t : index
      {bump("%x", "%i")}
    }} {X}
    scf.if %large {{
      {bump("%x", "%row")}
    }}
  }}
}} {Y}""",
    "a grid that divides by what a branch has checked": f"""%some = arith.cmpi ne, %n, %c0 : index
scf.if %some {{
  %all = arith.constant 700 : index
  %parts = arith.divsi %all, %n : index
  %more = affine.apply affine_map<(p)[n] -> (p ceildiv n)>(%parts)[%n]
  scf.for %b = %c0 to %more step %n {{\n{bump("%x", "%b")}\n}} {{passmill.mapping = #gpu.block<x>}}
}}""",
    "a loop with barriers, whose step a branch has checked": f"""scf.forall (%u) in (3) {{
  %some = arith.cmpi ne, %n, %c0 : index
  scf.if %some {{
    scf.for %step = %c0 to %c4 step %n {{
      scf.forall (%t) in (8) {{
        %i = affine.apply affine_map<(u, t) -> (u * 8 + t)>(%u, %t)
        {bump("%x", "%i")}
      }} {X}
      %row = affine.apply affine_map<(u) -> (u * 8 + 7)>(%u)
      {bump("%x", "%row")}
    }}
  }}
}} {Y}
scf.forall (%u) in (5) {{\n{bump("%y", "%u")}\n}} {Y}""",
    "a temporary that each iteration fills anew": f"""%pair = memref.alloca() : memref<2xi32>
%copy = memref.alloc() : memref<2xi32>
scf.forall (%t) in (%n) {{
  scf.for %k = %c0 to %c2 step %c1 {{
    %i = affine.apply affine_map<(t, k) -> ((t + k) mod 700)>(%t, %k)
    %v = memref.load %x[%i] : memref<?xi32>
    memref.store %v, %pair[%k] : memref<2xi32>
    %w = memref.load %pair[%k] : memref<2xi32>
    memref.store %w, %copy[%k] : memref<2xi32>
  }}
  %side = arith.remui %t, %c2 : index
  %first = memref.load %pair[%side] : memref<2xi32>
  %second = memref.load %copy[%side] : memref<2xi32>
  %sum = arith.addi %first, %second : i32
  memref.store %sum, %y[%t] : memref<?xi32>
}} {X}""",
    "a scratch buffer": f"""%scratch = memref.alloc(%n) : memref<?xi32>
scf.forall (%b) in (%n) {{\n{bump("%scratch", "%b", "%x", "%b")}\n}} {BLOCKS}
scf.forall (%b) in (%n) {{\n{bump("%y", "%b", "%scratch", "%b")}\n}} {BLOCKS}
memref.dealloc %scratch : memref<?xi32>""",
}


@pytest.mark.parametrize("device", EVERYWHERE)
@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_computes_its_sequential_meaning(compiler, folder, shape, device):
    module = function(SHAPES[shape])
    program, expected = Program(compiler, module, device), Sequential(module, folder)
    for n in (0, 1, 700):
        arguments = n, numbers(np.int32, 700), numbers(np.int32, 700, seed=1)
        assert_same(program("f", *arguments), expected("f", *arguments))


def bound(compiler, module):
    return compiler(module, None, "--emit=mlir").text


def test_a_guard_or_a_barrier_stands_only_where_it_is_needed(compiler):
    exact = f"scf.forall (%t) in (64) {{\n{bump('%x', '%t')}\n}} {X}\n"
    assert not re.search("scf\\.|barrier", bound(compiler, function(exact * 2)))
    text = bound(compiler, MLIR / "bind-barrier.mlir")
    assert re.findall(r"(?m)^( +)(gpu.barrier|scf.if)", text) == [
        (" " * 6, "gpu.barrier"),
        (" " * 6, "scf.if"),
    ]


def test_a_condition_that_outlives_its_guard_is_not_poison(compiler):
    body = SHAPES["a condition that is computed before a barrier, under a guard"]
    text = bound(compiler, function(body))
    assert re.search(r"scf.if .* -> .*i1", text) and "ub.poison" not in text


def test_the_plan_says_when_it_relies_on_buffers_not_overlapping(compiler):
    def relies(body):
        return compiler(function(body), "vulkan").functions[0]["disjoint_buffers"]

    assert relies(SHAPES["an effect outside the block loop"])
    assert not relies(SHAPES["a triangle of blocks and threads"])


REFUSED = {
    "another block uses": f"scf.forall (%b) in (8) {{\n{bump('%x', '%b')}\n}} {BLOCKS}\n{bump('%y', '%c0', '%x', '%c4')}",
    "same mapping": f"scf.forall (%t) in (8) {{\nscf.forall (%u) in (8) {{\n}} {X}\n}} {X}",
    "x, y or z": "scf.forall (%t) in (8) {\n} {mapping = [#gpu.warp<x>]}",
    "must be an scf loop": "affine.for %t = 0 to 8 {\n} {passmill.mapping = #gpu.thread<x>}",
    "pass values": """%sum = scf.for %t = %c0 to %c4 step %c1 iter_args(%s = %one) -> i32 {
  scf.yield %s : i32
} {passmill.mapping = #gpu.thread<x>}""",
    "not known before the launch": f"""%v = memref.load %y[%c0] : memref<?xi32>
%count = arith.index_cast %v : i32 to index
scf.forall (%b) in (%count) {{\n{bump("%x", "%b")}\n}} {BLOCKS}""",
    "equally often": f"""scf.forall (%u) in (4) {{
  scf.for %step = %c0 to %u step %c1 {{
    scf.forall (%t) in (4) {{\n{bump("%x", "%t", "%y", "%u")}\n}} {X}
    {bump("%y", "%u", "%x", "%c2")}
  }}
}} {Y}""",
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_mapped_loop_that_cannot_be_bound_is_an_error(compiler, reason):
    result = compiler(function(REFUSED[reason]), "sm_90")
    assert reason in result.error and result.diagnostics[0]["line"] > 0


def test_a_mapped_loop_in_a_kernel_is_not_run_serially(compiler):
    module = f"gpu.module @m {{\ngpu.func @k() kernel {{\nscf.forall (%t) in (8) {{\n}} {X}\ngpu.return\n}}\n}}"
    assert "cannot be bound" in compiler(module, "sm_90").error


@pytest.mark.parametrize(
    "passes", [[], ["--passes=shrink-gpu-buffers"], ["--passes=bind-gpu-loops,shrink-gpu-buffers"]]
)
def test_buffers_shrink_before_or_after_binding(compiler, folder, passes):
    example = MLIR / "shrink-shared.mlir"
    text = compiler(example, None, "--emit=mlir", *passes).text
    assert set(re.findall(r"memref<(\w+), #gpu.address_space<(\w+)>", text)) == {
        ("32xi32", "workgroup"),
        ("4xi32", "private"),
    }
    arguments = numbers(np.int32, 8, 32), numbers(np.int32, 8, 32, seed=1)
    expected = Sequential(example, folder)("power_sum", *arguments)
    assert_same(Program(compiler, example, "lavapipe", *passes)("power_sum", *arguments), expected)


def test_a_flat_buffer_loses_its_blocks_offset(compiler, folder):
    tile = "memref<264xi32, #gpu.address_space<workgroup>>"
    module = function(f"""%tile = memref.alloc() : {tile}
scf.forall (%b) in (8) {{
  scf.forall (%t) in (32) {{
    %i = affine.apply affine_map<(b, t) -> (b * 33 + t + 1)>(%b, %t)
    %v = memref.load %x[%i] : memref<?xi32>
    memref.store %v, %tile[%i] : {tile}
  }} {X}
  scf.forall (%t) in (32) {{
    %i = affine.apply affine_map<(b, t) -> (b * 33 + 32 - t)>(%b, %t)
    %j = affine.apply affine_map<(b, t) -> (b * 32 + t)>(%b, %t)
    %v = memref.load %tile[%i] : {tile}
    memref.store %v, %y[%j] : memref<?xi32>
  }} {X}
}} {BLOCKS}""")
    assert "memref<32xi32, #gpu.address_space<workgroup>>" in bound(compiler, module)
    arguments = 0, numbers(np.int32, 264), numbers(np.int32, 256)
    assert_same(
        Program(compiler, module, "lavapipe")("f", *arguments),
        Sequential(module, folder)("f", *arguments),
    )
