"""LLVM's operations mean what its reference says, on every target."""

import functools
import json
import re

import numpy as np
import pytest

from devices import EMULATED, Program
from intrinsics import BLOCK, IntrinsicSweep
from kit.binaries import tool
from kit.places import LLVM
from readers import run_on_pocl
from support import CONVENTIONS, kernel, require_rocm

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
def test_operations_give_the_right_values_on_vulkan(compiler, kind, lanes, level):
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


def test_an_approximate_power_of_a_negative_number_has_its_sign(compiler):
    require_rocm()
    sweep = IntrinsicSweep("f32", unwanted=r"^(?!.*pow\(<float> %a, <float> %b)")
    approximate = library(sweep).replace("call float", "call afn float")
    # The hardware's logarithm of a negative number is NaN.
    assert "@llvm.fabs" in compiler(approximate, "gfx942", "--emit=llvm").text
    program = Program(compiler, caller(sweep), "64 lanes", "--link", compiler.file(approximate))
    assert_right(sweep, run(program, sweep))


def test_ocmls_native_functions_stay_the_hardwares(compiler):
    require_rocm()
    module = applied("gfx942", "%r = call float @__ocml_native_sin_f32(float %x)")
    module += "declare float @__ocml_native_sin_f32(float)"
    assert "v_sin_f32" in compiler(module, "gfx942", "--emit=asm").text


def test_an_intrinsic_that_the_optimizer_makes_gets_its_library(compiler):
    require_rocm()
    # The optimizer makes powi of this, where the hardware's approximation would have done.
    made = "%i = sitofp i32 %n to float\n%r = call fast float @llvm.pow(float %x, float %i)"
    module = applied("gfx942", made)
    assert "@__ocml_pown_f32" in compiler(module, "gfx942", "--emit=llvm").text
    assert compiler(module, "gfx942").kernel_names == ["probe"]


@pytest.mark.parametrize(
    ("target", "kind", "operation", "named"),
    [
        ("gfx942", "fp128", "fadd fp128 %x, %y", "'fadd' of fp128"),
        ("sm_90", "fp128", "call fp128 @llvm.sin(fp128 %x)", "'llvm.sin.f128'"),
        ("opencl", "bfloat", "fmul bfloat %x, %y", "'fmul' of bfloat"),
        ("opencl", "i128", "mul i128 %x, %y", "'mul' of i128"),
        ("opencl", "i24", "mul i24 %x, %y", "'load' of integers of 24 bits"),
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


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_opencl_c_with_printf_and_sums_in_closed_form(compiler, folder, level):
    source, module = folder / "sums.cl", folder / "sums.bc"
    source.write_text("""kernel void sums(int n, global int* out) {
  int narrow = 0;
  long wide = 0;
  for (int i = 0; i < n; ++i) narrow += i;
  for (long i = 0; i < n; ++i) wide += i * i;
  if (n < 0) printf("%s is %d\\n", "n", n);
  out[0] = narrow, out[1] = wide >> 32;
}""")
    flags = ["--target=spirv64", "-cl-std=CL2.0", "-O2", "-Xclang", "-disable-llvm-passes"]
    tool(LLVM / "clang", *flags, "-c", "-emit-llvm", source, "-o", module)
    got = run_on_pocl(folder, compiler(module, "opencl", level).bytes, "sums", 64, 65536, [0, 0])
    assert got == [sum(range(65536)), sum(i * i for i in range(65536)) >> 32]
