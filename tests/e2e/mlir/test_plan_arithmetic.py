"""What a launch plan computes for a kernel's arguments is what the host function would."""

import itertools
import operator

import numpy as np
import pytest

from harness.devices import ON_THE_CPU, Program

ORDERS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
# On numbers that are read as signed, or as unsigned.
SIGNED = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "divsi": lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
    "remsi": lambda a, b: abs(a) % abs(b) * (-1 if a < 0 else 1),
    "ceildivsi": lambda a, b: -(-a // b),
    "floordivsi": operator.floordiv,
    "minsi": min,
    "maxsi": max,
    "cmpi eq,": operator.eq,
    "cmpi ne,": operator.ne,
} | {f"cmpi s{name},": order for name, order in ORDERS.items()}
UNSIGNED = {
    "divui": operator.floordiv,
    "remui": operator.mod,
    "ceildivui": lambda a, b: -(-a // b),
    "minui": min,
    "maxui": max,
} | {f"cmpi u{name},": order for name, order in ORDERS.items()}
BY_CONSTANT = {"shli": operator.lshift, "shrsi": operator.rshift}
UNSIGNED_BY_CONSTANT = {"shrui": operator.rshift, "andi": operator.and_}


def signed(number, bits):
    return (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def meaning(name, a, b, bits):
    if name in SIGNED | BY_CONSTANT:
        return (SIGNED | BY_CONSTANT)[name](signed(a, bits), signed(b, bits))
    return (UNSIGNED | UNSIGNED_BY_CONSTANT)[name](a % 2**bits, b % 2**bits)


def steps(bits):
    """Each is an operation, its two operands, and how its result is widened."""
    pairs = [("a", "b"), ("product", "b"), ("a", 10), ("sum", 16)]
    listed = [(name, *pair) for name in SIGNED | UNSIGNED for pair in pairs]
    listed += [(name, "sum", 3) for name in BY_CONSTANT | UNSIGNED_BY_CONSTANT]
    listed += [(name, "a", bits - 1) for name in ("shli", "shrsi", "shrui")]
    return [(*step, how) for step, how in zip(listed, itertools.cycle("ssu"))]


def module_for(kind, bits):
    """Passes each step's result to a kernel that stores it."""
    lines = [f"%product = arith.muli %a, %b : {kind}", f"%sum = arith.addi %a, %b : {kind}"]
    for k, (name, left, right, how) in enumerate(steps(bits)):
        if isinstance(right, int):
            lines.append(f"%k{k} = arith.constant {right} : {kind}")
        narrow = "i1" if name.startswith("cmpi") else kind
        widen = {"index": "index_cast" + "ui" * (how == "u"), "i64": "bitcast"}.get(
            narrow, f"ext{how}i"
        )
        lines += [
            f"%r{k} = arith.{name} %{left}, %{f'k{k}' if isinstance(right, int) else right} : {kind}",
            f"%w{k} = arith.{widen} %r{k} : {narrow} to i64",
            f"%at{k} = arith.constant {k} : index",
            "gpu.launch_func @m::@put blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)"
            f" args(%out : memref<?xi64>, %at{k} : index, %w{k} : i64)",
        ]
    head = f"func.func @{kind}_(%a: {kind}, %b: {kind}, %out: memref<?xi64>) {{"
    return "\n".join([head, "%c1 = arith.constant 1 : index", *lines, "return", "}"])


PUT = """gpu.module @m {
  gpu.func @put(%out: memref<?xi64>, %at: index, %v: i64) kernel {
    memref.store %v, %out[%at] : memref<?xi64>
    gpu.return
  }
}"""


@pytest.mark.parametrize(
    ("device", "kinds"),
    [(ON_THE_CPU[0], {"index": 32}), (ON_THE_CPU[1], {"i8": 8, "i32": 32, "i64": 64, "index": 64})],
    ids=["vulkan", "nvidia"],
)
def test_each_operation_keeps_its_width_and_sign(compiler, device, kinds):
    functions = "\n".join(itertools.starmap(module_for, kinds.items()))
    module = f"module attributes {{gpu.container_module}} {{\n{functions}\n{PUT}\n}}"
    program = Program(compiler, module, device)
    for kind, bits in kinds.items():
        least = -(2 ** (bits - 1))
        pairs = [(-3, 10), (least, -least - 1), (-least - 1, 3), (-1, -2), (7, least), (least, 7)]
        for a, b in pairs[: 2 if device == "lavapipe" else None]:
            values = {"a": a, "b": b, "product": a * b, "sum": a + b}
            expected = []
            for name, left, right, how in steps(bits):
                result = meaning(name, values[left], values.get(right, right), bits)
                width = 1 if name.startswith("cmpi") else bits
                expected.append(
                    signed(signed(result, width) if how == "s" else result % 2**width, 64)
                )
            got = program(f"{kind}_", a, b, np.zeros(len(expected), np.int64))[2]
            assert dict(zip(steps(bits), got, strict=True)) == dict(
                zip(steps(bits), expected, strict=True)
            ), (kind, a, b)


def test_a_usual_grid_stays_short(compiler):
    module = f"""module attributes {{gpu.container_module}} {{
func.func @f(%n: index, %m: i32, %v: i64, %out: memref<?xi64>) {{
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %x = arith.ceildivui %n, %c64 : index
  %y = arith.index_cast %m : i32 to index
  gpu.launch_func @m::@put blocks in (%x, %y, %c1) threads in (%c1, %c1, %c1) args(%out : memref<?xi64>, %n : index, %v : i64)
  return
}}
{PUT}
}}"""
    assert compiler(module, "sm_90").launches[0]["grid"] == ["ceildiv(arg0,64)", "arg1", 1]
