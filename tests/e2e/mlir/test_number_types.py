"""bf16, the 8-bit floats and float atomics, on each vendor."""

import numpy as np
import pytest

from e2e.mlir.small_floats import nearest, values_of
from harness.devices import EVERYWHERE, Program, assert_same, numbers
from harness.operations import Float

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CHIPS = ["gfx90a", "gfx950", "gfx1100", "sm_75", "sm_90"]
BF16, F16 = Float("bf16"), Float("f16")
ALL_16 = np.arange(1 << 16).astype(np.uint16)
ML_MATH = "erf tanh exp exp2 expm1 log log1p log2 rsqrt sqrt sin cos floor ceil round roundeven"


def function(name, signature, body, blocks=1):
    """`body` runs for each %i, on blocks of 32 threads."""
    return f"""func.func @{name}({signature}) {{
scf.forall (%b) in ({blocks}) {{ scf.forall (%t) in (32) {{
%i = affine.apply affine_map<(b, t) -> (b * 32 + t)>(%b, %t)
{body}
}} {{mapping = [#gpu.thread<x>]}} }} {{mapping = [#gpu.block<x>]}}
return
}}
"""


def elementwise(name, inputs, result, body):
    """`body` makes %r of %x0, %x1 and so on. A few threads go through all the elements."""
    buffers = [f"%X{n}: memref<?x{kind}>" for n, kind in enumerate(inputs)]
    loads = [f"%x{n} = memref.load %X{n}[%j] : memref<?x{kind}>" for n, kind in enumerate(inputs)]
    loop = f"""%zero = arith.constant 0 : index %step = arith.constant 256 : index
%count = memref.dim %R, %zero : memref<?x{result}>
scf.for %j = %i to %count step %step {{ {" ".join(loads)}
{body}
memref.store %r, %R[%j] : memref<?x{result}> }}"""
    return function(name, ", ".join([*buffers, f"%R: memref<?x{result}>"]), loop, blocks=8)


def conversion(name, operation, source, result):
    return elementwise(name, [source], result, f"%r = arith.{operation} %x0 : {source} to {result}")


def assert_identical(got, right, signed_zeros=True):
    np.testing.assert_array_equal(got, right)
    zeros = (right == 0) & signed_zeros
    np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(right[zeros]))


@pytest.mark.parametrize("device", EVERYWHERE)
def test_every_bf16_extends_exactly_and_is_the_nearest_to_its_neighbourhood(compiler, device):
    module = conversion("extend", "extf", "bf16", "f32") + conversion(
        "cut", "truncf", "f32", "bf16"
    )
    program = Program(compiler, module, device)
    wide = program("extend", ALL_16, np.zeros(len(ALL_16), np.float32))[1]
    assert_identical(wide, BF16.decode(ALL_16))

    below = np.uint32([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF])
    singles = (ALL_16.astype(np.uint32)[:, None] << 16 | below).ravel().view(np.float32)
    narrow = program("cut", singles, np.zeros(len(singles), np.uint16))[1]
    assert_identical(BF16.decode(narrow), BF16.rounded(singles))


ARITHMETIC = {"addf": np.add, "mulf": np.multiply, "divf": np.divide}


@pytest.mark.parametrize("device", EVERYWHERE)
@pytest.mark.parametrize("kind", ["f8E4M3FN", "f8E5M2", "f8E4M3FNUZ"])
def test_every_pair_of_8_bit_floats_and_every_16_bit_float_round_once(compiler, device, kind):
    module = "".join(
        elementwise(name, [kind, kind], kind, f"%r = arith.{name} %x0, %x1 : {kind}")
        for name in ARITHMETIC
    )
    module += "".join(conversion(wide.name, "truncf", wide.name, kind) for wide in (F16, BF16))
    program, values = Program(compiler, module, device), values_of(kind).astype(float)
    a, b = (part.astype(np.uint8) for part in np.divmod(ALL_16, 256))
    for name, define in ARITHMETIC.items():
        got = values[program(name, a, b, a)[2]]
        assert_identical(got, nearest(kind, define(values[a], values[b])), "UZ" not in kind)
    for wide in (F16, BF16):
        got = values[program(wide.name, ALL_16, a)[1]]
        assert_identical(got, nearest(kind, wide.decode(ALL_16)), "UZ" not in kind)


def in_bits(kind, values):
    if kind.startswith("f8"):
        return np.uint8([list(values_of(kind)).index(value) for value in values])
    return Float(kind).encode(values).astype(f"uint{Float(kind).bits}")


def from_bits(kind, bits):
    return values_of(kind)[bits] if kind.startswith("f8") else Float(kind).decode(bits)


# By kind: the cell at first, the operands in turn, and the cell after 64 of them. Every partial
# result is exact in three bits of fraction, so the order does not show.
ATOMICS = {
    "addf": (1, [1] * 3 + [-1] * 2 + [0] * 27, 3),
    "mulf": (3, [2, -1, 0.5, 2] + [1] * 28, 12),
    "maximumf": (-8, [-3, 5, 0.5, 2], 5),
    "minimumf": (8, [3, -5, 0.5, 2], -5),
    "maxnumf": (-8, [-3, np.nan, 1.5, 1], 1.5),
    "minnumf": (8, [3, np.nan, 1.5, 2], 1.5),
    "assign": (1, [7], 7),
}


def atomics(kind):
    """Each kind has a cell, so neighbours share a word. The last cell must stay."""
    operands, cells = f"memref<{len(ATOMICS)}x64x{kind}>", f"memref<8x{kind}>"
    body = "".join(
        f"""%c{n} = arith.constant {n} : index %v{n} = memref.load %X[%c{n}, %i] : {operands}
%r{n} = memref.atomic_rmw {name} %v{n}, %Y[%c{n}] : ({kind}, {cells}) -> {kind}
memref.store %r{n}, %X[%c{n}, %i] : {operands}\n"""
        for n, name in enumerate(ATOMICS)
    )
    return function(f"on_{kind}", f"%X: {operands}, %Y: {cells}", body, blocks=2)


ATOMIC_TYPES = ["f8E4M3FN", "f16", "bf16", "f32", "f64"]


@pytest.mark.parametrize("device", EVERYWHERE)
def test_float_atomics_of_every_kind_and_width(compiler, device):
    program = Program(compiler, "".join(map(atomics, ATOMIC_TYPES)), device)
    first, operands, last = zip(*ATOMICS.values(), strict=True)
    rows = np.concatenate([np.resize(row, 64) for row in operands])
    for kind in ATOMIC_TYPES:
        x = in_bits(kind, np.nan_to_num(rows))
        x[np.isnan(rows)] = np.iinfo(x.dtype).max >> 1
        old, cells = program(f"on_{kind}", x, in_bits(kind, [*first, 6]))
        assert from_bits(kind, cells).tolist() == [*last, 6], kind
        assert sorted(from_bits(kind, old[-64:])) == [1] + [7] * 63, kind


@pytest.mark.parametrize("device", EVERYWHERE)
def test_atomics_on_small_integers_in_workgroup_memory_keep_their_neighbours(compiler, device):
    local = "memref<5xi8, #gpu.address_space<workgroup>>"
    module = f"""gpu.module @m {{ gpu.func @k(%x: memref<32xi8>) workgroup(%s: {local}) kernel
attributes {{known_block_size = array<i32: 32, 1, 1>}} {{
%t = gpu.thread_id x %cell = affine.apply affine_map<(t) -> (t mod 5)>(%t)
%start = arith.constant -3 : i8 memref.store %start, %s[%cell] : {local}
gpu.barrier
%v = memref.load %x[%t] : memref<32xi8>
%old = memref.atomic_rmw addi %v, %s[%cell] : (i8, {local}) -> i8
gpu.barrier
%sum = memref.load %s[%cell] : {local} memref.store %sum, %x[%t] : memref<32xi8>
gpu.return }} }}"""
    x = numbers(np.int8, 32, low=-128, high=128)
    sums = np.array([x[cell::5].sum() - 3 for cell in range(5)]).astype(np.int8)
    assert_same(Program(compiler, module, device)("k", x), [np.resize(sums, 32)])


def ml_math(kind):
    vector = f"vector<2x{kind}>"
    body = f"""%three = arith.constant dense<3> : vector<2xi32>
%p = math.fpowi %x0, %three : {vector}, vector<2xi32> %s0 = math.powf %p, %x0 : {vector}\n"""
    for n, name in enumerate(ML_MATH.split()):
        body += f"%s{n + 1} = math.{name} %s{n} : {vector}\n"
    body += f"%r = arith.divf %s{n + 1}, %x0 : {vector}"
    return elementwise(f"math_{kind}", [vector], vector, body)


@pytest.mark.parametrize("chip", CHIPS)
def test_chips_with_and_without_their_instructions_compile_them(compiler, chip):
    """The emulator runs LLVM IR, and so says nothing of a back end."""
    module = "".join(map(atomics, ATOMIC_TYPES)) + "".join(map(ml_math, ["f16", "bf16", "f8E5M2"]))
    assert len(compiler(module, chip).kernel_names) == len(ATOMIC_TYPES) + 3
