"""The calls that the kit makes, and their right answers. No compiler has a part in those."""

import math
import random
import statistics
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from harness.places import ROOT

SOURCES = Path(__file__).parent / "sources"
EXAMPLES = ROOT / "examples"
Numbers = Sequence[float]


@dataclass(frozen=True)
class Buffer:
    """Of 32-bit elements: floats if `before` holds floats, and else integers, which wrap."""

    name: str
    before: Numbers
    # None if the call leaves it as it is.
    after: Numbers | None = None
    # A float may be off by this, times 1 plus its magnitude.
    tolerance: float = 0
    # The call may leave anything in it.
    unspecified: bool = False
    # Its size is an argument of the call.
    dynamic: bool = False
    # It holds that many copies of the numbers.
    repeat: int = 1
    # How many numbers make one step of its dynamic size.
    row: int = 1


@dataclass(frozen=True)
class Case:
    module: Path
    function: str
    arguments: Sequence[Buffer | float]
    # For a kernel that has no launch in its module.
    grid: int = 1
    block: int = 1
    shared_bytes: int = 0


@dataclass(frozen=True)
class Reduction:
    name: str
    # For the words in capitals of reduce.mlir.
    words: dict[str, str]
    tile: Numbers
    answer: Callable[[Numbers, int], float]

    def buffers(self, count: int) -> list[Buffer]:
        copies = count // len(self.tile)
        x = Buffer("x", self.tile, dynamic=True, repeat=copies)
        return [x, Buffer("result", [self.tile[0] * 0 - 1], [self.answer(self.tile, copies)])]


def _integers(count: int, low: int = -50, high: int = 50) -> list[int]:
    return random.Random(f"{count} {low} {high}").choices(range(low, high), k=count)


def _floats(count: int, low: int = -50, high: int = 50) -> list[float]:
    """Multiples of 1/16, so that a few sums and products of them are exact, fused or not."""
    return [n / 16 for n in _integers(count, 16 * low, 16 * high)]


def _rows(numbers: Numbers, width: int) -> list[Numbers]:
    return [numbers[at : at + width] for at in range(0, len(numbers), width)]


def _output(name: str, after: Numbers, tolerance: float = 0) -> Buffer:
    return Buffer(name, [type(after[0])(-77)] * len(after), after, tolerance)


def _example(name: str, function: str, *arguments: Buffer | float, grid: int = 1) -> Case:
    return Case(EXAMPLES / f"mlir/{name}.mlir", function, arguments, grid)


def _saxpy() -> list[Buffer]:
    x, y = _floats(1000), _floats(1000, -9, 9)
    return [Buffer("x", x), Buffer("y", y, [2.5 * a + b for a, b in zip(x, y, strict=True)])]


def _mapped_loops() -> Iterator[Case]:
    yield _example("bind-saxpy", "saxpy", 2.5, *_saxpy())

    src = _integers(4 * 64)
    dst = [2 * row[63 - t] if t < 40 else -77 for row in _rows(src, 64) for t in range(64)]
    yield _example("bind-barrier", "reverse_rows", Buffer("src", src), _output("dst", dst))

    x = _floats(300)
    squares = Buffer("dst", [0.0] * 300, [v * v + 1 for v in x], dynamic=True)
    yield _example("bind-dynamic", "square_plus_one", Buffer("src", x, dynamic=True), squares)

    def updated(name: str, width: int, change: Callable[[int, int], int]) -> Buffer:
        before = _integers(6 * width)
        return Buffer(name, before, [v + change(*divmod(i, width)) for i, v in enumerate(before)])

    yield _example(
        "bind-uneven",
        "uneven",
        updated("p", 64, lambda b, t: t),
        updated("visits", 1, lambda b, t: 1),
        updated("q", 100, lambda b, j: b + j if j in range(4, 99, 2) else 0),
        updated("r", 16, lambda b, t: 100 if b % 2 else -(t == 0)),
    )

    src = _integers(8 * 32, -9, 9)
    taken = [row[(t + 1) % 32] for row in _rows(src, 32) for t in range(32)]
    sums = [v + v**2 + v**3 + v**4 for v in taken]
    yield _example("shrink-shared", "power_sum", Buffer("src", src), _output("dst", sums))


def _launches() -> Iterator[Case]:
    x, bias = _floats(512), _floats(512, -9, 9)
    out = _output("out", [max(3 * a + b, 0.0) for a, b in zip(x, bias, strict=True)])
    internal = [Buffer(name, x, unspecified=True) for name in ("scaled", "shifted")]
    yield _example(
        "fuse-chain", "scale_shift_clamp", Buffer("x", x), Buffer("bias", bias), out, *internal
    )

    n = _integers(256)
    out = _output("out", [n[(i + 1) % 256] ** 2 - n[i] ** 2 for i in range(256)])
    squares = Buffer("squares", n, unspecified=True)
    yield _example("fuse-refused", "square_steps", Buffer("x", n), out, squares)

    x = _floats(1024 * 256, -4, 4)
    y = _output("y", [v * math.tanh(v) for v in x], 1e-4)
    yield _example("outlined-gelu", "gelu", Buffer("x", x), y)


def _group_reductions() -> Iterator[Case]:
    x = _floats(3 * 96, -2, 2)
    at = _output("at", [row.index(min(row)) for row in _rows(x, 96) for _ in row])
    above = _output("above", [v - min(row) for row in _rows(x, 96) for v in row])
    yield _example("group-argmin", "row_argmin", Buffer("x", x), at, above, grid=3)

    x = _floats(4 * 50)
    moments = [(50.0, statistics.mean(r), 50 * statistics.pvariance(r)) for r in _rows(x, 50)]
    stats = _output("stats", [v for row in moments for v in row], 1e-4)
    yield _example("group-wide", "row_moments", Buffer("x", x), stats, grid=4)

    x = _floats(4 * 200, -2, 2)
    best = _output("best", [row.index(max(row)) for row in _rows(x, 200)])
    yield _example("spirv-argmax", "row_argmax", Buffer("rows", x), best, grid=4)


def _reductions() -> Iterator[Case]:
    x = _integers(1000)
    yield _example("reduce-sum", "sum_from_five", Buffer("x", x), _output("total", [5 + sum(x)]))

    x = _integers(777, -900, -3)
    yield _example("reduce-two", "sum_and_max", Buffer("x", x), _output("stats", [sum(x), max(x)]))

    x = [42 * n for n in _integers(5000, 0, 1000)]
    divisor = Buffer("result", [210], [math.gcd(210, *x)])
    yield _example("reduce-identity", "common_divisor", Buffer("x", x, dynamic=True), divisor)

    keys, w, first = _integers(5000, 0, 1000), _floats(5000), _floats(16)
    weights = list(first)
    for key, weight in zip(keys, w, strict=True):
        weights[key % 16] += weight
    inputs = Buffer("keys", keys, dynamic=True), Buffer("w", w, dynamic=True)
    yield _example("reduce-histogram", "weigh", *inputs, Buffer("weights", first, weights))


def portable_examples() -> list[Case]:
    return [*_mapped_loops(), *_launches(), *_group_reductions(), *_reductions()]


def linking_examples() -> list[Case]:
    """They need examples/ext_library.cu."""
    n = _integers(64)
    quotients = _output("quot", [int(v / 7) for v in n])
    remainders = _output("rem", [v - 7 * int(v / 7) for v in n])
    x = _floats(64, -3, 3)
    tables = [_output(f.__name__, list(map(f, x)), 1e-6) for f in (math.sin, math.cos, math.exp)]
    return [
        _example("extern-results", "split_weeks", Buffer("x", n), quotients, remainders),
        _example("extern-sincos", "trig_table", Buffer("x", x), *tables, Buffer("sink", x)),
    ]


def llvm_example() -> Case:
    return Case(EXAMPLES / "saxpy.nvptx.ll", "saxpy", [1000, 2.5, *_saxpy()], grid=4, block=256)


def sharing(bias: int = 1000, weights: Sequence[int] = (1, 10, 100, 1000)) -> list[Case]:
    """The kernels of sharing.cu, with its variables at these values."""

    def scramble(value: int) -> int:
        for step in range(4):
            value = ((value ^ value >> 15) * 0x2C1B3C6D + step) % 2**32
        return value

    def in_block(i: int, thread: int) -> int:
        return i - i % 128 + thread % 128

    x = _integers(256, 0, 2**32)
    s = list(map(scramble, x))
    answers: dict[str, Callable[[int], float]] = {
        "rotate_once": lambda i: s[in_block(i, i + 1)],
        "rotate_beside_own_tile": lambda i: x[in_block(i, i + 37)] + s[in_block(i, 127 - i)],
        "table_by_value": lambda i: s[i] * (2, 3, 5, 7, 11, 13, 17, 19)[x[i] % 8],
        "table_by_constant": lambda i: s[i] * 7,
        "add_variables": lambda i: s[i] + weights[i % 4] + bias,
        "multiply_variables": lambda i: s[i] * weights[x[i] % 4] - bias,
        "call_pointer": lambda i: s[i] * (s[i] if x[i] % 2 else 2),
        "compare_pointer": lambda i: s[i] + x[i] % 2,
        "recurse": lambda i: (0, 1, 1, 2, 3, 5)[s[i] % 6],
        "float_sine": lambda i: math.sin(x[i] >> 8),
        "float_sine_and_root": lambda i: math.sqrt(x[i] >> 8) / 4096 - math.sin(x[i] >> 8),
        "large_shared_memory": lambda i: scramble(x[i] % (60 * 256)),
    }
    return [
        Case(
            SOURCES / "sharing.cu",
            name,
            [Buffer("in", x), _output("out", list(map(answer, range(256))), 1e-6)],
            grid=2,
            block=128,
            shared_bytes=60 * 1024 * (name == "large_shared_memory"),
        )
        for name, answer in answers.items()
    ]


def sharing_from_its_host() -> list[Case]:
    """sharing_main.cu writes these values."""
    return sharing(7, (3, 5, 7, 9))


def project() -> list[Buffer]:
    """The arguments of project_main.cu. All the sums are exact in a float."""
    before = list(map(float, _integers(2 * 4096, 0, 4)))
    items = [1.0] * 512 + before[512:]
    for size in 1024, 4096:
        for start in 0, size:
            items[start : start + size] = accumulate(sorted(items[start : start + size]))
    return [Buffer("items", before, items), *_saxpy()]


def timed_reductions() -> list[Reduction]:
    def words(kind: str, operation: str, identity: str) -> dict[str, str]:
        return {"TYPE": kind, "OPERATION": f"arith.{operation}", "IDENTITY": identity}

    def total(tile: Numbers, copies: int) -> float:
        return sum(tile) * copies

    # So few ones that every order of adding them is exact.
    sparse = [float(n == 0) for n in _integers(4096, 0, 8)]
    wide = _integers(4096, -(10**9), 10**9)
    return [
        Reduction("sum-i32", words("i32", "addi", "0"), wide, total),
        Reduction("sum-f32", words("f32", "addf", "0.0"), sparse, total),
        Reduction("max-i32", words("i32", "maxsi", str(-(2**31))), wide, lambda x, _: max(x)),
    ]


def holds_floats(numbers: Numbers) -> bool:
    return isinstance(numbers[0], float)


def packed(numbers: Numbers) -> bytes:
    if holds_floats(numbers):
        return struct.pack(f"<{len(numbers)}f", *numbers)
    return struct.pack(f"<{len(numbers)}I", *(int(n) % 2**32 for n in numbers))
