"""A launch that passmill chooses is legal, and one that the module fixes is refused if it is not."""

import numpy as np
import pytest

from harness.devices import EMULATED, EVERYWHERE, Program, assert_same, numbers

I = np.int32  # noqa: E741


def counting(name, mapping, bound):
    """Iteration i adds i to x[i]."""
    return f"""func.func @{name}(%n: index, %x: memref<?xi32>) {{
  scf.forall (%i) in ({bound}) {{
    %v = memref.load %x[%i] : memref<?xi32>
    %k = arith.index_cast %i : index to i32
    %w = arith.addi %v, %k : i32
    memref.store %w, %x[%i] : memref<?xi32>
  }} {{mapping = [#gpu.{mapping}]}}
  return
}}
"""


LONG = {
    "deep": ("thread<z>", 128),
    "deep_open": ("thread<z>", "%n"),
    "wide": ("thread<x>", 2050),
    "tall": ("block<y>", 65600),
    "tall_open": ("block<z>", "%n"),
    "long_open": ("block<x>", "%n"),
}
COUNTING = "".join(counting(name, *loop) for name, loop in LONG.items())


@pytest.mark.parametrize("device", EVERYWHERE)
def test_a_loop_longer_than_a_launch_can_be_strides(compiler, device):
    program = Program(compiler, COUNTING, device)
    for name, (_, bound) in LONG.items():
        n = 65600 if bound == "%n" else bound
        expected = np.where(np.arange(65700) < n, np.arange(65700), 0)
        assert_same(program(name, n, np.zeros(65700, I))[1:], [expected])


@pytest.mark.parametrize(
    ("target", "most"), [("sm_90", 2**31 - 1), ("gfx942", (2**32 - 1) // 64), ("vulkan", 65535)]
)
def test_the_grid_stops_at_each_vendors_limit(compiler, target, most):
    module = """func.func @f(%x: memref<?x64xi8>, %v: i8) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : memref<?x64xi8>
  scf.forall (%b, %t) in (%n, 64) {
    memref.store %v, %x[%b, %t] : memref<?x64xi8>
  } {mapping = [#gpu.block<x>, #gpu.thread<x>]}
  return
}
"""
    result = compiler(module + COUNTING, target)
    launches = {launch["function"]: launch for launch in result.launches}
    assert launches["f"]["grid"] == [f"min(dim(arg0,0),{most})", 1, 1]
    assert launches["deep"]["block"] == launches["deep_open"]["block"] == [1, 1, 64]
    assert launches["tall"]["grid"] == [1, 65535, 1]


def reversing(rows, mapping, width, outside=False):
    """Reverses each row through a tile, which is the row's own or a part of one for all."""
    tile = f"memref<{f'{rows}x' * outside}{width}xi32, #gpu.address_space<workgroup>>"
    allocation, row = f"%tile = memref.alloc() : {tile}", "%r, " * outside
    return f"""func.func @f(%n: index, %x: memref<?x{width}xi32>) {{
  {allocation * outside}
  scf.forall (%r) in ({rows}) {{
    {allocation * (not outside)}
    scf.forall (%t) in ({width}) {{
      %v = memref.load %x[%r, %t] : memref<?x{width}xi32>
      memref.store %v, %tile[{row}%t] : {tile}
    }} {{mapping = [#gpu.thread<x>]}}
    scf.forall (%t) in ({width}) {{
      %u = affine.apply affine_map<(t) -> ({width - 1} - t)>(%t)
      %v = memref.load %tile[{row}%u] : {tile}
      memref.store %v, %x[%r, %t] : memref<?x{width}xi32>
    }} {{mapping = [#gpu.thread<x>]}}
  }} {{mapping = [#gpu.{mapping}]}}
  return
}}"""


@pytest.mark.parametrize("device", ["lavapipe", "32 lanes"])
@pytest.mark.parametrize(
    ("module", "shape"),
    [
        (reversing("%n", "block<y>", 2), (65700, 2)),
        (reversing(65700, "block<y>", 2, outside=True), (65700, 2)),
        (reversing("%n", "thread<y>", 256), (5, 256)),
        (reversing(5, "thread<y>", 16), (5, 16)),
    ],
    ids=["blocks", "a tile for all blocks", "threads", "a tile for some threads"],
)
def test_the_next_stride_waits_before_it_reuses_a_tile(compiler, device, module, shape):
    x = numbers(I, *shape)
    assert_same(Program(compiler, module, device)("f", len(x), x)[1:], [x[:, ::-1]])


@pytest.mark.parametrize("device", EVERYWHERE)
def test_a_loop_may_span_more_than_a_signed_number_holds(compiler, device):
    module = ""
    for kind in ("index", "i32", "i64"):
        module += f"""func.func @{kind}_(%low: {kind}, %high: {kind}, %step: {kind}, %x: memref<1xi32>) {{
  %c0 = arith.constant 0 : index
  %one = arith.constant 1 : i32
  scf.for %i = %low to %high step %step : {kind} {{
    %inside = arith.cmpi slt, %i, %high : {kind}
    scf.if %inside {{
      %old = memref.atomic_rmw addi %one, %x[%c0] : (i32, memref<1xi32>) -> i32
    }}
  }} {{passmill.mapping = #gpu.block<x>}}
  return
}}
"""
    program = Program(compiler, module, device)
    for kind, unit in [("index", 10**8), ("i32", 10**8), ("i64", 10**12)]:
        for low, high, count in [(-20, 20, 40), (20, -20, 0)]:
            assert program(f"{kind}_", low * unit, high * unit, unit, np.zeros(1, I))[3] == [count]


@pytest.mark.parametrize("device", EVERYWHERE)
def test_a_grid_that_no_plan_can_state_is_fixed_and_strides(compiler, device):
    module = counting("f", "block<x>", "%odd").replace(
        "  scf.forall",
        "%c1 = arith.constant 1 : index\n%odd = arith.xori %n, %c1 : index\nscf.forall",
    )
    x = Program(compiler, module, device)("f", 3000, np.zeros(3002, I))[1]
    assert list(x) == [*range(3001), 0]


@pytest.mark.parametrize("mapping", ["{passmill.mapping = #gpu.block<x>}", ""])
def test_a_scratch_buffer_that_no_plan_can_size_is_an_error(compiler, mapping):
    module = f"""func.func @f(%n: index, %m: index, %v: i32) {{
  %size = arith.xori %n, %m : index
  %scratch = memref.alloc(%size) : memref<?xi32>
  scf.parallel (%i) = (%m) to (%n) step (%m) {{
    memref.store %v, %scratch[%i] : memref<?xi32>
  }} {mapping}
  return
}}"""
    assert "not known before the launch" in compiler(module, "sm_90").error


def launching(grid, block):
    sizes = [size if size == "%n" else f"%c{size}" for size in (*grid, *block)]
    constants = (f"%c{size} = arith.constant {size} : index" for size in {*grid, *block} - {"%n"})
    return """module attributes {{gpu.container_module}} {{
func.func @f(%n: index) {{
  {}
  gpu.launch_func @m::@k blocks in ({}, {}, {}) threads in ({}, {}, {})
  return
}}
gpu.module @m {{
  gpu.func @k() kernel {{
    gpu.return
  }}
}}
}}""".format(" ".join(constants), *sizes)


@pytest.mark.parametrize(
    ("target", "grid", "block", "limit"),
    [
        ("sm_90", (1, 1, 1), (1, 1, 65), 64),
        ("sm_90", (1, 65536, 1), (1, 1, 1), 65535),
        ("sm_90", (2**31, 1, 1), (1, 1, 1), 2**31 - 1),
        ("sm_90", (1, 1, 1), (64, 32, "%n"), 1024),
        ("gfx942", (2**24, 1, 1), (256, 1, 1), 2**24 - 1),
        ("gfx942", (1, 1, 1), (1025, 1, 1), 1024),
        ("vulkan", (65536, 1, 1), (1, 1, 1), 65535),
        ("vulkan", (1, 1, 2**32 + 1), (1, 1, 1), 65535),
        ("sm_90", (2**31 - 1, 65535, 65535), (16, 1, 64), None),
        ("gfx942", (2**24 - 1, 65536, 1), (8, 1, 128), None),
    ],
)
def test_the_modules_own_sizes_are_checked(compiler, target, grid, block, limit):
    result = compiler(launching(grid, block), target)
    if limit is None:
        assert result.status == 0, result.stderr
    else:
        assert f"the limit is {limit}" in result.error and result.diagnostics[0]["line"] == 4


@pytest.mark.parametrize("device", EMULATED)
def test_the_emulator_refuses_an_illegal_launch(compiler, device):
    program = Program(compiler, launching((1, "%n", 1), (1, 4, 1)), device)
    program("f", 1)
    with pytest.raises(AssertionError, match="is illegal"):
        program("f", 65536 if device == "32 lanes" else 2**30)


def test_a_launch_cannot_pass_workgroup_memory(compiler):
    module = counting("f", "thread<x>", 8).replace("?xi32", "8xi32, #gpu.address_space<workgroup>")
    assert "cannot pass a buffer in workgroup" in compiler(module, "gfx942").error
