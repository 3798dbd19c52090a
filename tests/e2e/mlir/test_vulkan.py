"""What is particular to Vulkan: layouts, limits, what a module declares, and what is refused."""

import re

import numpy as np
import pytest

from harness.binaries import tool
from harness.devices import (
    ON_THE_CPU,
    Program,
    Sequential,
    assert_same,
    numbers,
    validate_for_vulkan,
)
from harness.modules import EXAMPLES, OPENCL_SAXPY
from harness.operations import Float

F, I = np.float32, np.int32  # noqa: E741
WORKGROUP = "#gpu.address_space<workgroup>"


def kernel(signature, body, block="8, 1, 1", buffers="", before=""):
    """Its body starts on line 4, unless something comes before it."""
    return f"""gpu.module @m {{ {before}
gpu.func @k({signature}) {buffers} kernel attributes {{known_block_size = array<i32: {block}>}} {{
%t = gpu.thread_id x
{body}
gpu.return
}}
}}"""


def in_environment(module, vce="v1.3, [Shader]", limits=""):
    vce = f"#spirv.vce<{vce}, [SPV_KHR_storage_buffer_storage_class]>"
    environment = f"#spirv.target_env<{vce}, #spirv.resource_limits<{limits}>>"
    return f"module attributes {{spirv.target_env = {environment}}} {{ {module} }}"


def in_place(element, body, **options):
    """`body` makes %r of %v."""
    buffer = f"memref<8x{element}>"
    body = f"{body}\nmemref.store %r, %x[%t] : {buffer}"
    return kernel(f"%x: {buffer}", f"%v = memref.load %x[%t] : {buffer} {body}", **options)


def assembly(compiler, module, *flags):
    return compiler(module, "vulkan", "--emit=asm", *flags).text


def test_no_instruction_is_used_where_vulkan_leaves_it_undefined(compiler):
    body = """%i = arith.fptosi %v : f32 to i32
%n = index.casts %i : i32 to index
%a = index.rems %n, %t
%b = affine.apply affine_map<(n) -> (n mod 7)>(%a)
%j = index.casts %b : index to i32
%c = arith.remsi %j, %i : i32
%w = arith.sitofp %c : i32 to f32
%d = math.powf %w, %v : f32
%e = arith.remf %d, %v : f32
%f = math.round %e : f32
%g = math.sin %f : f32
%r = arith.maximumf %g, %v : f32"""
    text = assembly(compiler, in_place("f32", body))
    assert not re.findall(r"\b(?:Op[SF]Rem|Op[SF]Mod|Pow|Round|Sin|FMax)\b", text)


def test_fast_math_flags_bring_the_devices_own_instructions(compiler):
    body = "%a = math.sin %v FLAGS : f32\n%b = arith.mulf %a, %v FLAGS : f32\n%r = arith.addf %b, %v FLAGS : f32"
    strict, fast = (
        assembly(compiler, in_place("f32", body.replace("FLAGS", flags)))
        for flags in ("", "fastmath<fast>")
    )
    assert "SignedZeroInfNanPreserve 32" in strict and "NoContraction" in strict
    assert " Sin " in fast and "Preserve" not in fast and "NoContraction" not in fast


def test_arithmetic_that_cannot_have_flags_keeps_its_special_values(compiler):
    body = "%a = arith.mulf %v, %v fastmath<fast> : f32\n%r = gpu.subgroup_reduce add %a : (f32) -> f32"
    assert "SignedZeroInfNanPreserve 32" in assembly(compiler, in_place("f32", body))


@pytest.mark.parametrize(("element", "kind"), [("f32", F), ("vector<4xf16>", np.float16)])
def test_a_square_or_a_cube_is_a_product(compiler, element, kind):
    literal = "{}" if kind == F else "dense<{}>"
    body = f"""%two = arith.constant {literal.format(2.0)} : {element}
%three = arith.constant {literal.format(3.0)} : {element}
%square = math.powf %v, %two : {element}
%cube = math.powf %v, %three : {element}
%r = arith.mulf %square, %cube : {element}"""
    program = Program(compiler, in_place(element, body), "lavapipe")
    x = np.array([-0.0, 0, -np.inf, np.inf, np.nan, -3, 0.5, 2], kind).repeat(1 if kind == F else 4)
    (got,) = program("k", x)
    assert_same([got, np.signbit(got[0])], [x**5, True])
    assert "OpExtInst " not in tool("spirv-dis", program.compiled.path)


@pytest.mark.parametrize(
    ("flags", "option", "fused", "as_written"),
    [
        ("", "on", 0, 2),
        ("", "fast", 0, 0),
        ("fastmath<contract>", "on", 1, 0),
        ("fastmath<contract>", "off", 0, 2),
        ("fastmath<fast>", "off", 0, 2),
    ],
)
def test_a_driver_may_fuse_only_what_the_module_allows(compiler, flags, option, fused, as_written):
    body = f"%a = arith.mulf %v, %v {flags} : f32\n%r = arith.addf %a, %v {flags} : f32"
    text = assembly(compiler, in_place("f32", body), f"--fp-contract={option}")
    assert (text.count(" Fma "), text.count("NoContraction")) == (fused, as_written)


def test_a_narrowing_conversion_asks_to_round_to_nearest(compiler):
    body = "%h = arith.truncf %v : f32 to f16\n%s = arith.mulf %h, %h : f16\n%r = arith.extf %s : f16 to f32"
    assert "RoundingModeRTE 16" in assembly(compiler, in_place("f32", body))


@pytest.mark.parametrize("width", [1, 4, 13, 24, 33])
def test_an_integer_of_an_odd_width_lies_in_memory_as_the_plan_says(compiler, width):
    t, local = f"i{width}", f"memref<8xi{width}, {WORKGROUP}>"
    body = f"""%v = memref.load %x[%t] : memref<8x{t}>
%s = arith.subi %v, %by : {t}
memref.store %s, %local[%t] : {local}
gpu.barrier
%u = affine.apply affine_map<(t) -> (7 - t)>(%t)
%r = memref.load %local[%u] : {local}
memref.store %r, %x[%t] : memref<8x{t}>
%w = arith.extsi %r : {t} to i64
memref.store %w, %y[%t] : memref<8xi64>"""
    signature = f"%x: memref<8x{t}>, %by: {t}, %y: memref<8xi64>"
    program = Program(
        compiler, kernel(signature, body, buffers=f"workgroup(%local: {local})"), "lavapipe"
    )
    size = program.compiled.functions[0]["parameters"][0]["bytes"]
    x = numbers(np.int64, 8, low=0, high=1 << width)
    stored, _, extended = program("k", x.astype(f"u{size}"), -1, x)
    right = (x[::-1] + 1) % (1 << width)
    assert_same([stored, extended], [right, right - (right >> width - 1 << width)])


@pytest.mark.parametrize(
    ("shape", "element", "lanes", "room"),
    [("3", "f32", 3, 4), ("8", "f32", 8, 8), ("2x2", "f32", 4, 4), ("4", "bf16", 4, 4)],
)
def test_a_buffer_of_vectors_lies_in_memory_as_the_plan_says(compiler, shape, element, lanes, room):
    vector, kind = f"vector<{shape}x{element}>", Float(element)
    program = Program(compiler, in_place(vector, f"%r = arith.addf %v, %v : {vector}"), "lavapipe")
    x = numbers(I, 8, room)
    (got,) = program("k", kind.encode(x).astype(f"uint{kind.bits}"))
    assert_same([kind.decode(got)[:, :lanes]], [2 * x[:, :lanes]])


def test_a_kernel_has_its_constant_tables_and_workgroup_variables(compiler):
    tables = {
        "f32": "[[1.5, 2.5, 3.5, 4.5], [-1.0, -2.0, -3.0, -4.0]]",
        "bf16": "0.25",
        "i4": "[[0, 1, 2, 7], [-8, -1, 3, 4]]",
        "i1": "[[true, false, false, true], [false, true, true, true]]",
    }
    shared = f"memref<8xf32, {WORKGROUP}>"
    before = f'memref.global "private" @shared : {shared} = uninitialized\n'
    body = f"""%s = memref.get_global @shared : {shared}
memref.store %v, %s[%t] : {shared}
gpu.barrier
%u = affine.apply affine_map<(t) -> (7 - t)>(%t)
%sum0 = memref.load %s[%u] : {shared}
%i, %j = affine.delinearize_index %t into (2, 4) : index, index\n"""
    for n, (element, values) in enumerate(tables.items()):
        table = f"memref<2x4x{element}>"
        before += f'memref.global "private" constant @t{n} : {table} = dense<{values}>\n'
        cast = {"f32": "bitcast", "bf16": "extf", "i4": "sitofp", "i1": "uitofp"}[element]
        body += f"""%t{n} = memref.get_global @t{n} : {table}
%e{n} = memref.load %t{n}[%i, %j] : {table}
%f{n} = arith.{cast} %e{n} : {element} to f32
%sum{n + 1} = arith.addf %sum{n}, %f{n} : f32\n"""
    module = in_place("f32", body.replace("%sum4", "%r"), before=before)
    x = np.arange(8, dtype=F) * 100
    added = [2.75, 3.75, 5.75, 12.75, -8.75, -1.75, 1.25, 1.25]
    assert_same(Program(compiler, module, "lavapipe")("k", x), [x[::-1] + added])


def test_tables_in_resources_and_of_indices(compiler):
    before = """memref.global constant @order : memref<8xindex> = dense<[1, 0, 0, 1, 1, 1, 0, 0]>
memref.global constant @weights : memref<2xf32> = dense_resource<weights>"""
    body = """%order = memref.get_global @order : memref<8xindex>
%weights = memref.get_global @weights : memref<2xf32>
%i = memref.load %order[%t] : memref<8xindex>
%r = memref.load %weights[%i] : memref<2xf32>"""
    blob = np.array([4], I).tobytes() + np.array([1.5, -2], F).tobytes()
    resources = f'{{-# dialect_resources: {{ builtin: {{ weights: "0x{blob.hex()}" }} }} #-}}'
    program = Program(compiler, in_place("f32", body, before=before) + resources, "lavapipe")
    assert_same(program("k", numbers(F, 8)), [[-2, 1.5, 1.5, -2, -2, -2, 1.5, 1.5]])


@pytest.mark.parametrize(("element", "lanes"), [("index", 1), ("vector<2xindex>", 2)])
def test_workgroup_memory_holds_indices(compiler, element, lanes):
    local = f"memref<8x{element}, {WORKGROUP}>"
    body = f"""memref.store %v, %s[%t] : {local}
gpu.barrier
%u = affine.apply affine_map<(t) -> (7 - t)>(%t)
%r = memref.load %s[%u] : {local}"""
    module = in_place(element, body, buffers=f"workgroup(%s: {local})")
    x = numbers(I, 8, lanes)
    assert_same(Program(compiler, module, "lavapipe")("k", x), [x[::-1]])


def test_a_reshape_by_a_private_buffer_of_indices(compiler):
    body = """%shape = memref.alloca() : memref<2xindex>
%columns = arith.addi %t, %c1 : index
memref.store %c3, %shape[%c0] : memref<2xindex>
memref.store %columns, %shape[%c1] : memref<2xindex>
%a = memref.reshape %x(%shape) : (memref<8x8xi32>, memref<2xindex>) -> memref<?x?xi32>
%r = memref.load %a[%c2, %t] : memref<?x?xi32>
memref.store %r, %y[%t] : memref<8xi32>"""
    module = kernel("%x: memref<8x8xi32>, %y: memref<8xi32>", CONSTANTS + body)
    x = numbers(I, 8, 8)
    assert_same(Program(compiler, module, "lavapipe")("k", x, x[0]), [x, x.flat[2:24:3]])


def mapped(signature, body, before=""):
    loop = f"scf.forall (%t) in (8) {{\n{body}\n}} {{mapping = [#gpu.thread<x>]}}"
    return f"{before}\nfunc.func @f({signature}) {{\n{loop}\nreturn\n}}"


ROWS, ROW = "memref<8x8xi32>", "memref<8xi32, strided<[1], offset: ?>>"
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(4))
FEATURES = {
    "strided copies and transposes": f"""
%turned = memref.transpose %x (i, j) -> (j, i) : {ROWS} to memref<8x8xi32, strided<[1, 8]>>
%from = memref.subview %turned[%t, 1] [1, 4] [1, 2] : memref<8x8xi32, strided<[1, 8]>> to memref<4xi32, strided<[16], offset: ?>>
%to = memref.subview %y[%t, 2] [1, 4] [1, 1] : {ROWS} to memref<4xi32, strided<[1], offset: ?>>
memref.copy %from, %to : memref<4xi32, strided<[16], offset: ?>> to memref<4xi32, strided<[1], offset: ?>>""",
    "chosen and carried buffers": f"""
%a = memref.subview %x[%t, 0] [1, 8] [1, 1] : {ROWS} to {ROW}
%b = memref.subview %y[%t, 0] [1, 8] [1, 1] : {ROWS} to {ROW}
%own = memref.alloca() : memref<8xi32>
%c = memref.cast %own : memref<8xi32> to {ROW}
memref.copy %a, %c : {ROW} to {ROW}
%low = arith.cmpi ult, %t, %c3 : index
%first = arith.select %low, %b, %c : {ROW}
%last:2 = scf.for %i = %c0 to %t step %c1 iter_args(%from = %first, %to = %a) -> ({ROW}, {ROW}) {{
  %v = memref.load %from[%i] : {ROW}
  %w = arith.muli %v, %v : i32
  memref.store %w, %to[%t] : {ROW}
  scf.yield %to, %from : {ROW}, {ROW}
}}
%v = memref.load %last#0[%t] : {ROW}
memref.store %v, %b[%c0] : {ROW}""",
    "branches and switches": f"""
%v = memref.load %x[%t, %c0] : {ROWS}
%w = scf.index_switch %t -> i32
case 2 {{
  %n = arith.muli %v, %v : i32
  scf.yield %n : i32
}}
case 5 {{
  %n = memref.load %x[%t, %c1] : {ROWS}
  scf.yield %n : i32
}}
default {{
  scf.yield %v : i32
}}
%r = func.call @reduced(%w) : (i32) -> i32
memref.store %r, %y[%t, %c0] : {ROWS}""",
    "a chosen dimension, and vectors of none": f"""
%a = memref.subview %x[0, 0] [%t, 5] [1, 1] : {ROWS} to memref<?x5xi32, strided<[8, 1]>>
%d = arith.andi %t, %c1 : index
%size = memref.dim %a, %d : memref<?x5xi32, strided<[8, 1]>>
%n = arith.index_cast %size : index to i32
%v = vector.load %x[%t, %c0] : {ROWS}, vector<i32>
%w = vector.broadcast %n : i32 to vector<i32>
%r = arith.muli %v, %w : vector<i32>
vector.store %r, %y[%t, %c0] : {ROWS}, vector<i32>""",
    "a counter of an odd width": f"""
%v = memref.load %x[%t, %c0] : {ROWS}
%from = arith.trunci %v : i32 to i5
%to = arith.constant 3 : i5
%step = arith.constant 1 : i5
%r = scf.for %i = %from to %to step %step iter_args(%sum = %v) -> i32 : i5 {{
  %w = arith.extsi %i : i5 to i32
  %next = arith.addi %sum, %w : i32
  scf.yield %next : i32
}}
memref.store %r, %y[%t, %c0] : {ROWS}""",
    "a switch on more bits than an index has": f"""
%n = arith.index_cast %t : index to i64
%by = arith.constant 31 : i64
%flag = arith.shli %n, %by : i64
%r = scf.execute_region -> i32 {{
  cf.switch %flag : i64, [default: ^read(%c0 : index), 0: ^read(%c1 : index), 4294967296: ^read(%c2 : index)]
^read(%column: index):
  %v = memref.load %x[%t, %column] : {ROWS}
  scf.yield %v : i32
}}
memref.store %r, %y[%t, %c0] : {ROWS}""",
}
REDUCED = """func.func private @reduced(%n: i32) -> i32 {
  %c0 = arith.constant 0 : i32
  %c7 = arith.constant 7 : i32
  %negative = arith.cmpi slt, %n, %c0 : i32
  cf.cond_br %negative, ^early, ^loop(%n : i32)
^early:
  return %c7 : i32
^loop(%now: i32):
  %next = arith.subi %now, %c7 : i32
  %more = arith.cmpi sgt, %next, %c7 : i32
  cf.cond_br %more, ^loop(%next : i32), ^done
^done:
  return %next : i32
}"""


@pytest.mark.parametrize("name", FEATURES)
def test_what_spirv_lacks_computes_its_sequential_meaning(compiler, folder, name):
    module = mapped(f"%x: {ROWS}, %y: {ROWS}", CONSTANTS + FEATURES[name], REDUCED)
    arguments = numbers(I, 8, 8), numbers(I, 8, 8, seed=1)
    assert_same(
        Program(compiler, module, "lavapipe")("f", *arguments),
        Sequential(module, folder)("f", *arguments),
    )


def unsigned(function):
    return lambda x: function(x.view(f"u{x.itemsize}")).astype(x.dtype)


INTEGER_KINDS = {
    "addi": np.sum, "muli": np.prod, "maxs": np.max, "mins": np.min, "maxu": unsigned(np.max),
    "minu": unsigned(np.min), "andi": np.bitwise_and.reduce, "ori": np.bitwise_or.reduce,
    "xori": np.bitwise_xor.reduce,
}  # fmt: skip
FLOAT_KINDS = {
    "addf": np.sum, "mulf": np.prod, "maximumf": np.max, "minimumf": np.min,
    "maxnumf": np.fmax.reduce, "minnumf": np.fmin.reduce,
}  # fmt: skip


@pytest.mark.parametrize("element", ["i32", "i64", "f32", "f64"])
def test_atomics_of_every_kind(compiler, element):
    kinds, subtract = (FLOAT_KINDS, "subf") if element[0] == "f" else (INTEGER_KINDS, "subi")
    cells = f"memref<{len(kinds) + 2}x{element}>"
    body = f"%v = memref.load %x[%t] : memref<16x{element}>\n"
    for n, kind in enumerate([*kinds, "assign"]):
        body += f"%c{n} = arith.constant {n} : index\n"
        body += (
            f"%r{n} = memref.atomic_rmw {kind} %v, %y[%c{n}] : ({element}, {cells}) -> {element}\n"
        )
    body += f"""memref.store %r{n}, %x[%t] : memref<16x{element}>
%last = arith.constant {n + 1} : index
%old = memref.generic_atomic_rmw %y[%last] : {cells} {{
^bb0(%now: {element}):
  %less = arith.{subtract} %now, %v : {element}
  memref.atomic_yield %less : {element}
}}"""
    module = kernel(f"%x: memref<16x{element}>, %y: {cells}", body, "16, 1, 1")
    x = np.resize([3, -1, 5, 1, -3], 16).astype(f"{element[0]}{int(element[1:]) // 8}")
    replaced, y = Program(compiler, module, "lavapipe")("k", x, np.full(n + 2, 7, x.dtype))
    everything = np.append(x, x.dtype.type(7))
    assert list(y[:n]) == [function(everything) for function in kinds.values()]
    assert sorted([*replaced, y[n]]) == sorted(everything) and y[-1] == 7 - x.sum()


@pytest.mark.parametrize("element", ["i1", "i4", "i64", "f16", "bf16", "f64", "vector<8xi8>"])
def test_a_shuffle_of_any_type_moves_words(compiler, element):
    body = f"""%one = arith.constant 1 : i32
%width = arith.constant 8 : i32
%r, %valid = gpu.shuffle xor %v, %one, %width : {element}"""
    program = Program(compiler, in_place(element, body), "lavapipe")
    size = program.compiled.functions[0]["parameters"][0]["bytes"]
    x = numbers(np.uint8, 8, size, low=0, high={"i1": 2, "i4": 16}.get(element, 100))
    assert_same(program("k", x), [x[np.arange(8) ^ 1]])
    text = tool("spirv-dis", program.compiled.path)
    assert set(re.findall(r"OpGroupNonUniformShuffle (\S+)", text)) == {"%uint"}


@pytest.mark.parametrize("element", ["i8", "f16", "f32"])
def test_a_subgroup_reduction_has_mlirs_special_values(compiler, element):
    if element == "i8":
        names = ["add", "mul", "maxsi", "minsi", "maxui", "minui", "and", "or", "xor"]
        kinds, x = dict(zip(names, INTEGER_KINDS.values(), strict=True)), numbers(np.int8, 4, 8)
    else:
        kinds = dict(list(FLOAT_KINDS.items())[2:])
        rows = [[1, np.nan, 3, 2], [np.nan] * 4, [-0.0, 0.0, -0.0, 0.0], [-1, -np.inf, 5, 2]]
        x = np.tile(rows, 2).astype(f"float{element[1:]}")
    results = f"memref<{len(kinds)}x4x{element}>"
    body = f"%b = gpu.block_id x\n%v = memref.load %x[%b, %t] : memref<4x8x{element}>\n"
    for n, kind in enumerate(kinds):
        body += f"%r{n} = gpu.subgroup_reduce {kind} %v : ({element}) -> {element}\n"
        body += (
            f"%c{n} = arith.constant {n} : index\nmemref.store %r{n}, %y[%c{n}, %b] : {results}\n"
        )
    program = Program(
        compiler, kernel(f"%x: memref<4x8x{element}>, %y: {results}", body), "lavapipe"
    )
    _, got = program("k", x, np.zeros((len(kinds), 4), x.dtype), grid=4)
    right = np.array([[function(row) for row in x] for function in kinds.values()])
    np.testing.assert_array_equal(got, right.astype(x.dtype))
    assert element == "i8" or list(np.signbit(got[:2, 2])) == [False, True]


@pytest.mark.parametrize(
    ("body", "sources"),
    [
        ("%r, %valid = gpu.rotate %v, 3, 8 : f16", [3, 4, 5, 6, 7, 0, 1, 2]),
        (
            "%c = arith.constant 5 : i32 %r = gpu.subgroup_broadcast %v, specific_lane %c : f16",
            [5] * 8,
        ),
        ("%r = gpu.subgroup_broadcast %v, first_active_lane : f16", [0] * 8),
    ],
)
def test_rotations_and_broadcasts(compiler, body, sources):
    x = numbers(np.float16, 8)
    assert_same(Program(compiler, in_place("f16", body), "lavapipe")("k", x), [x[sources]])


def test_arithmetic_on_small_floats(compiler):
    body = """%s = arith.truncf %v : f32 to f8E4M3FN
%p = arith.mulf %s, %s : f8E4M3FN
%n = math.isnormal %s : f8E4M3FN
%q = arith.select %n, %p, %s : f8E4M3FN
%i = arith.fptosi %v : f32 to i32
%tiny = arith.sitofp %i : i32 to f4E2M1FN
%one = arith.extf %tiny : f4E2M1FN to f32
%e = arith.extf %q : f8E4M3FN to f32
%r = arith.addf %e, %one : f32"""
    x = np.array([1.5, -3, 5, 30, 2**-7, 0.5, 0, -1], F)
    # 25 rounds to 24, 900 is out of range, 2^-7 is subnormal, and an f4E2M1FN has no 5.
    right = [2.25 + 1, 9 - 3, 24 + 4, np.nan, 2**-7, 0.25, 0, 1 - 1]
    assert_same(Program(compiler, in_place("f32", body), "lavapipe")("k", x), [right])


@pytest.mark.parametrize("device", ON_THE_CPU)
def test_a_subnormal_small_float_is_not_normal(compiler, device):
    body = """%f = arith.bitcast %v : i8 to f8E5M2
%n = math.isnormal %f : f8E5M2
%r = arith.extui %n : i1 to i8"""
    x = np.array([0, 1, 3, 4, 0x7B, 0x7C, 0x83, 0x84], np.uint8)
    assert_same(Program(compiler, in_place("i8", body), device)("k", x), [[0, 0, 0, 1, 1, 0, 0, 1]])


def test_buffers_are_coherent_where_a_barrier_orders_them(compiler):
    store = "memref.store %v, %x[%t] : memref<8xf32>\n"
    exchange = (
        "gpu.barrier\n%c0 = arith.constant 0 : index\n%r = memref.load %x[%c0] : memref<8xf32>"
    )
    assert "Coherent" in assembly(compiler, in_place("f32", store + exchange))
    assert "Coherent" not in assembly(compiler, in_place("f32", exchange))


def test_push_constants_that_do_not_fit_lose_what_the_kernel_never_reads(compiler):
    def summing(count):
        buffer = "memref<?x?x?x?xf32, strided<[?, ?, ?, ?], offset: ?>>"
        body = "%s0 = arith.constant 0.5 : f32\n"
        for n in range(count):
            body += f"%v{n} = memref.load %x{n}[%t, %t, %t, %t] : {buffer}\n"
            body += f"%s{n + 1} = arith.addf %s{n}, %v{n} : f32\n"
        body += f"memref.store %s{count}, %x0[%t, %t, %t, %t] : {buffer}"
        return kernel(", ".join(f"%x{n}: {buffer}" for n in range(count)), body, "2, 1, 1")

    def end_of_constants(result):
        (launch,) = result.launches
        return max(a["offset"] + a["size"] for a in launch["arguments"] if "binding" not in a)

    assert end_of_constants(compiler(summing(3), "vulkan")) == 3 * 9 * 4
    program = Program(compiler, summing(4), "lavapipe")
    assert end_of_constants(program.compiled) == 4 * 5 * 4
    x = [numbers(F, 2, 3, 2 + n, 4, seed=n) for n in range(4)]
    assert program("k", *x)[0][1, 1, 1, 1] == pytest.approx(0.5 + sum(a[1, 1, 1, 1] for a in x))
    assert re.search("140 bytes of push constants.* 128", compiler(summing(7), "vulkan").error)


def test_push_constants_that_still_do_not_fit_lose_their_padding(compiler):
    signature = "%x: memref<8xi64>" + "".join(f", %a{n}: i8, %b{n}: i64" for n in range(10))
    body = "%s0 = arith.constant 0 : i64\n"
    for n in range(10):
        body += f"%w{n} = arith.extsi %a{n} : i8 to i64\n%p{n} = arith.muli %w{n}, %b{n} : i64\n"
        body += f"%s{n + 1} = arith.addi %s{n}, %p{n} : i64\n"
    module = kernel(signature, body + "memref.store %s10, %x[%t] : memref<8xi64>")
    got = Program(compiler, module, "lavapipe")("k", numbers(np.int64, 8), *range(20))[0]
    assert set(got) == {sum(n * (n + 1) for n in range(0, 20, 2))}


def sharing(floats, block):
    local = f"memref<{floats}xf32, {WORKGROUP}>"
    body = f"memref.store %v, %s[%t] : {local}\ngpu.barrier\n%i = gpu.block_id x\n%r = memref.load %s[%i] : {local}"
    return in_place("f32", body, block=block, buffers=f"workgroup(%s: {local})")


LARGE = """max_compute_shared_memory_size = 262144, max_compute_workgroup_invocations = 2048,
max_compute_workgroup_size = [2048, 64, 64]""".replace("\n", " ")


@pytest.mark.parametrize(
    ("floats", "block", "limits", "error"),
    [
        (16384, "1024, 1, 1", None, None),
        (8, "64, 32, 1", None, "2048 threads .* 1024 .maxComputeWorkGroupInvocations"),
        (8, "1, 1, 128", None, "128 threads along z.* 64 .maxComputeWorkGroupSize"),
        (65536, "8, 1, 1", None, "262144 bytes .* 65536 .maxComputeSharedMemorySize"),
        (65536, "2048, 1, 1", LARGE, None),
        (8, "1, 128, 1", LARGE, "along y, and the limit in spirv.target_env is 64"),
        (512, "8, 1, 1", "max_compute_shared_memory_size = 1024", "target_env is 1024"),
        (8, "256, 1, 1", "", None),
    ],
)
def test_a_kernel_over_a_limit_is_refused_with_that_limit(compiler, floats, block, limits, error):
    module = sharing(floats, block)
    result = compiler(module if limits is None else in_environment(module, limits=limits), "vulkan")
    if error:
        assert re.search(error, result.error) and result.diagnostics[0]["line"] == 2
        return
    (entry,) = result.kernels
    assert (entry["shared_bytes"], entry["max_block_threads"]) == (4 * floats, entry["block"][0])
    assert ("warning" in result.stderr) == (limits == "")


@pytest.mark.parametrize("version", ["1.0", "1.3", "1.4", "1.5", "1.6"])
def test_a_target_environment_of_any_version(compiler, version):
    module = in_environment(sharing(8, "8, 1, 1"), f"v{version}, [Shader]")
    x = numbers(F, 8)
    assert_same(Program(compiler, module, "lavapipe")("k", x), [np.full(8, x[0])])
    validate_for_vulkan(compiler(module, "vulkan1.1").path, "1.1")


def test_unusual_but_valid_kernels_pass_the_newest_validator(compiler):
    uniform = in_place("f32", "%r = gpu.subgroup_reduce add %v uniform : (f32) -> f32")
    for module in [
        in_environment(uniform, "v1.5, [Shader, GroupNonUniformArithmetic, Groups]"),
        in_environment(in_place("f64", "%r = math.rsqrt %v : f64"), "v1.3, [Shader, Float64]"),
        in_place("vector<4xindex>", "%r = arith.remsi %v, %v : vector<4xindex>"),
        in_place("index", "%c = arith.constant 0x9E3779B9 : index %r = arith.muli %v, %c : index"),
        in_place("index", "%c = index.constant 0x1E3779B97F4A7C15 %r = index.mul %v, %c"),
        in_place("f32", TABLE.replace("20000", "0"), before=EMPTY_TABLE),
        kernel("%x: memref<0xf32>, %y: memref<8xf32, 1>, %z: bf16", ""),
    ]:
        validate_for_vulkan(compiler(module, "vulkan").path)


def test_each_example_passes_the_newest_validator(compiler):
    for example in sorted(EXAMPLES.glob("mlir/*.mlir")):
        if not example.name.startswith(("extern", "spirv-vectors")):
            validate_for_vulkan(compiler(example, "vulkan1.1").path, "1.1")


def test_the_reply_states_what_the_binary_declares(compiler, inputs):
    halves = in_place("f16", "%r = gpu.subgroup_reduce add %v : (f16) -> f16")
    for module, target, versions in [
        (halves, "vulkan", ("1.3", "1.1")),
        (EXAMPLES / "mlir/bind-saxpy.mlir", "vulkan", ("1.0", "1.0")),
        (inputs / "hlsl_saxpy.vulkan.bc", "vulkan", ("1.6", "1.3")),
        (inputs / "hlsl_saxpy.vulkan.bc", "vulkan1.2", ("1.5", "1.2")),
        (OPENCL_SAXPY, "opencl", ("1.2", "")),
    ]:
        result = compiler(module, target)
        needs, text = result.requirements, tool("spirv-dis", result.path)
        assert (needs["spirv_version"], needs.get("min_vulkan", "")) == versions
        assert needs["capabilities"] == re.findall(r"OpCapability (\w+)", text) != []
        assert needs.get("extensions", []) == re.findall(r'OpExtension "(\w+)"', text)
        assert compiler(module, target, "--emit=asm").requirements == needs


def test_each_kernel_has_the_workgroup_memory_that_it_reaches(compiler):
    module = """@tile = internal addrspace(3) global [10 x { i8, <3 x float> }] undef
@count = internal addrspace(3) global i32 undef
define internal spir_func void @fill(i64 %n) noinline {
  %p = getelementptr [10 x { i8, <3 x float> }], ptr addrspace(3) @tile, i64 0, i64 %n, i32 0
  store volatile i8 1, ptr addrspace(3) %p
  ret void
}
define spir_kernel void @tiled(i64 %n) !reqd_work_group_size !0 {
  call spir_func void @fill(i64 %n)
  ret void
}
define spir_kernel void @counted(i32 %n) {
  store volatile i32 %n, ptr addrspace(3) @count
  ret void
}
!0 = !{i32 8, i32 4, i32 2}"""
    facts = [
        (k["shared_bytes"], k.get("max_block_threads")) for k in compiler(module, "opencl").kernels
    ]
    assert facts == [(320, 64), (4, None)]


TABLE = "%g = memref.get_global @g : memref<20000xf32> %r = memref.load %g[%t] : memref<20000xf32>"
EMPTY_TABLE = "memref.global constant @g : memref<0xf32> = dense<>"
RECURSIVE = """func.func @again(%a: f32) -> f32 { %b = func.call @again(%a) : (f32) -> f32 return %b : f32 }"""
# By what the error says: the module, and the line.
REFUSED = {
    "cf.assert": (in_place("i1", 'cf.assert %v, "false" %r = arith.constant true'), 4),
    "func.call.*recursive": (in_place("f32", "%r = func.call @again(%v) : (f32) -> f32", before=RECURSIVE), 1),
    "memref.atomic_rmw.*f16.*multiple of 4": (kernel("%x: memref<9xf16>, %v: f16", "%r = memref.atomic_rmw addf %v, %x[%t] : (f16, memref<9xf16>) -> f16"), 4),
    "memref.get_global.*argument": (in_place("f32", TABLE, before="memref.global @g : memref<20000xf32> = dense<1.0>"), 4),
    "memref.get_global.*16384": (in_place("f32", TABLE, before="memref.global constant @g : memref<20000xf32> = dense<1.0>"), 4),
    "arith.extf.*f128": (in_place("f32", "%f = arith.extf %v : f32 to f128 %w = arith.mulf %f, %f : f128 %r = arith.truncf %w : f128 to f32"), 4),
    "math.exp.*i64": (in_environment(in_place("f64", "%r = math.exp %v : f64"), "v1.3, [Shader, Float64]"), 4),
    "vector.load.*vector<.4.xf32>": (in_place("f32", "%s = vector.load %x[%t] : memref<8xf32>, vector<[4]xf32> %r = vector.reduction <add>, %s : vector<[4]xf32> into f32"), 4),
    "arith.minsi.*32 bits": (in_place("index", "%c = arith.constant 4294967295 : index %r = arith.minsi %v, %c : index"), 4),
    "index.cmp.*32 bits": (in_place("i1", "%c = index.constant 4294967295\n%r = index.cmp slt(%t, %c)"), 5),
    "index.minu.*32 bits": (in_place("index", "%c = index.constant 4294967298\n%r = index.minu %v, %c"), 5),
    "arith.maxsi.*32 bits": (in_place("vector<2xindex>", "%c = arith.constant dense<[1, 4294967295]> : vector<2xindex>\n%r = arith.maxsi %v, %c : vector<2xindex>"), 5),
    "memref.get_global.*32 bits": (in_place("index", TABLE.replace("20000xf32", "8xindex"), before="memref.global constant @g : memref<8xindex> = dense<5000000000>"), 4),
    "vector.print": (in_place("f32", "%w = vector.broadcast %v : f32 to vector<8xf32>\nvector.print %w : vector<8xf32> %r = arith.negf %v : f32"), 5),
    "Uniform.*cannot pass": (kernel("%x: memref<8xf32, #spirv.storage_class<Uniform>>", ""), 2),
    "vector<8xf32>.*cannot pass": (kernel("%x: vector<8xf32>", ""), 2),
    "Workgroup.*cannot pass": (kernel(f"%x: memref<8xf32, {WORKGROUP}>", ""), 2),
}  # fmt: skip


@pytest.mark.parametrize("error", REFUSED)
def test_what_vulkan_cannot_do_is_refused_by_name_and_line(compiler, error):
    module, line = REFUSED[error]
    result = compiler(module, "vulkan")
    assert re.search(error, result.error) and result.diagnostics[0]["line"] == line


def test_an_error_about_a_hoisted_allocation_has_its_line(compiler):
    buffer = f"memref<4xf80, {WORKGROUP}>"
    module = f"""func.func @f(%i: index) {{
%w = memref.alloc() : {buffer}
scf.forall (%t) in (4) {{
  %v = memref.load %w[%t] : {buffer}
  memref.store %v, %w[%i] : {buffer}
}} {{mapping = [#gpu.thread<x>]}}
return
}}"""
    result = compiler(module, "vulkan")
    assert "memref.alloc" in result.error and result.diagnostics[0]["line"] == 2


def test_a_kernel_may_have_any_name_beside_another(compiler):
    names = ["k", "k.arg0", "k.constants", "k."]
    kernels = "\n".join(
        f"""gpu.func @"{name}"(%x: memref<f32>, %v: f32) kernel
attributes {{known_block_size = array<i32: 1, 1, 1>}} {{
memref.store %v, %x[] : memref<f32> gpu.return }}"""
        for name in names
    )
    assert compiler(f"gpu.module @m {{ {kernels} }}", "vulkan").kernel_names == names
