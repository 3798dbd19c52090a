"""LLVM's arithmetic intrinsics and instructions, with their definitions from LLVM's reference.

A sweep is a function of LLVM IR. Each thread applies every case to operands of its own, which travel
as bits in 64-bit slots, like the results. The cases are those of operations.py in form.
"""

import functools
import itertools
import math
import operator
import re
from fractions import Fraction

import numpy as np

from harness.operations import (  # fmt: skip
    FLOATS,
    Case,
    Float,
    Integer,
    agree,
    each,
    integer_to_float,
    is_subnormal,
    maximum,
    minimum,
    own_names,
    round_away,
    to_zero,
)

SPELLING = {"f16": "half", "bf16": "bfloat", "f32": "float", "f64": "double"}
KINDS = {name: Float(name) for name in FLOATS} | {
    f"i{bits}": Integer(f"i{bits}", 0) for bits in (1, 4, 8, 16, 24, 32, 33, 64)
}
BLOCK = 64
ROUNDINGS = {"upward": np.ceil, "downward": np.floor, "towardzero": np.trunc}
ROUNDINGS["tonearestaway"] = round_away
STRICT = 'metadata !"round.dynamic", metadata !"fpexcept.strict"'


def spelled(kind):
    return SPELLING.get(kind.name, kind.name)


def fused(kind, a, b, c):
    if not all(map(math.isfinite, (a, b, c))) or a == 0 or b == 0:
        return c if math.isfinite(a) and math.isfinite(b) and math.isinf(c) else a * b + c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    size, sign = abs(exact), -1 if exact < 0 else 1
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    unit = Fraction(2) ** (max(exponent, 1 - kind.bias) - kind.fraction)
    rounded = round(size / unit) * unit
    return sign * (math.inf if rounded > kind.largest else float(rounded))


def of_half_turns(index, x):
    """The sine or the cosine of pi * x. The reduction is exact."""
    quarters = np.rint(2 * np.fmod(x, 2))
    rest = np.pi * (np.fmod(x, 2) - quarters / 2)
    quarters = (np.nan_to_num(quarters).astype(int) + index) % 4
    return np.choose(quarters, [np.sin(rest), np.cos(rest), -np.sin(rest), -np.cos(rest)])


def ignoring_nans(function):
    return lambda a, b: np.where(a != a, b, np.where(b != b, a, function(a, b)))


# fmt: off
EXACT = {
    "fabs": np.abs, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "rint": np.rint,
    "nearbyint": np.rint, "roundeven": np.rint, "round": round_away,
}
EXACT_OF_TWO = {
    "copysign": np.copysign, "minimum": minimum, "maximum": maximum,
    "minnum": ignoring_nans(minimum), "maxnum": ignoring_nans(maximum),
    "minimumnum": ignoring_nans(minimum), "maximumnum": ignoring_nans(maximum),
}
ELEMENTARY = {
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "asin": np.arcsin, "acos": np.arccos,
    "atan": np.arctan, "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh, "exp": np.exp,
    "exp2": np.exp2, "exp10": lambda x: 10**x, "log": np.log, "log2": np.log2, "log10": np.log10,
}
# fmt: on


def float_cases(kind):
    t, i32, i64 = f"<{spelled(kind)}>", KINDS["i32"], KINDS["i64"]
    one, two = f"{t} %a", f"{t} %a, {t} %b"
    ulps = 1 if kind.bits == 16 else 5

    def case(text, function, result=kind, **options):
        def define(*operands):
            values = function(*map(kind.decode, operands))
            if isinstance(result, Float):
                return result.encode(values)
            return [None if v is None else int(v) & result.mask for v in values]

        return Case(text, result, define, **options)

    def call(name, operands, function, result=kind, **options):
        text = f"%r = call <{spelled(result)}> @llvm.{name}({operands})"
        return case(text, function, result, **options)

    def field(name, second, index, function, **options):
        pair = f"{{ {t}, <{spelled(second)}> }}"
        text = f"%p = call {pair} @llvm.{name}({one})\n%r = extractvalue {pair} %p, {index}"
        return case(text, function, second if index else kind, **options)

    yield from (call(name, one, function) for name, function in EXACT.items())
    # The emulator's compiler crashes on a vector of these.
    yield call("canonicalize", one, np.positive, scalar_only=True)
    yield from (call(name, two, function) for name, function in EXACT_OF_TWO.items())
    yield from (call(name, one, function, ulps=ulps) for name, function in ELEMENTARY.items())
    yield call("sqrt", one, np.sqrt)
    yield call("atan2", two, np.arctan2, ulps=ulps)
    yield call("pow", two, np.power, ulps=lambda right: ulps + 2 * abs(np.log2(abs(right))))
    for y in (0.0, 0.5, 2.0, -1.0):
        yield call("pow", f"{one}, {t} <<{spelled(kind)} {y}>>", each(lambda x, y=y: x**y), ulps=1)
    yield call("pow", f"{t} <<{spelled(kind)} 2.0>>, {one}", np.exp2, ulps=ulps)
    yield call("fma", f"{two}, {t} %c", each(lambda *abc: fused(kind, *map(float, abc))))
    yield case(f"%r = frem {two.replace(f', {t}', ',')}", np.fmod)
    yield call("experimental.constrained.frem", f"{two}, {STRICT}", np.fmod)
    yield call("experimental.constrained.sin", f"{one}, {STRICT}", np.sin, ulps=ulps)
    for index, function in enumerate([np.sin, np.cos]):
        yield field("sincos", kind, index, function, ulps=ulps)
        turns = functools.partial(of_half_turns, index)
        yield field("sincospi", kind, index, turns, ulps=ulps, any_zero=True)
        yield field("modf", kind, index, lambda a, index=index: np.modf(a)[index])
    yield field("frexp", i32, 0, lambda a: np.frexp(a)[0])
    yield field("frexp", i32, 1, each(lambda x: math.frexp(x)[1] if math.isfinite(x) else None))

    # The exponent is the whole part of %b.
    for whole in (KINDS["i16"], i32, i64):
        n = f"<{whole.name}>"
        text = f"%n = call {n} @llvm.fptosi.sat({t} %b)\n%r = call {t} @llvm.ldexp({one}, {n} %n)"
        yield case(text, lambda a, b: np.ldexp(a, np.nan_to_num(b).clip(-9999, 9999).astype(int)))

    def power(a, n):
        steps = abs(kind.decode(a) ** abs(n))
        ordinary = (steps >= kind.tiny) & (steps <= 1 / kind.tiny) | ~np.isfinite(kind.decode(a))
        right = kind.encode(kind.decode(a) ** n)
        return [r if ok else None for r, ok in zip(right, ordinary, strict=True)]

    for n in (5, -3):
        text = f"%r = call {t} @llvm.powi({one}, i32 {n})"
        yield Case(text, kind, functools.partial(power, n=n), ulps=5)
    text = "%m = and i32 %T, 7\n%n = sub i32 %m, 3\n"
    text += f"%r = call {t} @llvm.powi({one}, i32 %n)"
    yield Case(text, kind, lambda a: power(a, np.arange(len(a)) % 8 - 3), 5, scalar_only=True)

    for name, way in [("round", round_away), ("rint", np.rint)]:
        fitting = each(lambda x, way=way: way(x) if abs(x) < 2**30 else None)
        yield call(f"l{name}", one, fitting, i32)
        yield call(f"ll{name}", one, fitting, i64, scalar_only=True)
    for whole in (KINDS["i8"], i32, i64):
        for sign, least in [("s", whole.least), ("u", 0)]:

            def saturated(x, least=least, most=least + whole.mask):
                return 0 if x != x else int(min(max(float(x), least), most))

            yield call(f"fpto{sign}i.sat", one, each(saturated), whole)
    for narrow in (KINDS[name] for name in FLOATS if KINDS[name].bits < kind.bits):
        for mode, way in ROUNDINGS.items():
            rounded = functools.partial(narrow.rounded, way=way)
            yield call("fptrunc.round", f'{one}, metadata !"round.{mode}"', rounded, narrow)
    for name, test in [("ord", lambda a, b: (a == a) & (b == b)), ("une", operator.ne)]:
        yield case(f"%r = fcmp {name} {t} %a, %b", test, KINDS["i1"])
    yield call("is.fpclass", f"{one}, i32 516", np.isinf, KINDS["i1"])

    three = f"<3 x {spelled(kind)}>"
    packed = "".join(
        f"%v{i + 1} = insertelement {three} {f'%v{i}' if i else 'poison'}, {t} %{name}, i32 {i}\n"
        for i, name in enumerate("abc")
    )
    for name in ["minimum", "maximum", "minnum", "maxnum"]:
        text = (
            packed + f"%r = call {t} @llvm.vector.reduce.f{name.removesuffix('num')}({three} %v3)"
        )
        yield case(
            text,
            lambda *abc, f=EXACT_OF_TWO[name]: functools.reduce(f, abc),
            any_zero=name.endswith("num"),
            scalar_only=True,
        )

    text = f"%w = call i128 @llvm.fptosi.sat({one})\n%r = sitofp i128 %w to {t}"
    yield case(
        text,
        lambda a: np.where(a != a, 0, np.trunc(a.clip(-(2.0**127), 2.0**127)) + 0),
        scalar_only=True,
    )


def integer_cases(kind):
    t, bits = f"<{kind.name}>", kind.bits
    one, two = f"{t} %a", f"{t} %a, {t} %b"

    def case(text, function, signed=False, result=kind, **options):
        def define(*operands):
            value = function(*(map(kind.signed, operands) if signed else operands))
            return None if value is None else int(value) & result.mask

        return Case(text, result, each(define), **options)

    def call(name, operands, function, signed=False, result=kind):
        return case(f"%r = call <{result.name}> @llvm.{name}({operands})", function, signed, result)

    yield call("ctpop", one, int.bit_count)
    yield call("ctlz", one + ", i1 false", lambda a: bits - a.bit_length())
    yield call("cttz", one + ", i1 false", lambda a: (a & -a).bit_length() - 1 if a else bits)
    yield call("abs", one + ", i1 false", abs, signed=True)
    yield call("bitreverse", one, lambda a: int(f"{a:0{bits}b}"[::-1], 2))
    if bits % 16 == 0:
        yield call("bswap", one, lambda a: int.from_bytes(a.to_bytes(bits // 8, "big"), "little"))
    yield call("fshl", f"{two}, {t} %c", lambda a, b, c: (a << bits | b) << c % bits >> bits)
    yield call("fshr", f"{two}, {t} %c", lambda a, b, c: (a << bits | b) >> c % bits)
    for name in ["add", "sub", "mul", "xor"]:
        yield case(f"%r = {name} {t} %a, %b", getattr(operator, name))

    for sign, least in [("s", kind.least), ("u", 0)]:
        signed = sign == "s"

        def clamped(function, least=least):
            def define(a, b):
                value = function(a, b)
                return None if value is None else min(max(value, least), least + kind.mask)

            return define

        def divided(function):
            return lambda a, b: None if b == 0 or (a, b) == (kind.least, -1) else function(a, b)

        def shifted(function):
            return lambda a, b: function(a, b) if 0 <= b < bits else None

        yield case(f"%r = {sign}div {t} %a, %b", divided(to_zero), signed)
        yield case(
            f"%r = {sign}rem {t} %a, %b", divided(lambda a, b: a - to_zero(a, b) * b), signed
        )
        yield case(f"%r = {'a' if signed else 'l'}shr {t} %a, %b", shifted(operator.rshift), signed)
        yield case(f"%r = icmp {sign}lt {t} %a, %b", operator.lt, signed, KINDS["i1"])
        yield call(f"{sign}max", two, max, signed)
        yield call(f"{sign}cmp", two, lambda a, b: (a > b) - (a < b), signed, KINDS["i8"])
        yield call(f"{sign}shl.sat", two, clamped(shifted(operator.lshift)), signed)
        if bits < 64:
            yield case(
                f"%r = {'s' if signed else 'z'}ext {one} to <i64>", int, signed, KINDS["i64"]
            )
        for name in ["add", "sub", "mul"]:
            exact, pair = getattr(operator, name), f"{{ {t}, <i1> }}"
            yield case(
                f"%p = call {pair} @llvm.{sign}{name}.with.overflow({two})\n%r = extractvalue {pair} %p, 1",
                lambda a, b, exact=exact, clamped=clamped: exact(a, b) != clamped(exact)(a, b),
                signed,
                KINDS["i1"],
            )
            if name != "mul":
                yield call(f"{sign}{name}.sat", two, clamped(exact), signed)
        if 4 < bits <= 32:
            product = clamped(lambda a, b: a * b >> 3)
            yield call(f"{sign}mul.fix.sat", two + ", i32 3", product, signed)
            quotient = clamped(lambda a, b: (a << 3) // b if b else None)
            yield call(f"{sign}div.fix.sat", two + ", i32 3", quotient, signed)
        read = kind.signed if signed else int
        for real in (KINDS["bf16"], KINDS["f32"]):
            yield Case(
                f"%r = {sign}itofp {one} to <{spelled(real)}>",
                real,
                lambda a, to=real, read=read: to.encode([integer_to_float(read(v), to) for v in a]),
            )


class IntrinsicSweep:
    """The cases of one type. With two lanes they are on vectors, of which the second counts."""

    def __init__(self, name, lanes=1, unwanted="^$"):
        self.kind, self.lanes = KINDS[name], lanes
        self.cases = [
            case
            for case in (float_cases if name in FLOATS else integer_cases)(self.kind)
            if not re.search(unwanted, case.text) and not (lanes > 1 and case.scalar_only)
        ]
        self.count = BLOCK * (18 if name in FLOATS else 5)

    @functools.cached_property
    def _columns(self):
        random, corners = np.random.default_rng(0), self.kind.corners()
        rows = [
            (a, b, random.choice(len(corners))) for a, b in itertools.product(corners, repeat=2)
        ]
        columns = [
            [a for a, _, _ in rows],
            [b for _, b, _ in rows],
            [corners[c] for _, _, c in rows],
        ]
        return [c + self.kind.samples(random, self.count - len(c)) for c in columns]

    @functools.cached_property
    def _table(self):
        """For each case: the operands, the right results, and which of these exist."""
        table = []
        for case in self.cases:
            with np.errstate(all="ignore"):
                arity = len(set(re.findall(r"%[abc]\b", case.text)))
                right = list(case.define(*self._columns[:arity]))
            defined = [bits is not None for bits in right]
            # Operands without a result may trap, so the first that have one take their place.
            taken = [i if ok else defined.index(True) for i, ok in enumerate(defined)]
            operands = np.array(self._columns, np.uint64)[:, taken]
            table.append((operands, np.array([int(right[i]) for i in taken], np.uint64), defined))
        return table

    def arguments(self):
        operands = np.array([operands for operands, _, _ in self._table])
        return operands, np.zeros((len(self.cases), self.count), np.uint64)

    def _lines(self, case, row, address, space):
        t, vector = spelled(self.kind), self.lanes > 1
        for column, name in enumerate("abc"):
            if not re.search(rf"%{name}\b", case.text):
                continue
            yield f"%{name}i = add i32 %T, {(3 * row + column) * self.count}"
            yield f"%{name}p = {address('%X', f'%{name}i')}"
            yield f"%{name}w = load i64, {space} %{name}p"
            yield f"%{name}t = {'trunc' if self.kind.bits < 64 else 'bitcast'} i64 %{name}w to i{self.kind.bits}"
            yield f"%{name}{'s' * vector} = bitcast i{self.kind.bits} %{name}t to {t}"
            if vector:
                yield f"%{name}v = insertelement <2 x {t}> poison, {t} %{name}s, i32 0"
                yield f"%{name} = insertelement <2 x {t}> %{name}v, {t} %{name}s, i32 1"
        text = re.sub(r"<<(\w+) (.*?)>>", r"splat (\1 \2)" if vector else r"\2", case.text)
        yield re.sub(r"<(\w+)>", r"<2 x \1>" if vector else r"\1", text)
        has, bits = spelled(case.result), case.result.bits
        if vector:
            yield f"%e = extractelement <2 x {has}> %r, i32 1"
        yield f"%bits = bitcast {has} {'%e' if vector else '%r'} to i{bits}"
        yield f"%slot = {'zext' if bits < 64 else 'bitcast'} i{bits} %bits to i64"
        yield f"%index = add i32 %T, {row * self.count}"
        yield f"%place = {address('%Y', '%index')}"
        yield f"store i64 %slot, {space} %place"

    def body(self, space="ptr", address=None):
        """Of thread %T, with the operands in %X and the results in %Y."""
        address = address or (lambda base, i: f"getelementptr i64, {space} {base}, i32 {i}")
        return "\n".join(
            own_names("\n".join(self._lines(case, row, address, space)), row)
            for row, case in enumerate(self.cases)
        )

    def faults(self, results, flushes=False):
        """A line for each case with a wrong result. `flushes` lets subnormal numbers be zeros."""
        found = []
        with np.errstate(all="ignore"):
            for case, row, got in zip(self.cases, self._table, results, strict=True):
                operands, right, defined = row
                if isinstance(self.kind, Float):
                    operands = self.kind.decode(operands)
                if isinstance(case.result, Float):
                    right, got = case.result.decode(right), case.result.decode(got)
                wrong = ~agree(case, right, got) & defined
                if flushes:
                    wrong &= ~is_subnormal(self.kind, operands).any(axis=0)
                    wrong &= ~is_subnormal(case.result, right)
                found += [
                    f"{case.text}: {wrong.sum()} wrong: {operands[:, i].tolist()} gives {got[i]}, not {right[i]}"
                    for i in np.flatnonzero(wrong)[:1]
                ]
        return found
