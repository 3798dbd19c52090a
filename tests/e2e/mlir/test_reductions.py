"""lower-reductions and lower-group-reduce, against the sequential meaning."""

import re

import numpy as np
import pytest

from harness.devices import EVERYWHERE, Program, Sequential, assert_same, numbers
from harness.modules import EXAMPLES

MLIR = EXAMPLES / "mlir"
F, I = np.float32, np.int32  # noqa: E741
SIZES = [0, 1, 33, 96, 1000, 5000]


def sizes_for(device):
    """The emulator switches threads at every shuffle."""
    return SIZES if "lanes" in device else [*SIZES, 1_000_000]


def combiner(kind, operation):
    body = operation if "%c =" in operation else f"%c = arith.{operation} %a, %b : {kind}"
    return f"{{\n^bb0(%a: {kind}, %b: {kind}):\n{body}\nscf.reduce.return %c : {kind}\n}}"


def reduction(kind, operations, attributes=""):
    """out[k] = out[k] combined with all of x by operation k."""
    count, buffer = range(len(operations)), f"memref<{len(operations)}x{kind}>"
    kinds = ", ".join(kind for _ in count)
    return f"""func.func @f(%x: memref<?x{kind}>, %out: {buffer}) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %x, %c0 : memref<?x{kind}>
  {" ".join(f"%k{k} = arith.constant {k} : index %s{k} = memref.load %out[%k{k}] : {buffer}" for k in count)}
  %r:{len(count)} = scf.parallel (%i) = (%c0) to (%n) step (%c1) init ({", ".join(f"%s{k}" for k in count)}) -> ({kinds}) {{
    %v = memref.load %x[%i] : memref<?x{kind}>
    scf.reduce({", ".join("%v" for _ in count)} : {kinds}) {", ".join(combiner(kind, o) for o in operations)}
  }} {attributes}
  {" ".join(f"memref.store %r#{k}, %out[%k{k}] : {buffer}" for k in count)}
  return
}}"""


# a + b + 1, whose identity is not 0.
PLUS_ONE = (
    "%one = arith.constant 1 : i32\n%ab = arith.addi %a, %b : i32\n%c = arith.addi %ab, %one : i32"
)
CASES = {
    "integers": (
        I,
        reduction(
            "i32", ["addi", "muli", "minsi", "maxsi", "minui", "maxui", "andi", "ori", "xori"]
        ),
    ),
    "bytes": (np.int8, reduction("i8", ["addi", "maxsi", "xori"])),
    "doubles": (np.float64, reduction("f64", ["addf", "minimumf", "maxnumf"])),
    "no identity": (I, reduction("i32", [PLUS_ONE, "maxsi"])),
    "given identity": (I, reduction("i32", [PLUS_ONE], "{passmill.identity = [-1 : i32]}")),
}


@pytest.mark.parametrize("device", EVERYWHERE)
@pytest.mark.parametrize("case", CASES)
def test_a_reduction_of_any_size(compiler, folder, case, device):
    kind, module = CASES[case]
    program, expected = Program(compiler, module, device), Sequential(module, folder)
    results = program.compiled.functions[0]["parameters"][1]["shape"]
    for size in sizes_for(device):
        arguments = numbers(kind, size, low=-9, high=-1) * 2 + 1, numbers(kind, *results, seed=size)
        assert_same(program("f", *arguments), expected("f", *arguments))


@pytest.mark.parametrize("device", EVERYWHERE)
@pytest.mark.parametrize(
    ("name", "function", "arguments"),
    [
        ("reduce-sum", "sum_from_five", [numbers(I, 1000), numbers(I, 1)]),
        ("reduce-two", "sum_and_max", [numbers(I, 777, high=-1), numbers(I, 2)]),
        ("reduce-identity", "common_divisor", [numbers(I, 3000, low=0) * 42, np.array([630], I)]),
    ],
)
def test_an_example_computes_its_sequential_meaning(
    compiler, folder, name, function, arguments, device
):
    example = MLIR / f"{name}.mlir"
    assert_same(
        Program(compiler, example, device)(function, *arguments),
        Sequential(example, folder)(function, *arguments),
    )


MIXED = f"""func.func @f(%x: memref<?x3xf32>, %sums: memref<3xf32>, %rest: memref<1xi32>) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %x, %c0 : memref<?x3xf32>
  %ones = arith.constant dense<1.0> : vector<3xf32>
  %no = arith.constant false
  %r:3 = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%ones, %c0, %no) -> (vector<3xf32>, index, i1) {{
    %v = vector.load %x[%i, %c0] : memref<?x3xf32>, vector<3xf32>
    %second = arith.cmpi eq, %i, %c1 : index
    scf.reduce(%v, %i, %second : vector<3xf32>, index, i1)
        {combiner("vector<3xf32>", "addf")}, {combiner("index", "addi")}, {combiner("i1", "ori")}
  }}
  vector.store %r#0, %sums[%c0] : memref<3xf32>, vector<3xf32>
  %chosen = arith.select %r#2, %r#1, %c1 : index
  %narrow = arith.index_cast %chosen : index to i32
  memref.store %narrow, %rest[%c0] : memref<1xi32>
  return
}}"""


@pytest.mark.parametrize("device", EVERYWHERE)
def test_a_vector_an_index_and_a_bit_at_once(compiler, folder, device):
    program, expected = Program(compiler, MIXED, device), Sequential(MIXED, folder)
    for size in SIZES:
        arguments = numbers(F, size, 3).round(), numbers(F, 3), numbers(I, 1)
        assert_same(program("f", *arguments), expected("f", *arguments))


HISTOGRAM = (MLIR / "reduce-histogram.mlir").read_text()
UPDATE = re.search(r"memref.atomic_rmw.*", HISTOGRAM)[0]
HISTOGRAMS = {
    "floats": (F, HISTOGRAM),
    "atomic integers": (I, HISTOGRAM.replace("f32", "i32").replace("addf", "addi")),
    "user combiner": (
        I,
        HISTOGRAM.replace(
            UPDATE,
            "memref.generic_atomic_rmw %weights[%bin] : memref<16xi32> {\n^bb0(%a: i32):\n"
            + PLUS_ONE.replace("%b ", "%weight ")
            + "\nmemref.atomic_yield %c : i32\n} {passmill.reduce}",
        ).replace("f32", "i32"),
    ),
}


@pytest.mark.parametrize("device", EVERYWHERE)
@pytest.mark.parametrize("case", HISTOGRAMS)
def test_a_reduction_into_an_array(compiler, folder, case, device):
    kind, module = HISTOGRAMS[case]
    program, expected = Program(compiler, module, device), Sequential(module, folder)
    for size in sizes_for(device):
        arguments = (
            numbers(I, size, low=0, high=14),
            numbers(kind, size, low=1, high=3),
            numbers(kind, 16),
        )
        assert_same(program("weigh", *arguments), expected("weigh", *arguments), 1e-3)


def test_a_threads_copy_of_an_array_needs_no_barrier(compiler):
    assert "gpu.barrier" not in compiler(HISTOGRAM, None, "--emit=mlir").text


@pytest.mark.parametrize("device", ["lavapipe", "cuda", "hip"])
def test_floating_point_results_are_the_same_on_every_run(compiler, device):
    x = numbers(F, 1_000_000, low=-1e6, high=1e6)
    total, histogram = (
        Program(compiler, reduction("f32", ["addf"]), device),
        Program(compiler, HISTOGRAM, device),
    )
    keys = numbers(I, len(x), low=0)
    runs = {
        total("f", x, x[:1])[1].tobytes() + histogram("weigh", keys, x, x[:16])[2].tobytes()
        for _ in range(4)
    }
    assert len(runs) == 1


CHAINED = f"""func.func @f(%x: memref<?x7xi32>, %rows: memref<1xi32>, %out: memref<1xi32>) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c7 = arith.constant 7 : index
  %low = arith.constant -1000 : i32
  %loaded = memref.load %rows[%c0] : memref<1xi32>
  %n = arith.index_cast %loaded : i32 to index
  %copy = memref.alloc() : memref<900x7xi32>
  %most = scf.parallel (%i, %j) = (%c0, %c1) to (%n, %c7) step (%c1, %c2) init (%low) -> i32 {{
    %v = memref.load %x[%i, %j] : memref<?x7xi32>
    memref.store %v, %copy[%i, %j] : memref<900x7xi32>
    scf.reduce(%v : i32) {combiner("i32", "maxsi")}
  }}
  %twice = arith.addi %most, %most : i32
  %sum = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%most) -> i32 {{
    %v = memref.load %copy[%i, %c1] : memref<900x7xi32>
    %d = arith.subi %twice, %v : i32
    memref.store %d, %x[%i, %c0] : memref<?x7xi32>
    scf.reduce(%d : i32) {combiner("i32", "addi")}
  }}
  memref.store %sum, %out[%c0] : memref<1xi32>
  memref.dealloc %copy : memref<900x7xi32>
  return
}}"""


@pytest.mark.parametrize("device", ["lavapipe", "cuda", "hip"])
def test_loops_that_use_earlier_results_and_a_loaded_bound(compiler, folder, device):
    program, expected = Program(compiler, CHAINED, device), Sequential(CHAINED, folder)
    assert [launch["kernel"] for launch in program.compiled.launches] == [
        "f_start",
        "f",
        "f_finish",
        "f_2",
        "f_2_finish",
    ]
    for rows in (-3, 0, 1, 900):
        arguments = numbers(I, 900, 7), np.array([rows], I), numbers(I, 1)
        assert_same(program("f", *arguments), expected("f", *arguments))


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (reduction("i32", ["addi"], "{passmill.identity = [0 : i64]}"), "passmill.identity"),
        (HISTOGRAM.replace("16xf32", "20000xf32"), "16384 elements"),
        (
            HISTOGRAM.replace("%w[%i] : memref<?xf32>", "%weights[%bin] : memref<16xf32>"),
            "nothing else in the loop",
        ),
        (reduction("i32", ["%c = arith.addi %a, %v : i32"]), "depends on the iteration"),
    ],
    ids=["identity", "bins", "other use", "combiner"],
)
def test_what_cannot_be_reduced_says_why(compiler, module, cause):
    assert cause in compiler(module, "vulkan").error


EXTREMES = ["maxnumf", "minnumf", "maximumf", "minimumf"]


@pytest.mark.parametrize("device", EVERYWHERE)
def test_an_identity_is_no_poison_under_fast_math(compiler, device):
    operations = [
        f"%c = arith.{name} %a, %b fastmath<{flags}> : f32"
        for name in EXTREMES
        for flags in ("fast", "nnan", "ninf")
    ]
    x = np.arange(-200, -100, dtype=F)
    initial = np.tile(np.repeat(F([-1e30, 1e30]), 3), 2)
    _, got = Program(compiler, reduction("f32", operations), device)("f", x, initial)
    assert list(got) == [-101] * 3 + [-200] * 3 + [-101] * 3 + [-200] * 3


AT_LEAST = "%ab = arith.maxsi %a, %b : i32\n%c = arith.maxsi %ab, %floor : i32"
PAIRS = f"""func.func @f(%rows: index, %columns: index, %out: memref<2xi32>) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %floor = arith.index_cast %rows : index to i32
  %r:2 = scf.parallel (%i, %j) = (%c0, %c0) to (%rows, %columns) step (%c1, %c1) init (%zero, %zero) -> (i32, i32) {{
    %sum = arith.addi %i, %j : index
    %v = arith.index_cast %sum : index to i32
    scf.reduce(%v, %one : i32, i32) {combiner("i32", AT_LEAST)}, {combiner("i32", "addi")}
  }}
  memref.store %r#0, %out[%c0] : memref<2xi32>
  memref.store %r#1, %out[%c1] : memref<2xi32>
  return
}}"""


def test_more_iterations_than_an_index_can_number(compiler):
    program = Program(compiler, PAIRS, "lavapipe")
    for rows, columns in [(0, 5), (7, 9), (3000, 1001), (3, 2_500_000), (65536, 65537)]:
        _, _, (most, count) = program("f", rows, columns, numbers(I, 2))
        assert (most, count) == (rows and rows + columns - 2, rows * columns % 2**32)


VOLUME = """!cube = memref<?x?x?xi32>
func.func @f(%x: !cube, %bins: memref<4xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %one = arith.constant 1.0 : f32
  %a = memref.dim %x, %c0 : !cube
  %b = memref.dim %x, %c1 : !cube
  %c = memref.dim %x, %c2 : !cube
  scf.parallel (%i, %j, %k) = (%c1, %c0, %c0) to (%a, %b, %c) step (%c2, %c1, %c1) {
    %v = memref.load %x[%i, %j, %k] : !cube
    %w = arith.muli %v, %v : i32
    memref.store %w, %x[%i, %j, %k] : !cube
    %bin = affine.apply affine_map<(i, j, k) -> ((i + j + k) mod 4)>(%i, %j, %k)
    %old = memref.atomic_rmw addf %one, %bins[%bin] {passmill.reduce} : (f32, memref<4xf32>) -> f32
  }
  return
}"""


def test_each_iteration_of_a_tiled_loop_runs_once(compiler, folder):
    program, expected = Program(compiler, VOLUME, "lavapipe"), Sequential(VOLUME, folder)
    for shape in [(0, 3, 3), (5, 0, 2), (9, 7, 5), (9, 300, 170), (4, 2, 70_000)]:
        arguments = numbers(I, *shape), np.zeros(4, F)
        assert_same(program("f", *arguments), expected("f", *arguments))


def updating(kind, body, attribute):
    """bins[i % 2] becomes %new, from %cur and %v = x[i % 8], 2,048 times."""
    return f"""func.func @f(%x: memref<8x{kind}>, %bins: memref<2x{kind}>) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 2048 : index
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {{
    %j = affine.apply affine_map<(i) -> (i mod 8)>(%i)
    %b = affine.apply affine_map<(i) -> (i mod 2)>(%i)
    %v = memref.load %x[%j] : memref<8x{kind}>
    %old = memref.generic_atomic_rmw %bins[%b] : memref<2x{kind}> {{
    ^bb0(%cur: {kind}):
      {body}
      memref.atomic_yield %new : {kind}
    }} {attribute}
  }}
  return
}}"""


SQUARES = "%sq = arith.mulf %v, %v : f32\n%new = arith.addf %cur, %sq : f32"
LARGEST_SIZE = """%size = math.absi %v : i32
%less = arith.cmpi slt, %cur, %size : i32
%new = arith.select %less, %size, %cur : i32"""


@pytest.mark.parametrize("device", EVERYWHERE)
@pytest.mark.parametrize(
    ("kind", "body", "attribute", "expected"),
    [
        ("f32", SQUARES, "{passmill.reduce}", [3 + 1024 * 4, 1 + 1024 * 25]),
        ("f32", SQUARES, "", [3 + 1024 * 4, 1 + 1024 * 25]),
        ("i32", LARGEST_SIZE, "{passmill.reduce}", [3, 5]),
    ],
    ids=["squares", "unmarked", "select"],
)
def test_an_update_may_compute_its_operand(compiler, device, kind, body, attribute, expected):
    x, bins = (np.array(v, F if kind == "f32" else I) for v in ([2, -5] * 4, [3, 1]))
    assert (
        list(Program(compiler, updating(kind, body, attribute), device)("f", x, bins)[1])
        == expected
    )


@pytest.mark.parametrize("device", EVERYWHERE)
def test_an_update_that_is_not_commutative_stays_atomic(compiler, device):
    module = updating("f32", "%new = arith.subf %cur, %v : f32", "{passmill.reduce}")
    program = Program(compiler, module, device)
    assert "stays an atomic operation" in program.compiled.stderr
    assert list(program("f", np.ones(8, F), F([0, 24]))[1]) == [-1024, -1000]


@pytest.mark.parametrize("device", EVERYWHERE)
def test_an_update_that_is_not_associative_stays_atomic(compiler, device):
    body = "%sum = arith.addi %cur, %v : i32\n%new = arith.muli %sum, %sum : i32"
    program = Program(compiler, updating("i32", body, "{passmill.reduce}"), device)
    expected = [0, 2]
    for _ in range(1024):
        expected = [(value + 1) ** 2 % 2**32 for value in expected]
    assert list(program("f", np.ones(8, I), I([0, 2]))[1].view(np.uint32)) == expected


ADD_SQUARE = "%bb = arith.muli %b, %b : i32\n%c = arith.addi %a, %bb : i32"
LAST_ODD = "%odd = arith.trunci %b : i32 to i1\n%c = arith.select %odd, %b, %a : i32"


@pytest.mark.parametrize("device", EVERYWHERE)
@pytest.mark.parametrize("operation", [ADD_SQUARE, LAST_ODD], ids=["grouping", "order"])
def test_a_loop_whose_order_matters_runs_in_order(compiler, folder, operation, device):
    module = reduction("i32", ["addi", operation])
    program = Program(compiler, module, device)
    arguments = np.arange(700, dtype=I), numbers(I, 2)
    assert_same(program("f", *arguments), Sequential(module, folder)("f", *arguments))
    assert "runs on one thread" in program.compiled.stderr


def test_a_mapped_loop_whose_order_matters_is_an_error(compiler):
    def compiled(operation, trips):
        module = f"""gpu.module @m {{
gpu.func @f(%x: memref<i32>, %first: i32) kernel attributes {{known_block_size = array<i32: 64, 1, 1>}} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant {trips} : index
  %r = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%first) -> i32 {{
    %v = arith.index_cast %i : index to i32
    scf.reduce(%v : i32) {combiner("i32", operation)}
  }} {{passmill.mapping = #gpu.thread<x>}}
  memref.store %r, %x[] : memref<i32>
  gpu.return
}}
}}"""
        return compiler(module, "vulkan")

    assert "not associative" in compiled(ADD_SQUARE, 64).error
    assert "not commutative" in compiled(LAST_ODD, 65).error
    assert compiled(LAST_ODD, 64).launches


def test_workgroup_memory_does_not_pass_between_blocks(compiler):
    tile = "memref<900x7xi32, #gpu.address_space<workgroup>>"
    result = compiler(CHAINED.replace("memref<900x7xi32>", tile), "sm_90")
    assert "workgroup or private memory" in result.error and result.diagnostics[0]["line"] == 10


@pytest.mark.parametrize("device", EVERYWHERE)
def test_the_group_examples(compiler, device):
    x = numbers(F, 3, 96).round()
    _, at, above = Program(compiler, MLIR / "group-argmin.mlir", device)(
        "row_argmin", x, numbers(I, 3, 96), x, grid=3
    )
    assert_same(
        [at, above],
        [np.repeat(x.argmin(axis=1)[:, None], 96, axis=1), x - x.min(axis=1, keepdims=True)],
    )
    x = numbers(F, 4, 50)
    _, stats = Program(compiler, MLIR / "group-wide.mlir", device)(
        "row_moments", x, numbers(F, 4, 3), grid=4
    )
    assert_same(
        [stats], [np.stack([np.full(4, 50), x.mean(axis=1), x.var(axis=1) * 50], axis=1)], 1e-4
    )


@pytest.mark.parametrize("device", EVERYWHERE)
@pytest.mark.parametrize("threads", [1, 7, 33, 96, 256, 1000])
def test_a_group_of_any_size_reduces_several_values(compiler, device, threads):
    buffer = f"memref<{threads}xi32>"
    module = f"""gpu.module @m {{
gpu.func @f(%x: {buffer}, %n: index) kernel attributes {{known_block_size = array<i32: {threads}, 1, 1>}} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %five = arith.constant 5 : i32
  %none = arith.constant 0 : i16
  %r:2 = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%five, %none) -> (i32, i16) {{
    %v = arith.index_cast %i : index to i32
    %h = arith.trunci %v : i32 to i16
    scf.reduce(%v, %h : i32, i16) {combiner("i32", PLUS_ONE)}, {combiner("i16", "maxsi")}
  }} {{passmill.mapping = #gpu.thread<x>}}
  %t = gpu.thread_id x
  %most = arith.extsi %r#1 : i16 to i32
  %both = arith.addi %r#0, %most : i32
  memref.store %both, %x[%t] : {buffer}
  gpu.return
}}
}}"""
    program = Program(compiler, module, device)
    for n in (0, 1, threads, 2 * threads + 5):
        assert set(program("f", numbers(I, threads), n)[0]) == {
            5 + n * (n + 1) // 2 + max(n - 1, 0)
        }
