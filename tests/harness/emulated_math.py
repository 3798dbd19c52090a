"""The vendors' arithmetic intrinsics, and libdevice's inline assembly, for the emulator.

What the hardware approximates is computed exactly here.
"""

import itertools
import re

# By intrinsic: the parameters, and the body, as in emulator.py.
MATH_SHIMS = {}
TYPES = {"f": "float", "d": "double", "f16": "half", "f32": "float", "f64": "double"}
# As llvm.set.rounding numbers them, and the intrinsic that rounds so to a whole number.
ROUNDINGS = {"rz": (0, "trunc"), "rn": (1, "rint"), "rp": (2, "ceil"), "rm": (3, "floor")}


def _shim(result, parameters, steps):
    """The parameters are %a, %b and so on, and the steps define %r."""
    listed = ", ".join(f"{kind} %{name}" for kind, name in zip(parameters, "abcd", strict=False))
    return listed, f"{steps}\nret {result} %r"


def _call(result, intrinsic, kind, *operands):
    return (
        f"%{result} = call {kind} @llvm.{intrinsic}({', '.join(f'{kind} {o}' for o in operands)})\n"
    )


def _add(names, *shim):
    """The variant that flushes subnormal numbers gets the same body, without the flush."""
    for name in names.split():
        stem, _, last = name.rpartition(".")
        for variant in (name, f"{stem}.ftz.{last}", f"{name}.ftz"):
            MATH_SHIMS[variant] = _shim(*shim)


def _rounded(mode, operand, result, step):
    """`step` reads %x for %a. Volatile accesses keep it between the changes of the mode."""
    return f"""%p = alloca i64
store volatile {operand} %a, ptr %p
call void @llvm.set.rounding(i32 {ROUNDINGS[mode][0]})
%x = load volatile {operand}, ptr %p
%r = {step}
store volatile {result} %r, ptr %p
call void @llvm.set.rounding(i32 1)"""


for suffix, t in TYPES.items():
    _add(f"amdgcn.rcp.{suffix} nvvm.rcp.approx.{suffix}", t, [t], f"%r = fdiv {t} 1.0, %a")
    _add(
        f"amdgcn.rsq.{suffix} nvvm.rsqrt.approx.{suffix}",
        *(t, [t], _call("s", "sqrt", t, "%a") + f"%r = fdiv {t} 1.0, %s"),
    )
    for names, intrinsic in {
        "amdgcn.sqrt nvvm.sqrt.approx": "sqrt",
        "amdgcn.log nvvm.lg2.approx": "log2",
        "amdgcn.exp2 nvvm.ex2.approx": "exp2",
        "nvvm.sin.approx": "sin",
        "nvvm.cos.approx": "cos",
        "nvvm.round": "rint",
        **{f"nvvm.{name}": name for name in ["fabs", "floor", "ceil", "trunc"]},
    }.items():
        _add(f"{names} ".replace(" ", f".{suffix} "), t, [t], _call("r", intrinsic, t, "%a"))
    for name in ["min", "max"]:
        _add(f"nvvm.f{name}.{suffix}", t, [t, t], _call("r", f"{name}imumnum", t, "%a", "%b"))
    _add(f"nvvm.div.approx.{suffix}", t, [t, t], f"%r = fdiv {t} %a, %b")
    _add(
        f"nvvm.saturate.{suffix}",
        *(t, [t], _call("s", "maxnum", t, "%a", "0.0") + _call("r", "minnum", t, "%s", "1.0")),
    )
    for mode in ROUNDINGS:
        for name, arity, step in [
            ("add", 2, f"fadd {t} %x, %b"),
            ("mul", 2, f"fmul {t} %x, %b"),
            ("div", 2, f"fdiv {t} %x, %b"),
            ("rcp", 1, f"fdiv {t} 1.0, %x"),
            ("sqrt", 1, f"call {t} @llvm.sqrt({t} %x)"),
            ("fma", 3, f"call {t} @llvm.fma({t} %x, {t} %b, {t} %c)"),
        ]:
            _add(f"nvvm.{name}.{mode}.{suffix}", t, [t] * arity, _rounded(mode, t, t, step))

for real, whole, mode in itertools.product("fd", ["i", "ui", "ll", "ull"], ROUNDINGS):
    t, i, sign = TYPES[real], "i64" if "ll" in whole else "i32", "u" if "u" in whole else "s"
    steps = _call("s", ROUNDINGS[mode][1], t, "%a") + f"%r = call {i} @llvm.fpto{sign}i.sat({t} %s)"
    _add(f"nvvm.{real}2{whole}.{mode}", i, [t], steps)
    _add(f"nvvm.{whole}2{real}.{mode}", t, [i], _rounded(mode, i, t, f"{sign}itofp {i} %x to {t}"))

for name, index in [("lo", 0), ("hi", 1)]:
    steps = f"%v = bitcast double %a to <2 x i32>\n%r = extractelement <2 x i32> %v, i32 {index}"
    _add(f"nvvm.d2i.{name}", "i32", ["double"], steps)
_add(
    "nvvm.lohi.i2d",
    "double",
    ["i32", "i32"],
    """%u = insertelement <2 x i32> poison, i32 %a, i32 0
%v = insertelement <2 x i32> %u, i32 %b, i32 1
%r = bitcast <2 x i32> %v to double""",
)


def _two_over_pi(bits):
    """Its first bits, from Machin's formula."""
    one = 1 << bits + 64

    def arc_cotangent(x):
        return sum((-1) ** k * (one // x ** (2 * k + 1)) // (2 * k + 1) for k in range(bits // 4))

    return (2 * one << bits) // (16 * arc_cotangent(5) - 4 * arc_cotangent(239))


# Segment %b of 53 bits of 2/pi, counted from the first bit that matters to %a.
_add(
    "amdgcn.trig.preop.f64",
    "double",
    ["double", "i32"],
    f"""%words = bitcast double %a to <2 x i32>
%high = extractelement <2 x i32> %words, i32 1
%signed = lshr i32 %high, 20
%exponent = and i32 %signed, 2047
%skipped = call i32 @llvm.usub.sat(i32 %exponent, i32 1077)
%segments = mul i32 %b, 53
%shift = add i32 %skipped, %segments
%wide = zext i32 %shift to i1280
%moved = shl i1280 {_two_over_pi(1280)}, %wide
%top = lshr i1280 %moved, 1227
%segment = trunc i1280 %top to i64
%real = sitofp i64 %segment to double
%huge = icmp uge i32 %exponent, 1968
%base = select i1 %huge, i32 75, i32 -53
%scale = sub i32 %base, %shift
%r = call double @llvm.ldexp(double %real, i32 %scale)""",
)


def _double_word(bits, arity, steps):
    """The steps compute %s from %wa, %wb and so on, which are twice as wide as the parameters."""
    word, wide = f"i{bits}", f"i{2 * bits}"
    pair = f"{{ {word}, {word} }}"
    widened = "".join(f"%w{name} = zext {word} %{name} to {wide}\n" for name in "abcd"[:arity])
    halves = f"""
%shifted = lshr {wide} %s, {bits}
%low = trunc {wide} %s to {word}
%high = trunc {wide} %shifted to {word}
%half = insertvalue {pair} poison, {word} %low, 0
%r = insertvalue {pair} %half, {word} %high, 1"""
    return _shim(pair, [word] * arity, widened + steps.replace("$", wide) + halves)


_JOINED = "%hb = shl $ %wb, 64\n%x = or $ %wa, %hb\n%hd = shl $ %wd, 64\n%y = or $ %wc, %hd\n"
_PRODUCT_AND_SUM = "%m = mul $ %wa, %wb\n%s = add $ %m, %wc"
# By words that only this piece of assembly has.
ASSEMBLY = {
    "rcp.approx.ftz.f32": MATH_SHIMS["nvvm.rcp.approx.f"],
    "rsqrt.approx.ftz.f64": MATH_SHIMS["nvvm.rsqrt.approx.d"],
    "sub.rn.f32": _shim("float", ["float"] * 2, "%r = fsub float %a, %b"),
    "sub.rn.f64": _shim("double", ["double"] * 2, "%r = fsub double %a, %b"),
    "setp.equ.f64": _shim(
        "double",
        ["double"] * 4,
        "%p = fcmp ueq double %a, %b\n%r = select i1 %p, double %c, double %d",
    ),
    "mad.lo.cc.u32   $0": _double_word(32, 3, _PRODUCT_AND_SUM),
    "{clo,chi}": _double_word(64, 3, _PRODUCT_AND_SUM),
    "mul.lo.u32      r0": _double_word(64, 2, "%s = mul $ %wa, %wb"),
    "add.cc.u32      r0": _double_word(64, 4, _JOINED + "%s = add $ %x, %y"),
    "sub.cc.u32      r0": _double_word(64, 4, _JOINED + "%s = sub $ %x, %y"),
}
MATH_SHIMS |= {f"nvvm.assembly{n}": shim for n, shim in enumerate(ASSEMBLY.values())}

# The CPU's back end calls these, which older versions of libgcc lack.
BFLOAT_ROUNDING = """
define bfloat @__truncsfbf2(float %x) {
%bits = bitcast float %x to i32
%kept = lshr i32 %bits, 16
%odd = and i32 %kept, 1
%nearly = add i32 %bits, 32767
%carried = add i32 %nearly, %odd
%high = lshr i32 %carried, 16
%short = trunc i32 %high to i16
%nan = fcmp uno float %x, %x
%chosen = select i1 %nan, i16 32704, i16 %short
%r = bitcast i16 %chosen to bfloat
ret bfloat %r
}
""" + "".join(
    f"""
define bfloat @{name}({wide} %x) {{
%near = fptrunc {wide} %x to float
%back = fpext float %near to {wide}
%size = call {wide} @llvm.fabs({wide} %x)
%reached = call {wide} @llvm.fabs({wide} %back)
%beyond = fcmp ogt {wide} %reached, %size
%inexact = fcmp one {wide} %reached, %size
%bits = bitcast float %near to i32
%step = zext i1 %beyond to i32
%sticky = zext i1 %inexact to i32
%inside = sub i32 %bits, %step
%odd = or i32 %inside, %sticky
%single = bitcast i32 %odd to float
%r = call bfloat @__truncsfbf2(float %single)
ret bfloat %r
}}
"""
    for name, wide in [("__truncdfbf2", "double"), ("__truncxfbf2", "x86_fp80")]
)
# libdevice relies on PTX's shifts, which give 0 for any amount beyond the width.
CLAMPED_SHIFT = """
define internal i64 @clampedShift(i64 %x, i64 %n) {
%beyond = icmp ugt i64 %n, 63
%shifted = shl i64 %x, %n
%r = select i1 %beyond, i64 0, i64 %shifted
ret i64 %r
}
"""


def with_math_for_the_cpu(ir):
    def intrinsic(match):
        known = (n for n, words in enumerate(ASSEMBLY) if words in match[1])
        return next((f"@llvm.nvvm.assembly{n}" for n in known), match[0])

    ir = re.sub(r'asm (?:sideeffect )?"([^"]*)", "[^"]*"', intrinsic, ir)
    # The GPUs order the zeros, and the CPU's minnum does not.
    ir = re.sub(r"(call [^@]*@llvm\.m(?:in|ax))num\.\w+", r"\1imumnum", ir)
    # The CPU would go through float, and round twice.
    ir = re.sub(
        r"%(\S+) = ([su]itofp .* to) (<\d+ x |)bfloat(>?)",
        r"%wide.\1 = \2 \3x86_fp80\4\n%\1 = fptrunc \3x86_fp80\4 %wide.\1 to \3bfloat\4",
        ir,
    )
    ir = re.sub(r"= shl i64 (%[\w.]+), (%[\w.]+)", r"= call i64 @clampedShift(i64 \1, i64 \2)", ir)
    return ir + CLAMPED_SHIFT + BFLOAT_ROUNDING * ("bfloat" in ir)
