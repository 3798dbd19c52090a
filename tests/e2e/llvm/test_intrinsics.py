"""LLVM's operations mean what its reference says, on every target."""

import functools
import json
import operator
import re

import numpy as np
import pytest

from e2e.llvm.intrinsics import BLOCK, STRICT, IntrinsicSweep
from harness.binaries import tool
from harness.devices import EMULATED, Program
from harness.hosts import FOUR_LANES
from harness.modules import CONVENTIONS, kernel
from harness.places import LLVM
from harness.readers import run_on_pocl
from harness.requirements import require_rocm

FLOATS = ["f16", "bf16", "f32", "f64"]
BUFFER = 'target("spirv.VulkanBuffer", [0 x i64], 12, 1)'
# sm_90 has an instruction for this, and the CPU rounds twice.
NOT_ON_THE_CPU = r"fma\(<bfloat"
NOT_IN_SPIRV = r"bfloat|i128"
NOT_IN_VULKAN = NOT_IN_SPIRV + r"|@llvm\.[\w.]*(sin|cos|tan|\.exp|\bexp|log|pow\b)[\w.]*\(<double"

sweep_of = functools.cache(IntrinsicSweep)


def caller(sweep, body="func.call @cases(%X, %Y, %i) : (memref<?xi64>, memref<?xi64>, i32) -> ()"):
    """A launch of the sweep, as MLIR, which has a plan for the hosts."""
    sizes = [array.size for array in sweep.arguments()]
    text = f"""func.func private @cases(memref<?xi64>, memref<?xi64>, i32)
func.func @sweep(%X: memref<?xi64>, %Y: memref<?xi64>) {{
  scf.forall (%b) in ({sweep.count // BLOCK}) {{
    scf.forall (%t) in ({BLOCK}) {{
      %n = affine.apply affine_map<(b, t) -> (b * {BLOCK} + t)>(%b, %t)
      %i = arith.index_cast %n : index to i32
      {body}
    }} {{mapping = [#gpu.thread<x>]}}
  }} {{mapping = [#gpu.block<x>]}}
  return
}}"""
    return re.sub(r"\?(xi64>, (?:%Y: )?memref<)\?", rf"{sizes[0]}\g<1>{sizes[1]}", text)


def library(sweep):
    return f"define void @cases(ptr %X, ptr %Y, i32 %T) {{\n{sweep.body()}\nret void\n}}"


def opencl_kernel(sweep):
    return f"""declare spir_func i64 @_Z13get_global_idj(i32)
define spir_kernel void @sweep(ptr addrspace(1) %X, ptr addrspace(1) %Y) {{
%Id = call spir_func i64 @_Z13get_global_idj(i32 0)
%T = trunc i64 %Id to i32
{sweep.body("ptr addrspace(1)")}
ret void
}}"""


def shader(sweep):
    def address(base, index):
        return f"call ptr addrspace(11) @llvm.spv.resource.getpointer({BUFFER} {base}, i32 {index})"

    bind = f"call {BUFFER} @llvm.spv.resource.handlefrombinding"
    return f"""@x = private constant [2 x i8] c"x\\00"
@y = private constant [2 x i8] c"y\\00"
define void @sweep() "hlsl.numthreads"="{BLOCK},1,1" "hlsl.shader"="compute" {{
%X = {bind}(i32 0, i32 0, i32 1, i32 0, ptr @x)
%Y = {bind}(i32 0, i32 1, i32 1, i32 0, ptr @y)
%T = call i32 @llvm.spv.thread.id.i32(i32 0)
{sweep.body("ptr addrspace(11)", address)}
ret void
}}"""


def run(program, sweep):
    operands, results = sweep.arguments()
    return program("sweep", operands.ravel(), results.ravel())[1].reshape(results.shape)


def assert_right(sweep, results, flushes=False):
    faults = sweep.faults(results, flushes)
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("device", ["32 lanes", "64 lanes", "cuda", "hip"])
@pytest.mark.parametrize(
    ("kind", "lanes", "level"),
    [*((kind, 1, "-O3") for kind in [*FLOATS, "i32", "i64"]), ("f32", 2, "-O0")],
)
def test_operations_in_a_linked_library_give_the_right_values(compiler, device, kind, lanes, level):
    sweep = sweep_of(kind, lanes, NOT_ON_THE_CPU if device == "32 lanes" else "^$")
    program = Program(
        compiler, caller(sweep), device, level, "--link", compiler.file(library(sweep))
    )
    assert_right(sweep, run(program, sweep))


@pytest.mark.parametrize("kind", ["bf16", "f64", "i8"])
def test_a_chip_without_16_bit_floats_rounds_to_bfloat(compiler, monkeypatch, kind):
    monkeypatch.setitem(EMULATED, "64 lanes", "gfx700")
    sweep = IntrinsicSweep(kind, unwanted=r"^(?!.*<bfloat>)")
    program = Program(compiler, caller(sweep), "64 lanes", "--link", compiler.file(library(sweep)))
    assert not re.search(r"(trunc|itofp) .* to bfloat|= fmul bfloat", program.compiled.text)
    assert_right(sweep, run(program, sweep))


SPIRV_SWEEPS = [("f32", 1, "-O3"), ("f64", 1, "-O3"), ("i8", 1, "-O3"), ("i33", 1, "-O3")]
SHADER_SWEEPS = [
    ("f16", 2, "-O0"),
    ("i1", 1, "-O3"),
    ("i4", 2, "-O0"),
    ("i32", 1, "-O3"),
    ("i64", 1, "-O3"),
]


@pytest.mark.parametrize(("kind", "lanes", "level"), SPIRV_SWEEPS)
def test_operations_give_the_right_values_on_opencl(compiler, folder, kind, lanes, level):
    sweep = sweep_of(kind, lanes, NOT_IN_SPIRV)
    spirv = compiler(opencl_kernel(sweep), "opencl", level).bytes
    operands, results = sweep.arguments()
    words = (array.ravel().view(np.int32).tolist() for array in (operands, results))
    got = run_on_pocl(folder, spirv, "sweep", sweep.count, *words)
    assert_right(sweep, np.array(got, np.int32).view(np.uint64).reshape(results.shape))


@pytest.mark.parametrize(("kind", "lanes", "level"), SPIRV_SWEEPS + SHADER_SWEEPS)
def test_operations_give_the_right_values_on_vulkan(compiler, monkeypatch, kind, lanes, level):
    if kind == "f64":
        monkeypatch.setenv(*FOUR_LANES)
    sweep = sweep_of(kind, lanes, NOT_IN_VULKAN)
    size = [array.size for array in sweep.arguments()]
    copy = f"%v = memref.load %X[%n] : memref<{size[0]}xi64>\nmemref.store %v, %Y[%n] : memref<{size[1]}xi64>"
    # The shader takes the place of a kernel with the same bindings.
    program = Program(compiler, caller(sweep, copy), "lavapipe")
    plan = json.loads(program.plan.read_text())
    plan["results"][0]["output"] = str(compiler(shader(sweep), "vulkan", level).path)
    program.plan.write_text(json.dumps(plan))
    assert_right(sweep, run(program, sweep), flushes=True)


def every_type_as_kernel(target, lanes):
    sweeps = [sweep_of(kind, lanes) for kind in [*FLOATS, "i8", "i64"]]
    space = "ptr addrspace(1)"
    return "\n".join(
        f"define {CONVENTIONS[target[:3]]} void @of_{sweep.kind.name}({space} %X, {space} %Y, i32 %T) "
        f"{{\n{sweep.body(space)}\nret void\n}}"
        for sweep in sweeps
    )


@pytest.mark.parametrize(
    ("target", "lanes", "flags"),
    [
        ("gfx700", 1, ["-O1"]),
        ("gfx90a", 2, ["--codegen-only"]),
        ("gfx1201", 1, ["-O0"]),
        ("sm_75", 2, ["-O0"]),
        ("sm_100", 1, ["--passes=function(instcombine<no-verify-fixpoint>)", "-O1"]),
    ],
)
def test_every_operation_compiles_for_old_and_new_chips(compiler, target, lanes, flags):
    require_rocm()
    assert len(compiler(every_type_as_kernel(target, lanes), target, *flags).kernel_names) == 6


def test_halves_and_vectors_compile_for_opencl(compiler):
    sweep = sweep_of("f16", 2, NOT_IN_SPIRV)
    assert "OpCapability Float16\n" in compiler(opencl_kernel(sweep), "opencl", "--emit=asm").text


def test_approximate_functions_of_halves_compile_for_vulkan(compiler):
    module = shader(sweep_of("f16", 1, NOT_IN_VULKAN)).replace("call half", "call afn half")
    assert " Log2 " in compiler(module, "vulkan", "--emit=asm").text


def applied(target, operation, kind="float", attributes=""):
    """A kernel that stores the operation's %r, of %x and %y."""
    body = f"""%p = getelementptr {kind}, ptr addrspace(1) %out, i32 %n
  %x = load {kind}, ptr addrspace(1) %out
  %y = load {kind}, ptr addrspace(1) %p
  {operation}
  store {kind} %r, ptr addrspace(1) %out"""
    return kernel(target, body, attributes=attributes)


# The emulator computes these rightly, so only their absence shows that they were lowered.
@pytest.mark.parametrize(
    ("target", "kind", "wrong"),
    [
        ("gfx942", "f16", r"@llvm\.(sin|cos|sincos|pow|powi)\."),
        ("gfx942", "bf16", r"@llvm\.(sin|cos|sincos|pow|powi)\.|fma\.bf16"),
        ("gfx942", "f32", r"@llvm\.(sin|cos|sincos|pow|powi)\."),
        ("sm_75", "f16", r"= frem|ldexp\.f16"),
        ("sm_75", "bf16", r"= frem|(exp2|fma)\.bf16"),
        ("sm_75", "f64", r"= frem"),
        ("sm_75", "i32", r"itofp i32 \S+ to bfloat"),
    ],
)
def test_what_a_back_end_gets_wrong_does_not_reach_it(compiler, target, kind, wrong):
    require_rocm()
    module = library(sweep_of(kind))
    assert re.search(wrong, compiler(module, target, "--emit=llvm", "--passes=verify").text)
    assert not re.search(wrong, compiler(module, target, "--emit=llvm", "-O0").text)


@pytest.mark.parametrize(
    ("target", "operation", "instruction"),
    [
        ("gfx942", "%r = call afn float @llvm.sin(float %x)", "v_sin_f32"),
        ("gfx942", "%r = call float @llvm.exp(float %x)", "v_exp_f32"),
        ("gfx942", "%r = call float @llvm.pow(float %x, float 2.0)", "v_mul_f32"),
        ("gfx942", "%r = call afn float @llvm.pow(float %x, float %y)", "v_log_f32"),
        ("gfx942", "%r = call afn float @llvm.powi(float %x, i32 %n)", "v_log_f32"),
        ("sm_90", "%r = call afn float @llvm.pow(float %x, float %y)", "lg2.approx"),
        ("gfx942", "%r = frem float %x, %y", "v_frexp_mant_f32"),
        ("sm_90", "%r = call afn float @llvm.cos(float %x)", "cos.approx"),
        ("sm_90", "%r = call float @llvm.exp2(float %x)", "ex2.approx"),
        ("sm_90", "%r = call float @llvm.powi(float %x, i32 3)", "mul.rn.f32"),
    ],
)
def test_what_is_right_or_allowed_needs_no_library(compiler, target, operation, instruction):
    module = applied(target, operation)
    assert instruction in compiler(module, target, "--emit=asm").text
    assert not re.search(
        "__ocml|__nv_", compiler(module, target, "--emit=llvm", "--codegen-only").text
    )


@pytest.mark.parametrize("device", ["32 lanes", "64 lanes"])
def test_an_approximate_power_of_a_negative_number_has_its_sign(compiler, device):
    require_rocm()
    powers = r"(?s)^(?!.*(pow\(<float> %a, <float> %b|powi\(<float> %a, i32 %n))"
    sweep = IntrinsicSweep("f32", unwanted=powers)
    power, whole_power = sweep.cases
    whole_power.ulps, exact = power.ulps, power.define
    # An approximation of the largest float may overflow.
    power.define = lambda a, b: [None if int(r) % 2**31 == 0x7F7FFFFF else r for r in exact(a, b)]
    approximate = library(sweep).replace("call float", "call afn float")
    # The hardware's logarithm of a negative number is NaN.
    assert "@llvm.fabs" in compiler(approximate, EMULATED[device], "--emit=llvm").text
    program = Program(compiler, caller(sweep), device, "--link", compiler.file(approximate))
    assert_right(sweep, run(program, sweep))


def test_ocmls_native_functions_stay_the_hardwares(compiler):
    require_rocm()
    module = applied("gfx942", "%r = call float @__ocml_native_sin_f32(float %x)")
    module += "declare float @__ocml_native_sin_f32(float)"
    assert "v_sin_f32" in compiler(module, "gfx942", "--emit=asm").text


@pytest.mark.parametrize("emit", ["binary", "kernels"])
def test_a_library_that_is_needed_only_after_optimization_is_linked(compiler, emit):
    require_rocm()
    # On this chip, bfloat becomes float after the optimizer.
    late = applied("gfx700", "%r = call bfloat @llvm.sin(bfloat %x)", "bfloat")
    early = applied("gfx700", "%r = call float @llvm.sin(float %x)").replace("@probe", "@early")
    module = late + late.replace("@probe", "@again") + early
    assert "@__ocml_sin_f32" in compiler(late, "gfx700", "--emit=llvm").text
    assert len(compiler(module, "gfx700", f"--emit={emit}").kernel_names) == 3


@pytest.mark.parametrize(
    ("target", "kind", "operation", "named"),
    [
        ("gfx942", "fp128", "fadd fp128 %x, %y", "'fadd' of fp128"),
        ("sm_90", "fp128", "call fp128 @llvm.sin(fp128 %x)", "'llvm.sin.f128'"),
        ("opencl", "bfloat", "fmul bfloat %x, %y", "'fmul' of bfloat"),
        (
            "sm_90",
            "i32",
            "add i32 %x, %y call void @llvm.set.rounding(i32 0)",
            "'llvm.set.rounding'",
        ),
        ("opencl", "i64", "call i64 @llvm.readcyclecounter()", "'llvm.readcyclecounter'"),
        ("opencl", "i128", "mul i128 %x, %y", "'mul' of i128"),
        ("opencl", "<4 x i24>", "mul <4 x i24> %x, %y", "'load' of integers of 24 bits"),
        ("sm_75", "i32", "call i32 @llvm.nvvm.redux.sync.add(i32 %x, i32 %y)", "'llvm.nvvm.redux"),
        (
            "gfx1030",
            "i32",
            "call i32 @llvm.amdgcn.cvt.sr.fp8.f32(float 1.0, i32 %x, i32 %y, i32 0)",
            "'llvm.amdgcn.cvt.sr",
        ),
        (
            "opencl",
            "<4 x i32>",
            "call <4 x i32> @llvm.vector.reverse(<4 x i32> %x)",
            "'llvm.vector",
        ),
    ],
)
def test_what_cannot_be_done_is_named_with_its_line(compiler, target, kind, operation, named):
    module = applied(target, f"%r = {operation}, !dbg !3", kind, "!dbg !2")
    module = module.replace("%out\n  %y", "%out, !dbg !3\n  %y")
    module += """!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!4}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: LineTablesOnly)
!1 = !DIFile(filename: "wide.c", directory: "")
!2 = distinct !DISubprogram(name: "probe", file: !1, unit: !0, spFlags: DISPFlagDefinition)
!3 = !DILocation(line: 41, scope: !2)
!4 = !{i32 2, !"Debug Info Version", i32 3}
"""
    result = compiler(module, target)
    assert f"function 'probe' uses {named}" in result.error
    assert "wide.c:41" in result.stderr


def from_opencl_c(folder, text):
    source, module = folder / "kernel.cl", folder / "kernel.bc"
    source.write_text(text)
    flags = ["--target=spirv64", "-cl-std=CL2.0", "-O2", "-Xclang", "-disable-llvm-passes"]
    tool(LLVM / "clang", *flags, "-c", "-emit-llvm", source, "-o", module)
    return module


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_opencl_c_with_printf_and_sums_in_closed_form(compiler, folder, level):
    text = """kernel void sums(int n, global int* out) {
  int narrow = 0;
  long wide = 0;
  for (int i = 0; i < n; ++i) narrow += i;
  for (long i = 0; i < n; ++i) wide += i * i;
  if (n < 0) printf("%s is %d\\n", "n", n);
  out[0] = narrow, out[1] = wide >> 32;
}"""
    module = from_opencl_c(folder, text)
    got = run_on_pocl(folder, compiler(module, "opencl", level).bytes, "sums", 64, 65536, [0, 0])
    assert got == [sum(range(65536)), sum(i * i for i in range(65536)) >> 32]


RARE_OPERATIONS = [
    ("bfloat", "%r = call nnan bfloat @llvm.minimum(bfloat %x, bfloat %y)"),
    ("<4 x bfloat>", "%m = call fast bfloat @llvm.vector.reduce.fmaximum(<4 x bfloat> %x)\n%r = insertelement <4 x bfloat> %y, bfloat %m, i32 0"),
    ("bfloat", f"%r = call bfloat @llvm.experimental.constrained.fadd(bfloat %x, bfloat %y, {STRICT})"),
    ("half", "%r = call half @llvm.arithmetic.fence(half %x)"),
    ("<2 x double>", "%s = fadd <2 x double> %x, %y\n%r = call <2 x double> @llvm.arithmetic.fence(<2 x double> %s)"),
    ("bfloat", "%r = call bfloat @llvm.arithmetic.fence(bfloat %x)"),
    ("i64", "%r = call i64 @llvm.udiv.fix.sat(i64 %x, i64 %y, i32 9)"),
    ("i256", "%n16 = trunc i256 %x to i16\n%h = bitcast i16 %n16 to half\n%r = fptosi half %h to i256"),
    ("<4 x float>", "%r = call <4 x float> @llvm.matrix.multiply(<4 x float> %x, <4 x float> %y, i32 2, i32 2, i32 2)"),
]  # fmt: skip


@pytest.mark.parametrize("target", ["gfx942", "sm_80"])
def test_rare_operations_that_a_back_end_lacks_compile(compiler, target):
    module = "".join(
        applied(target, operation, kind).replace("@probe", f"@rare{i}")
        for i, (kind, operation) in enumerate(RARE_OPERATIONS)
    )
    assert len(compiler(module, target, "-O1").kernel_names) == len(RARE_OPERATIONS)


def test_opencl_computes_in_wide_and_packed_integers(compiler, folder):
    x, y = 0xFEDCBA9876543210, 0x8765432112345679
    wide = x * y - (x << 70) + (y - 2**64)
    cases = {
        # The optimizer knows this for the upper half of a product in 128 bits.
        """%xl = and i64 %x, 4294967295 %xh = lshr i64 %x, 32 %yl = and i64 %y, 4294967295
        %yh = lshr i64 %y, 32 %ll = mul i64 %xl, %yl %hl = mul i64 %xh, %yl %lh = mul i64 %xl, %yh
        %hh = mul i64 %xh, %yh %c = lshr i64 %ll, 32 %t = add i64 %hl, %c %tl = and i64 %t, 4294967295
        %th = lshr i64 %t, 32 %u = add i64 %lh, %tl %uh = lshr i64 %u, 32 %s = add i64 %hh, %th
        %r = add i64 %s, %uh""": x * y >> 64,
        """%a = zext i64 %x to i128 %b = zext i64 %y to i128 %s = sext i64 %y to i128
        %p = mul i128 %a, %b %l = shl i128 %a, 70 %d = sub i128 %p, %l %w = add i128 %d, %s
        %h = ashr i128 %w, 75 %t = trunc i128 %h to i64 %c = icmp ult i128 %w, %p
        %e = zext i1 %c to i64 %r = xor i64 %t, %e""": (
            ((wide + 2**127) % 2**128 - 2**127) >> 75 ^ (wide % 2**128 < x * y)
        ),
        """%a = zext i64 %x to i65 %b = sext i64 %y to i65 %p = mul i65 %a, %b %w = sext i65 %p to i70
        %h = lshr i70 %w, 9 %r = trunc i70 %h to i64""": (
            ((x * (y - 2**64) + 2**64) % 2**65 - 2**64) % 2**70 >> 9
        ),
        "%v = load i24, ptr addrspace(1) %out %r = zext i24 %v to i64": x & 0xFFFFFF,
        """%v = trunc i64 %y to i40 store i64 -1, ptr addrspace(1) %to
        store volatile i40 %v, ptr addrspace(1) %to %r = load volatile i64, ptr addrspace(1) %to""": (
            y | -1 << 40
        ),
        """%b = trunc i64 %y to i8 %v = bitcast i8 %b to <2 x i4> %s = add <2 x i4> %v, <i4 7, i4 1>
        %p = bitcast <2 x i4> %s to i8 %r = zext i8 %p to i64""": 0x80,
        """%b = trunc i64 %y to i4 %v = bitcast i4 %b to <4 x i1> %s = zext <4 x i1> %v to <4 x i16>
        %r = bitcast <4 x i16> %s to i64""": 1 << 48 | 1,
        "%r = call i64 @llvm.clmul(i64 %x, i64 %y)": functools.reduce(
            operator.xor, (x * (y & 1 << bit) for bit in range(64))
        ),
    }
    body = """%x = load i64, ptr addrspace(1) %out
%second = getelementptr i64, ptr addrspace(1) %out, i32 1
%y = load i64, ptr addrspace(1) %second"""
    for row, case in enumerate(cases):
        text = f"%to = getelementptr i64, ptr addrspace(1) %out, i32 {row + 2}\n{case}\n"
        text += "store i64 %r, ptr addrspace(1) %to"
        body += "\n" + re.sub(r"%(?!(?:x|y|out)\b)(\w+)", rf"%\1.{row}", text)
    module = kernel("opencl", body).replace(
        "ptr addrspace(1) %out, i32 %n", "ptr addrspace(1) %out"
    )
    words = np.array([x, y] + [0] * len(cases), np.uint64).view(np.int32).tolist()
    got = run_on_pocl(folder, compiler(module, "opencl").bytes, "probe", 64, words)
    assert np.array(got, np.int32).view(np.uint64)[2:].tolist() == [
        value % 2**64 for value in cases.values()
    ]


def run_opencl_body(compiler, folder, body, words, level="-O3"):
    module = kernel("opencl", body).replace("%out, i32 %n)", "%out)")
    spirv = compiler(module, "opencl", level).bytes
    return run_on_pocl(folder, spirv, "probe", 64, words)


@pytest.mark.parametrize(("length", "level"), [(1, "-O3"), (5, "-O0"), (7, "-O3"), (32, "-O1")])
def test_opencl_computes_in_vectors_of_any_length(compiler, folder, length, level):
    kind = f"<{length} x i32>"
    body = f"""%slot = alloca {kind}
%x = load {kind}, ptr addrspace(1) %out, align 4
store {kind} %x, ptr %slot
%y = load {kind}, ptr %slot
%square = mul {kind} %x, %y
%second = getelementptr {kind}, ptr addrspace(1) %out, i32 1
store {kind} %square, ptr addrspace(1) %second, align 4
%sum = call i32 @llvm.vector.reduce.add({kind} %square)
%last = getelementptr i32, ptr addrspace(1) %out, i32 64
store i32 %sum, ptr addrspace(1) %last"""
    words = list(range(2, 67))
    got = run_opencl_body(compiler, folder, body, words, level)
    squares, second = [x * x for x in words[:length]], 1 << (length - 1).bit_length()
    words[second : second + length], words[64] = squares, sum(squares)
    assert got == words


def test_opencl_refuses_a_vector_of_an_odd_length_that_must_stay_whole(compiler):
    module = """define spir_kernel void @probe(ptr addrspace(1) %out, <5 x i32> %x) {
  store <5 x i32> %x, ptr addrspace(1) %out
  ret void
}"""
    assert "a vector whose length is not 2, 3, 4, 8 or 16" in compiler(module, "opencl").error


def test_opencl_has_every_atomic_update_and_rounds_to_nearest(compiler, folder):
    updates = [
        ("add", "i64 4294967297", [1, 2], [65, 66]),
        ("uinc_wrap", "i32 9", [3], [7]),
        ("udec_wrap", "i32 9", [3], [9]),
        ("usub_sat", "i32 2", [1000], [872]),
        ("usub_cond", "i32 7", [100], [2]),
        ("nand", "i32 -1", [5], [5]),
        ("fmaximum", "float 0.0", [-(2**31)], [0]),
    ]
    body, words = "", []
    for name, operand, before, _ in updates:
        body += f"""%{name} = getelementptr i32, ptr addrspace(1) %out, i32 {len(words)}
atomicrmw {name} ptr addrspace(1) %{name}, {operand} monotonic\n"""
        words += before
    body += f"""%mode = call i32 @llvm.get.rounding()
%last = getelementptr i32, ptr addrspace(1) %out, i32 {len(words)}
store i32 %mode, ptr addrspace(1) %last"""
    got = run_opencl_body(compiler, folder, body, [*words, 7])
    assert got == [word for *_, after in updates for word in after] + [1]


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_opencl_c_with_old_atomics_fences_sign_tests_and_structs(compiler, folder, level):
    text = """kernel void k(global int* out) {
  int t = get_global_id(0);
  atomic_inc(out);
  atom_dec(out + 1);
  atomic_min(out + 2, t - 9);
  atomic_max((global uint*)out + 3, (uint)(t - 9));
  atomic_xchg((global float*)out + 4, 1.0f);
  mem_fence(CLK_GLOBAL_MEM_FENCE);
  read_mem_fence(CLK_LOCAL_MEM_FENCE);
  write_mem_fence(CLK_GLOBAL_MEM_FENCE);
  int4 v = (int4)(t) - (int4)(3, 5, 8, 20);
  atomic_add(out + 5, any(v));
  atomic_add(out + 6, all(v));
  atomic_add(out + 7, any(v.y));
  struct { int a[2]; int b; } s = {{1, 2}, t};
  s.a[t & 1] = 10;
  atomic_add(out + 8, s.a[0]);
}"""
    module = from_opencl_c(folder, text)
    got = run_on_pocl(folder, compiler(module, "opencl", level).bytes, "k", 64, [0] * 9)
    assert got == [64, -64, -9, -1, 0x3F800000, 20, 3, 5, 32 * 11]


def test_opencl_masks_prefetches_and_gathers_pointers(compiler, folder):
    pointer = "ptr addrspace(1)"
    body = f"""call void @llvm.prefetch.p1({pointer} %out, i32 0, i32 3, i32 1)
%both = getelementptr i32, {pointer} %out, <2 x i32> <i32 0, i32 5>
%v = call <2 x i32> @llvm.masked.gather.v2i32.v2p1(<2 x {pointer}> align 4 %both, <2 x i1> splat (i1 1), <2 x i32> poison)
%odd = getelementptr i8, {pointer} %out, i32 13
%even = call {pointer} @llvm.ptrmask.p1.i64({pointer} %odd, i64 -8)
store <2 x i32> %v, {pointer} %even"""
    assert run_opencl_body(compiler, folder, body, [1, 2, 3, 4, 5, 6], "-O0") == [1, 2, 1, 6, 5, 6]


def test_opencl_c_converts_between_all_integers(compiler, folder):
    kinds = {"char": np.int8, "short": np.int16, "int": np.int32, "long": np.int64}
    kinds |= {"u" + name: np.dtype(kind).str.replace("i", "u") for name, kind in kinds.items()}
    inputs = [-7, 100, 200, -40000, 2**31 + 5, -(2**63)]

    def wrapped(value, name):
        limits = np.iinfo(kinds[name])
        return (value - limits.min) % 2**limits.bits + limits.min

    calls, expected = [], []
    for source in kinds:
        for to, kind in kinds.items():
            calls += [f"convert_{to}(({source})x)", f"convert_{to}2_sat(({source}2)({source})x).y"]
            values, limits = [wrapped(x, source) for x in inputs], np.iinfo(kind)
            expected += [wrapped(value, to) for value in values]
            expected += [min(max(value, limits.min), limits.max) for value in values]
    calls.append("ldexp((float2)convert_float((float)(char)x), 3).y")
    expected += [wrapped(x, "char") * 8 for x in inputs]
    calls.append("convert_double((uint)x) + convert_double(convert_float((short)x))")
    expected += [wrapped(x, "uint") + wrapped(x, "short") for x in inputs]
    stores = "".join(f"out[{len(inputs) * (i + 1)} + t] = {call};" for i, call in enumerate(calls))
    text = f"""kernel void k(global long* out) {{
int t = get_global_id(0); if (t >= {len(inputs)}) return; long x = out[t]; {stores} }}"""
    words = np.array(inputs + [0] * len(expected), np.int64).view(np.int32).tolist()
    spirv = compiler(from_opencl_c(folder, text), "opencl").bytes
    got = np.array(run_on_pocl(folder, spirv, "k", 64, words), np.int32).view(np.int64)
    assert got[len(inputs) :].tolist() == [wrapped(value, "long") for value in expected]


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_opencl_chooses_between_whole_structs(compiler, folder, level):
    kind, pointer = "{i32, [2 x i32]}", "ptr addrspace(1)"
    body = f"""%second = getelementptr {kind}, {pointer} %out, i32 1
%third = getelementptr {kind}, {pointer} %out, i32 2
%a = load {kind}, {pointer} %out
%b = load {kind}, {pointer} %second
%first = load i32, {pointer} %out
%one = icmp eq i32 %first, 1
%chosen = select i1 %one, {kind} %b, {kind} %a
br i1 %one, label %then, label %end
then:
%frozen = freeze {kind} %chosen
br label %end
end:
%r = phi {kind} [%a, %0], [%frozen, %then]
store {kind} %r, {pointer} %third"""
    got = run_opencl_body(compiler, folder, body, [1, 2, 3, 4, 5, 6, 0, 0, 0], level)
    assert got[6:] == [4, 5, 6]
