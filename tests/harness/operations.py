"""Every operation of arith, math and index that works element by element, with its definition.

A definition restates MLIR's reference. For integers it takes and returns Python's, and returns
None where the reference has no result. For floats it is numpy's, on doubles. All operands and
results travel as their bits.
"""

import functools
import itertools
import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

INTEGERS = ["i1", "i4", "i8", "i13", "i16", "i24", "i32", "i33", "i64", "index"]
# The bits of the exponent and of the fraction.
FLOATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
BLOCK = 32


class Integer:
    def __init__(self, name, index_bits):
        self.name, self.bits = name, index_bits if name == "index" else int(name[1:])
        self.least, self.mask = -(1 << self.bits - 1), (1 << self.bits) - 1

    def signed(self, bits):
        return bits - (bits >> self.bits - 1 << self.bits)

    def corners(self):
        values = [0, 1, 2, 3, 7, -1, -2, -7, self.bits - 1, 0x5A5A5A5A5A5A5A5A, 0x01010001]
        values += [self.least, self.least + 1, ~self.least, 1 << self.bits // 2]
        return sorted({value & self.mask for value in values})

    def samples(self, random, count):
        shifts = random.integers(0, self.bits, count).tolist()
        values = random.integers(-(2**63), 2**63, count).tolist()
        return [v >> 64 - self.bits + s & self.mask for v, s in zip(values, shifts, strict=True)]


class Float:
    def __init__(self, name):
        self.name, (exponent, self.fraction) = name, FLOATS[name]
        self.bits, self.bias = 1 + exponent + self.fraction, (1 << exponent - 1) - 1
        self.tiny, self.epsilon = 2.0 ** (1 - self.bias), 2.0**-self.fraction
        self.largest = (2 - self.epsilon) * 2.0**self.bias

    def decode(self, bits):
        bits = np.asarray(bits, np.uint64)
        if self.name == "bf16":
            return Float("f32").decode(bits << np.uint64(16))
        return bits.astype(f"uint{self.bits}").view(f"float{self.bits}").astype(float)

    def rounded(self, values, way=np.rint):
        values = np.asarray(values, float)
        unit = np.maximum(np.frexp(values)[1] - 1, 1 - self.bias) - self.fraction
        result = np.ldexp(way(np.ldexp(values, -unit)), unit)
        overflows = np.isinf(values) | (abs(way(np.copysign(0.75, values))) == 1)
        limit = np.copysign(np.where(overflows, np.inf, self.largest), values)
        return np.where(abs(result) > self.largest, limit, np.copysign(result, values))

    def encode(self, values):
        values = self.rounded(values)
        if self.name == "bf16":
            return Float("f32").encode(values) >> np.uint64(16)
        return values.astype(f"float{self.bits}").view(f"uint{self.bits}").astype(np.uint64)

    def corners(self):
        sizes = [0, 0.5, 1, 2, 2.5, 3, 0.5 - self.epsilon / 4, 1 + self.epsilon, 100.25]
        sizes += [1 / self.epsilon + 1, self.tiny, self.tiny / 4, self.largest, np.inf]
        return self.encode([*sizes, *(-float(size) for size in sizes), np.nan]).tolist()

    def samples(self, random, count):
        """Of every size, of ordinary sizes, and halfway between two numbers of a narrower type."""
        any_size = 2 ** random.uniform(-self.bias, self.bias, count)
        ordinary = 2 ** random.uniform(-6, 7, count)
        ties = 1 + random.choice([2**-8, 3 * 2**-8, 2**-11, 3 * 2**-11, 2**-24], count)
        ties += random.integers(-1, 2, count) * self.epsilon
        sizes = np.choose(random.choice(3, count, p=[0.3, 0.6, 0.1]), [any_size, ordinary, ties])
        return self.encode(sizes * random.choice([-1, 1], count)).tolist()


@dataclass
class Case:
    """`text` defines %r from %a, %b and %c. In it, <i32> stands for an i32 or a vector of them."""

    text: str
    result: Integer | Float
    # From the operands' bits to the result's, or to None.
    define: Callable
    # The error allowed, in units in the last place, or a function from the right result to that.
    ulps: float | Callable = 0
    any_zero: bool = False
    scalar_only: bool = False

    @property
    def name(self):
        return self.text.split("= ")[-1].split()[0]


def each(function):
    """Applies it row by row, or once if it has no operands."""
    return lambda *columns: list(map(function, *columns)) if columns else [function()]


def to_zero(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def integer_power(a, b):
    if b >= 0 or abs(a) == 1:
        return pow(a, abs(b), 1 << 64)
    return 0 if a else None


def integer_to_float(value, kind):
    """Rounded once, which a way through a double would not be."""
    unit = 1 << max(0, abs(value).bit_length() - kind.fraction - 1)
    return float(round(Fraction(value, unit)) * unit)


def integer_cases(kind, kinds):
    t, bits, flag = f"<{kind.name}>", kind.bits, kinds["i1"]

    def case(text, function, signed=False, result=kind, **options):
        def define(*operands):
            value = function(*(map(kind.signed, operands) if signed else operands))
            return None if value is None else int(value) & result.mask

        return Case(text, result, each(define), **options)

    def division(function):
        return lambda a, b: None if b == 0 or (a, b) == (kind.least, -1) else function(a, b)

    def shift(function):
        return lambda a, b: function(a, b) if 0 <= b < bits else None

    for in_arith, in_index, signed, function in [
        ("addi", "add", False, operator.add),
        ("subi", "sub", False, operator.sub),
        ("muli", "mul", False, operator.mul),
        ("andi", "and", False, operator.and_),
        ("ori", "or", False, operator.or_),
        ("xori", "xor", False, operator.xor),
        ("divui", "divu", False, division(operator.floordiv)),
        ("divsi", "divs", True, division(to_zero)),
        ("ceildivui", "ceildivu", False, division(lambda a, b: -(-a // b))),
        ("ceildivsi", "ceildivs", True, division(lambda a, b: -(-a // b))),
        ("floordivsi", "floordivs", True, division(operator.floordiv)),
        ("remui", "remu", False, division(operator.mod)),
        ("remsi", "rems", True, division(lambda a, b: a - to_zero(a, b) * b)),
        ("shli", "shl", False, shift(operator.lshift)),
        ("shrui", "shru", False, shift(operator.rshift)),
        ("shrsi", "shrs", True, shift(operator.rshift)),
        ("minui", "minu", False, min),
        ("minsi", "mins", True, min),
        ("maxui", "maxu", False, max),
        ("maxsi", "maxs", True, max),
    ]:
        yield case(f"%r = arith.{in_arith} %a, %b : {t}", function, signed)
        if kind.name == "index":
            yield case(f"%r = index.{in_index} %a, %b", function, signed, scalar_only=True)
    for name in ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]:
        compare = getattr(operator, name[-2:]), name[0] == "s", flag
        yield case(f"%r = arith.cmpi {name}, %a, %b : {t}", *compare)
        if kind.name == "index":
            yield case(f"%r = index.cmp {name}(%a, %b)", *compare, scalar_only=True)
    yield case(
        f"%p = arith.cmpi ult, %a, %b : {t}\n%r = arith.select %p, %b, %c : <i1>, {t}",
        lambda a, b, c: b if a < b else c,
    )
    least = max(kind.least, -(2**31))
    yield case(f"%r = arith.constant <<{least}>> : {t}", lambda: least)
    yield case(f"%r = math.absi %a : {t}", abs, signed=True)
    yield case(f"%r = math.ctlz %a : {t}", lambda a: bits - a.bit_length())
    yield case(f"%r = math.cttz %a : {t}", lambda a: (a & -a).bit_length() - 1 if a else bits)
    yield case(f"%r = math.ctpop %a : {t}", int.bit_count)
    yield case(f"%r = math.ipowi %a, %b : {t}", integer_power, signed=True)
    yield case(f"%r, %q = arith.addui_extended %a, %b : {t}, <i1>", operator.add)
    yield case(
        f"%q, %r = arith.addui_extended %a, %b : {t}, <i1>",
        lambda a, b: a + b >> bits,
        result=flag,
    )
    for name, signed in [("mului_extended", False), ("mulsi_extended", True)]:
        yield case(f"%r, %q = arith.{name} %a, %b : {t}", operator.mul, signed)
        yield case(f"%q, %r = arith.{name} %a, %b : {t}", lambda a, b: a * b >> bits, signed)
    if kind.name == "index":
        yield case("%r = index.constant -5", lambda: -5, scalar_only=True)
        yield case("%r = index.sizeof", lambda: bits, scalar_only=True)
        yield case("%r = index.bool.constant true", lambda: 1, result=flag, scalar_only=True)

    for other in map(kinds.get, INTEGERS):
        if other is kind:
            continue
        if "index" in (kind.name, other.name):
            casts = {"arith.index_cast": True, "arith.index_castui": False}
            casts |= {"index.casts": True, "index.castu": False}
        elif other.bits > bits:
            casts = {"arith.extsi": True, "arith.extui": False}
        else:
            casts = {"arith.trunci": False}
        for name, signed in casts.items():
            text = f"%r = {name} %a : {t} to <{other.name}>"
            yield case(text, int, signed, other, scalar_only=name.startswith("index"))
    for other in map(kinds.get, FLOATS if kind.name != "index" else []):
        for name, read in [("sitofp", kind.signed), ("uitofp", int)]:
            yield Case(
                f"%r = arith.{name} %a : {t} to <{other.name}>",
                other,
                lambda a, to=other, read=read: to.encode(
                    [integer_to_float(read(v), to) for v in a]
                ),
            )
        if other.bits == bits:
            yield Case(f"%r = arith.bitcast %a : {t} to <{other.name}>", other, list)


def round_away(x):
    return np.copysign(np.floor(abs(x)) + (abs(x) - np.floor(abs(x)) >= 0.5), x)


def maximum(a, b):
    return np.where((a == 0) & (b == 0), a + b, np.maximum(a, b))


def minimum(a, b):
    return -maximum(-a, -b)


def exponential_ulps(right):
    """An error in the argument of exp grows with that argument. Vulkan allows as much."""
    return 16 + 4 * abs(np.log2(abs(right)))


# fmt: off
EXACT = {
    "arith.negf": np.negative, "arith.addf": np.add, "arith.subf": np.subtract,
    "arith.mulf": np.multiply, "arith.remf": np.fmod, "math.absf": np.abs, "math.ceil": np.ceil,
    "math.floor": np.floor, "math.trunc": np.trunc, "math.roundeven": np.rint,
    "math.copysign": np.copysign,
}
APPROXIMATE = {
    "arith.divf": np.divide, "math.sqrt": np.sqrt, "math.cbrt": np.cbrt, "math.sin": np.sin,
    "math.cos": np.cos, "math.tan": np.tan, "math.asin": np.arcsin, "math.acos": np.arccos,
    "math.atan": np.arctan, "math.atan2": np.arctan2, "math.tanh": np.tanh,
    "math.asinh": np.arcsinh, "math.acosh": np.arccosh, "math.atanh": np.arctanh,
    "math.log": np.log, "math.log2": np.log2, "math.log10": np.log10, "math.log1p": np.log1p,
    "math.erf": np.frompyfunc(math.erf, 1, 1),
    "math.rsqrt": np.frompyfunc(lambda x: 1 / np.sqrt(x), 1, 1),
}
EXPONENTIAL = {
    "math.exp": np.exp, "math.exp2": np.exp2, "math.expm1": np.expm1, "math.sinh": np.sinh,
    "math.cosh": np.cosh, "math.powf": np.power, "math.erfc": np.frompyfunc(math.erfc, 1, 1),
}
ROUNDINGS = {
    "": np.rint, "to_nearest_even": np.rint, "to_nearest_away": round_away, "downward": np.floor,
    "upward": np.ceil, "toward_zero": np.trunc,
}
# fmt: on


def float_cases(kind, kinds):
    t = f"<{kind.name}>"

    def case(text, function, result=kind, **options):
        def define(*operands):
            values = function(*map(kind.decode, operands))
            return result.encode(values) if isinstance(result, Float) else list(map(int, values))

        return Case(text, result, define, **options)

    def plain(name, function, **options):
        operands = ", ".join(["%a", "%b"][: function.nin])
        return case(f"%r = {name} {operands} : {t}", function, **options)

    # The narrow types are computed in f32, so only their last rounding shows.
    ulps, more_ulps = (1, 1) if kind.bits == 16 else (16, exponential_ulps)
    yield from (plain(*entry) for entry in EXACT.items())
    yield from (plain(*entry, ulps=ulps) for entry in APPROXIMATE.items())
    yield from (plain(*entry, ulps=more_ulps) for entry in EXPONENTIAL.items())
    yield plain("arith.maxnumf", np.fmax, any_zero=True)
    yield plain("arith.minnumf", np.fmin, any_zero=True)
    yield case(f"%r = arith.maximumf %a, %b : {t}", maximum)
    yield case(f"%r = arith.minimumf %a, %b : {t}", minimum)
    yield case(f"%r = math.round %a : {t}", round_away)
    yield case(f"%r, %q = math.sincos %a : {t}", np.sin, ulps=ulps)
    yield case(f"%q, %r = math.sincos %a : {t}", np.cos, ulps=ulps)
    yield Case(f"%r = arith.constant <<-2.5>> : {t}", kind, lambda: kind.encode([-2.5]))
    yield case(
        f"%p = arith.cmpf olt, %a, %b : {t}\n%r = arith.select %p, %b, %c : <i1>, {t}",
        lambda a, b, c: np.where(a < b, b, c),
    )

    def where(defined, function):
        def define(*operands):
            values = list(map(kind.decode, operands))
            results = zip(defined(*values), kind.encode(function(*values)), strict=True)
            return [bits if is_defined else None for is_defined, bits in results]

        return define

    yield Case(
        f"%r = math.clampf %a to [%b, %c] : {t}",
        kind,
        where(lambda a, b, c: (b <= c) & (a == a), np.clip),
        any_zero=True,
    )

    # Vulkan may round the product, so these are products that need no rounding.
    def is_exact(a, b, _):
        short = [np.frexp(x)[0] * 16 % 1 == 0 for x in (a, b)]
        exact = short[0] & short[1] & (abs(a * b) >= kind.tiny) & (abs(a * b) <= kind.largest)
        return exact | (a == 0) | (b == 0) | ~np.isfinite(a) | ~np.isfinite(b)

    yield Case(f"%r = math.fma %a, %b, %c : {t}", kind, where(is_exact, lambda a, b, c: a * b + c))

    # The power is the low bits of %b, from -8 to 7.
    def power(a, b):
        x, n = kind.decode(a), np.array([(bits & 7) - (bits & 8) for bits in b])
        steps = abs(x ** abs(n))
        ordinary = (steps >= kind.tiny) & (steps <= kind.largest) | (x == 0) | ~np.isfinite(x)
        return [r if ok else None for r, ok in zip(kind.encode(x**n), ordinary, strict=True)]

    text = f"%i = arith.bitcast %b : {t} to <i{kind.bits}>\n"
    text += f"%j = arith.trunci %i : <i{kind.bits}> to <i4>\n%n = arith.extsi %j : <i4> to <i32>\n"
    yield Case(text + f"%r = math.fpowi %a, %n : {t}, <i32>", kind, power, ulps=16)
    for n in (0, 3):
        text = f"%n = arith.constant <<{n}>> : <i32>\n%r = math.fpowi %a, %n : {t}, <i32>"
        yield case(text, lambda a, n=n: a**n, ulps=4)

    if kind.name == "f32":
        half = kinds["f16"]
        scale = "%s = arith.constant <<4.0>> : <f32>\n"
        text = "%r = arith.scaling_truncf %a, %s : <f32>, <f32> to <f16>"
        yield case(scale + text, lambda a: a / 4, half)
        text = "%h = arith.truncf %a : <f32> to <f16>\n"
        text += "%r = arith.scaling_extf %h, %s : <f16>, <f32> to <f32>"
        yield case(scale + text, lambda a: half.rounded(a) * 4)

    flag = kinds["i1"]
    for name in ["isnan", "isinf", "isfinite"]:
        yield plain(f"math.{name}", getattr(np, name), result=flag)
    yield case(
        f"%r = math.isnormal %a : {t}", lambda a: np.isfinite(a) & (abs(a) >= kind.tiny), flag
    )
    orders = {name: getattr(operator, name) for name in ["eq", "ne", "lt", "le", "gt", "ge"]}
    predicates = {"false": lambda a, b: a < a, "true": lambda a, b: ~(a < a)}
    predicates["ord"] = lambda a, b: (a == a) & (b == b)
    predicates["uno"] = lambda a, b: (a != a) | (b != b)
    for name, order in orders.items():
        predicates["o" + name] = lambda a, b, order=order: order(a, b) & predicates["ord"](a, b)
        predicates["u" + name] = lambda a, b, order=order: order(a, b) | predicates["uno"](a, b)
    for name, function in predicates.items():
        yield case(f"%r = arith.cmpf {name}, %a, %b : {t}", function, flag)

    for other in map(kinds.get, FLOATS):
        if other.bits > kind.bits:
            yield case(f"%r = arith.extf %a : {t} to <{other.name}>", np.positive, other)
        for mode, way in ROUNDINGS.items() if other.bits < kind.bits else []:
            text = f"%r = arith.truncf %a {mode} : {t} to <{other.name}>"
            yield case(text, functools.partial(other.rounded, way=way), other)
    for other in map(kinds.get, INTEGERS[:-1]):
        for name, least in [("fptosi", other.least), ("fptoui", 0)]:

            def convert(a, least=least, mask=other.mask):
                fits = each(lambda x: math.isfinite(x) and least <= int(x) <= least + mask)
                values = kind.decode(a)
                pairs = zip(values, fits(values), strict=True)
                return [int(x) & mask if ok else None for x, ok in pairs]

            yield Case(f"%r = arith.{name} %a : {t} to <{other.name}>", other, convert)
    same_size = kinds[f"i{kind.bits}"]
    yield Case(f"%r = arith.bitcast %a : {t} to <{same_size.name}>", same_size, list)


class Sweep:
    """The cases of one type, on its corner values and seeded samples, as one module.

    With a shape such as (2, 3), the operations are on vectors of that shape.
    """

    def __init__(self, name, shape=(), index_bits=64, wanted=lambda case: True):
        kinds = {n: Integer(n, index_bits) for n in INTEGERS} | {n: Float(n) for n in FLOATS}
        self.kind, self.shape, self.lanes = kinds[name], shape, math.prod(shape)
        cases = (float_cases if name in FLOATS else integer_cases)(self.kind, kinds)
        self.cases = [c for c in cases if wanted(c) and not (shape and c.scalar_only)]
        step = BLOCK * self.lanes
        self.count = math.ceil((1152 if name in FLOATS else 256) / step) * step
        with np.errstate(all="ignore"):
            rows = [self._operands_and_results(case) for case in self.cases]
        storage = max(8, 1 << (self.kind.bits - 1).bit_length())
        self.operands = np.array([operands for operands, _ in rows], f"uint{storage}")
        self.right = np.array([right for _, right in rows], np.uint64)

    @functools.cache  # noqa: B019
    def _columns(self, arity):
        random, corners = np.random.default_rng(arity), self.kind.corners()
        rows = list(itertools.product(corners, repeat=min(arity, 2)))
        columns = [list(column) for column in zip(*rows, strict=True)]
        if arity == 3:
            columns.append([corners[i] for i in random.integers(0, len(corners), len(rows))])
        return [c + self.kind.samples(random, self.count - len(c)) for c in columns]

    def _operands_and_results(self, case):
        columns = self._columns(sum(f"%{name}" in case.text for name in "abc"))
        right = list(case.define(*columns))
        right = right if columns else right * self.count
        # Operands without a result may trap, so the first that have one take their place.
        first = next(i for i, bits in enumerate(right) if bits is not None)
        taken = [first if bits is None else i for i, bits in enumerate(right)]
        operands = [[column[i] for i in taken] for column in columns]
        return operands + [[0] * self.count] * (3 - len(columns)), [int(right[i]) for i in taken]

    def _type(self, scalar):
        return f"vector<{'x'.join(map(str, self.shape))}x{scalar}>" if self.shape else scalar

    def _lines(self, case, row, source, results):
        t, result = self.kind.name, case.result
        yield f"%row = arith.constant {row} : index"
        for column, name in enumerate("abc"):
            if f"%{name}" not in case.text:
                continue
            lanes = [f"%{name}{n}" for n in range(self.lanes)] if self.shape else [f"%{name}"]
            for n, lane in enumerate(lanes):
                yield f"{lane} = memref.load %X[%row, %C{column}, %I{n}] : {source}"
            if self.shape:
                yield f"%{name} = vector.from_elements {', '.join(lanes)} : {self._type(t)}"
        text = case.text.replace("<<", "dense<" if self.shape else "")
        text = text.replace(">>", ">" if self.shape else "")
        for name in [*INTEGERS, *FLOATS]:
            text = text.replace(f"<{name}>", self._type(name))
        yield text
        for n, position in enumerate(np.ndindex(*self.shape)):
            value, has = "%r", result.name
            if self.shape:
                value = f"%e{n}"
                yield f"{value} = vector.extract %r{list(position)} : {has} from {self._type(has)}"
            if has in FLOATS or has == "index":
                cast = "index_castui" if has == "index" else "bitcast"
                yield f"%f{n} = arith.{cast} {value} : {has} to i{result.bits}"
                value, has = f"%f{n}", f"i{result.bits}"
            if has != "i64":
                yield f"%w{n} = arith.extui {value} : {has} to i64"
                value = f"%w{n}"
            yield f"memref.store {value}, %Y[%row, %I{n}] : {results}"

    def module(self):
        source = f"memref<{len(self.cases)}x3x{self.count}x{self.kind.name}>"
        results = f"memref<{len(self.cases)}x{self.count}xi64>"
        lines = [f"func.func @sweep(%X: {source}, %Y: {results}) {{"]
        lines += [f"scf.forall (%B) in ({self.count // self.lanes // BLOCK}) {{"]
        lines += [f"scf.forall (%T) in ({BLOCK}) {{"]
        lines += [f"%C{n} = arith.constant {n} : index" for n in range(3)]
        for n in range(self.lanes):
            place = f"(b * {BLOCK} + t) * {self.lanes} + {n}"
            lines += [f"%I{n} = affine.apply affine_map<(b, t) -> ({place})>(%B, %T)"]
        for row, case in enumerate(self.cases):
            lines += [own_names("\n".join(self._lines(case, row, source, results)), row)]
        lines += ["} {mapping = [#gpu.thread<x>]}", "} {mapping = [#gpu.block<x>]}", "return", "}"]
        return "\n".join(lines)

    def faults(self, program, flushes=False):
        """A line for each case with a wrong result. `flushes` lets subnormal numbers be zeros."""
        _, results = program("sweep", self.operands, np.zeros_like(self.right))
        found = []
        with np.errstate(all="ignore"):
            for case, operands, right, got in zip(
                self.cases, self.operands, self.right, results, strict=True
            ):
                if isinstance(self.kind, Float):
                    operands = self.kind.decode(operands)
                if isinstance(case.result, Float):
                    right, got = case.result.decode(right), case.result.decode(got)
                wrong = ~agree(case, right, got)
                if flushes:
                    wrong &= ~is_subnormal(self.kind, operands).any(axis=0)
                    wrong &= ~(is_subnormal(case.result, right) & (got == 0))
                shown = [
                    f"{operands[:, i].tolist()} gives {got[i]}, not {right[i]}"
                    for i in np.flatnonzero(wrong)[:3]
                ]
                if shown:
                    last = case.text.splitlines()[-1]
                    found.append(f"{last}: {wrong.sum()} wrong: {'; '.join(shown)}")
        return found


def own_names(text, number):
    """Values whose names are in lower case become this piece's own."""
    return re.sub(r"%(?=[a-z])", f"%n{number}_", text)


def is_subnormal(kind, values):
    return (values != 0) & (abs(values) < (kind.tiny if isinstance(kind, Float) else 0))


def agree(case, right, got):
    if isinstance(case.result, Integer):
        return right == got
    same = (right == got) & (case.any_zero | (np.signbit(right) == np.signbit(got)))
    ulps = case.ulps(right) if callable(case.ulps) else case.ulps
    error = ulps * case.result.epsilon * np.maximum(abs(right), case.result.tiny)
    close = np.isfinite(right) & (right != 0) & (abs(right - got) <= error)
    return same | close | np.isnan(right) & np.isnan(got)
