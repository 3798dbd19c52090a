"""MLIR input: the examples, the launch plan, and what is an error."""

import re

import numpy as np
import pytest

from harness.binaries import kernel_names, tool
from harness.devices import EVERYWHERE, ON_THE_CPU, Program, Sequential, assert_same, numbers
from harness.inputs import run_front_end
from harness.modules import EXAMPLES
from harness.places import LLVM
from harness.readers import comgr_kernel_names
from harness.requirements import require_rocm
from harness.split_modules import EVERY_KERNEL

MLIR = EXAMPLES / "mlir"
TARGETS = ["gfx942", "sm_90", "vulkan"]
F, I = np.float32, np.int32  # noqa: E741
RUNNABLE = [
    p for p in sorted(MLIR.glob("*.mlir")) if not p.name.startswith(("extern", "spirv-vectors"))
]


def per_thread(body, signature, threads=8):
    return f"func.func @f({signature}) {{\nscf.forall (%t) in ({threads}) {{\n{body}\n}} {{mapping = [#gpu.thread<x>]}}\nreturn\n}}"


@pytest.mark.parametrize("target", [*TARGETS, "gfx1100", "gfx1201", "vulkan1.1"])
@pytest.mark.parametrize("example", RUNNABLE, ids=lambda path: path.stem)
def test_each_example_compiles_for_each_vendor(compiler, example, target):
    require_rocm()
    result = compiler(example, target)
    launched = {launch["kernel"] for launch in result.launches}
    assert kernel_names(result.path) == set(result.kernel_names) == launched != set()
    assert 0.95 <= sum(row["seconds"] for row in result.passes) / result.seconds <= 1
    assert ("mlir", "bind-gpu-loops") in {(row["stage"], row["name"]) for row in result.passes}
    if target.startswith("gfx"):
        assert set(comgr_kernel_names(result.bytes)) == launched
    if target.startswith("vulkan"):
        tool(
            "spirv-val", "--target-env", "vulkan1.3" if target == "vulkan" else target, result.path
        )


SEQUENTIAL = {
    "bind-saxpy": ("saxpy", [[2.5, numbers(F, 1000), numbers(F, 1000, seed=1)]]),
    "bind-dynamic": (
        "square_plus_one",
        [[numbers(F, n), numbers(F, n + 3)] for n in (0, 1, 128, 300)],
    ),
    "bind-barrier": ("reverse_rows", [[numbers(I, 4, 64), numbers(I, 4, 64, seed=1)]]),
    "bind-uneven": (
        "uneven",
        [[numbers(I, 6, 64), numbers(I, 6), numbers(I, 6, 100), numbers(I, 6, 16)]],
    ),
    "shrink-shared": ("power_sum", [[numbers(I, 8, 32), numbers(I, 8, 32, seed=1)]]),
}


@pytest.mark.parametrize("device", EVERYWHERE)
@pytest.mark.parametrize("name", SEQUENTIAL)
def test_an_example_computes_its_sequential_meaning(compiler, folder, name, device):
    function, calls = SEQUENTIAL[name]
    program, expected = (
        Program(compiler, MLIR / f"{name}.mlir", device),
        Sequential(MLIR / f"{name}.mlir", folder),
    )
    for arguments in calls:
        assert_same(program(function, *arguments), expected(function, *arguments))


@pytest.mark.parametrize("device", EVERYWHERE)
def test_subgroup_operations(compiler, device):
    rows = numbers(F, 4, 200).round()
    _, best = Program(compiler, MLIR / "spirv-argmax.mlir", device)(
        "row_argmax", rows, numbers(I, 4), grid=4
    )
    assert list(best) == list(rows.argmax(axis=1))


@pytest.mark.parametrize("device", ["lavapipe", "cuda", "hip"])
def test_an_outlined_kernel_runs_from_its_launch(compiler, device):
    x = numbers(F, 1024, 256, low=-3, high=3)
    assert_same(
        Program(compiler, MLIR / "outlined-gelu.mlir", device)("gelu", x, x), [x, x * np.tanh(x)]
    )


@pytest.mark.parametrize(
    ("target", "places"),
    [
        (
            "gfx942",
            [{"offset": 0}, {"offset": 8}, {"offset": 16, "size": 8}, {"offset": 24, "size": 8}],
        ),
        (
            "vulkan",
            [{"binding": 0}, {"binding": 1}, {"offset": 0, "size": 4}, {"offset": 4, "size": 4}],
        ),
    ],
)
def test_the_plan_gives_sizes_as_expressions_and_each_arguments_place(compiler, target, places):
    result = compiler(MLIR / "bind-dynamic.mlir", target)
    (launch,) = result.launches
    most = 65535 if target == "vulkan" else (2**32 - 1) // 128
    assert launch["grid"] == [f"min(ceildiv(dim(arg0,0),128),{most})", 1, 1]
    assert launch["block"] == [128, 1, 1]
    assert [a["value"] for a in launch["arguments"]] == [
        "arg0",
        "arg1",
        "dim(arg0,0)",
        "dim(arg1,0)",
    ]
    assert all(
        place.items() <= a.items() for place, a in zip(places, launch["arguments"], strict=True)
    )
    assert result.functions[0]["parameters"][0] == {
        "type": "f32",
        "bytes": 4,
        "buffer": True,
        "shape": [-1],
    }


def test_a_host_function_that_no_plan_can_express_gets_a_warning(compiler):
    text = (MLIR / "outlined-gelu.mlir").read_text()
    looped = re.sub(r"(gpu.launch_func.*)", r"scf.for %i = %c0 to %c256 step %c1 {\n\1\n}", text)
    result = compiler(looped, "vulkan")
    assert "warning: a launch plan cannot express this" in result.stderr
    assert [(launch["function"], launch["grid"]) for launch in result.launches] == [
        ("gelu_kernel", [])
    ]


@pytest.mark.parametrize("device", ON_THE_CPU)
def test_gpu_launch_is_outlined_and_kernels_of_one_name_stay_apart(compiler, device):
    launch = """gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
      threads(%tx, %ty, %tz) in (%sx = %c8, %sy = %c1, %sz = %c1) {
    %v = memref.load %x[%tx] : memref<8xi32>
    %w = arith.OP %v, %k : i32
    memref.store %w, %x[%tx] : memref<8xi32>
    gpu.terminator
  }\n"""
    module = "func.func @f(%x: memref<8xi32>, %k: i32) {\n%c1 = arith.constant 1 : index\n%c8 = arith.constant 8 : index\n"
    module += launch.replace("OP", "addi") + launch.replace("OP", "muli") + "return\n}"
    x = numbers(I, 8)
    assert_same(Program(compiler, module, device)("f", x, -3), [(x - 3) * -3, -3])


@pytest.mark.parametrize("device", ON_THE_CPU)
@pytest.mark.parametrize("kind", ["i8", "i16", "i64", "f16", "f64"])
def test_an_element_keeps_its_type(compiler, device, kind):
    add = "addf" if kind[0] == "f" else "addi"
    body = f"%v = memref.load %x[%t] : memref<8x{kind}>\n%w = arith.{add} %v, %v : {kind}\nmemref.store %w, %x[%t] : memref<8x{kind}>"
    x = numbers(kind.replace("i", "int").replace("f", "float"), 8)
    assert_same(
        Program(compiler, per_thread(body, f"%x: memref<8x{kind}>"), device)("f", x), [x + x]
    )


@pytest.mark.parametrize("device", ON_THE_CPU)
def test_scalars_of_each_size_find_their_places(compiler, device):
    body = """%b64 = arith.extsi %b : i8 to i64
  %d64 = arith.fptosi %d : f64 to i64
  %sum = arith.addi %b64, %d64 : i64
  %v = arith.select %flag, %sum, %wide : i64
  memref.store %v, %x[%t] : memref<8xi64>"""
    program = Program(
        compiler,
        per_thread(body, "%flag: i1, %b: i8, %x: memref<8xi64>, %d: f64, %wide: i64"),
        device,
    )
    for flag, expected in ((1, 997), (0, 1 << 40)):
        assert set(program("f", flag, -3, numbers(np.int64, 8), 1000.0, 1 << 40)[2]) == {expected}


VIEWS = """func.func @f(%x: memref<?x?xi32>, %y: memref<4x6xi32, strided<[?, 1], offset: ?>>) {
  %c1 = arith.constant 1 : index
  %width = memref.dim %x, %c1 : memref<?x?xi32>
  %inner = memref.subview %x[1, 2] [4, 6] [1, 2] : memref<?x?xi32> to memref<4x6xi32, strided<[?, 2], offset: ?>>
  scf.forall (%b) in (4) {
    %tile = memref.alloca() : memref<2x3xi32>
    %flat = memref.collapse_shape %tile [[0, 1]] : memref<2x3xi32> into memref<6xi32>
    scf.forall (%t) in (6) {
      %v = memref.load %inner[%b, %t] : memref<4x6xi32, strided<[?, 2], offset: ?>>
      memref.store %v, %flat[%t] : memref<6xi32>
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%t) in (6) {
      %i = affine.apply affine_map<(t) -> (t mod 2)>(%t)
      %j = affine.apply affine_map<(t) -> (t floordiv 2)>(%t)
      %v = memref.load %tile[%i, %j] : memref<2x3xi32>
      %w = arith.index_cast %width : index to i32
      %sum = arith.addi %v, %w : i32
      memref.store %sum, %y[%b, %t] : memref<4x6xi32, strided<[?, 1], offset: ?>>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}"""
VECTORS = per_thread(
    """%c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %pad = arith.constant 0.0 : f32
  %row = vector.load %x[%t, %c0] : memref<8x16xf32>, vector<16xf32>
  %half = vector.transfer_read %x[%t, %t], %pad {in_bounds = [true]} : memref<8x16xf32>, vector<8xf32>
  %a:8 = vector.to_elements %half : vector<8xf32>
  %made = vector.from_elements %a#7, %a#6, %a#5, %a#4, %a#3, %a#2, %a#1, %a#0 : vector<8xf32>
  %grown = scf.for %i = %c0 to %c3 step %c1 iter_args(%acc = %made) -> vector<8xf32> {
    %next = vector.fma %acc, %half, %made : vector<8xf32>
    scf.yield %next : vector<8xf32>
  }
  %square = vector.shape_cast %row : vector<16xf32> to vector<2x8xf32>
  %turned = vector.transpose %square, [1, 0] : vector<2x8xf32> to vector<8x2xf32>
  %sums = vector.multi_reduction <add>, %turned, %grown [1] : vector<8x2xf32> to vector<8xf32>
  %most = vector.reduction <maximumf>, %row : vector<16xf32> into f32
  %marked = vector.insert %most, %sums[%t] : f32 into vector<8xf32>
  %out = vector.shuffle %marked, %made [0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15] : vector<8xf32>, vector<8xf32>
  vector.store %out, %y[%t, %c0] : memref<8x16xf32>, vector<16xf32>""",
    "%x: memref<8x16xf32>, %y: memref<8x16xf32>",
)
HELPERS = """func.func private @both(%a: i32, %b: i32) -> (i32, i32) {
  %sum = arith.addi %a, %b : i32
  %up = arith.ceildivsi %a, %b : i32
  return %sum, %up : i32, i32
}
""" + per_thread(
    """%seven = arith.constant 7 : i32
  affine.for %k = 0 to 4 {
    %v = memref.load %x[%t, %k] : memref<8x4xi32>
    %r:2 = func.call @both(%v, %seven) : (i32, i32) -> (i32, i32)
    %down = scf.while (%n = %r#0) : (i32) -> i32 {
      %more = arith.cmpi sgt, %n, %seven : i32
      scf.condition(%more) %n : i32
    } do {
    ^bb0(%n: i32):
      %less = arith.subi %n, %seven : i32
      scf.yield %less : i32
    }
    %w = arith.muli %down, %r#1 : i32
    memref.store %w, %x[%t, %k] : memref<8x4xi32>
  }""",
    "%x: memref<8x4xi32>",
)


@pytest.mark.parametrize("device", EVERYWHERE)
@pytest.mark.parametrize(
    ("module", "arguments"),
    [
        (VIEWS, [numbers(I, 6, 15), numbers(I, 4, 6)]),
        (VECTORS, [numbers(F, 8, 16, low=-2, high=2), numbers(F, 8, 16)]),
        (HELPERS, [numbers(I, 8, 4)]),
    ],
    ids=["views", "wide vectors", "helpers and serial loops"],
)
def test_a_feature_computes_its_sequential_meaning(compiler, folder, module, arguments, device):
    assert_same(
        Program(compiler, module, device)("f", *arguments),
        Sequential(module, folder)("f", *arguments),
    )


UNARY = [
    "absf",
    "acos",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "cbrt",
    "ceil",
    "cos",
    "cosh",
    "erf",
    "erfc",
    "exp",
    "exp2",
    "expm1",
    "floor",
    "log",
    "log10",
    "log1p",
    "log2",
    "round",
    "roundeven",
    "rsqrt",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
    "trunc",
]


def test_math_runs_on_vulkan_and_compiles_for_the_others(compiler, folder):
    require_rocm()
    calls = [f"math.{name} %v" for name in UNARY] + [
        f"math.{n} %v, %v" for n in ("atan2", "powf", "copysign")
    ]
    buffer = f"memref<{len(calls)}x8xf32>"
    body = ["%v = memref.load %x[%t] : memref<8xf32>"]
    for i, call in enumerate(calls):
        body += [
            f"%i{i} = arith.constant {i} : index",
            f"%r{i} = {call} : f32",
            f"memref.store %r{i}, %y[%i{i}, %t] : {buffer}",
        ]
    module = per_thread("\n".join(body), f"%x: memref<8xf32>, %y: {buffer}")
    arguments = numbers(F, 8, low=0.05, high=0.95), numbers(F, len(calls), 8)
    assert_same(
        Program(compiler, module, "lavapipe")("f", *arguments),
        Sequential(module, folder)("f", *arguments),
        1e-3,
    )
    assert compiler(module, "gfx942,sm_90").status == 0


@pytest.fixture
def ext_library(folder):
    return lambda target: run_front_end(
        EXAMPLES / "ext_library.cu", target, folder / f"ext.{target}.bc"
    )


@pytest.mark.parametrize("device", ["32 lanes", "64 lanes"])
def test_several_results_of_an_external_function(compiler, ext_library, device):
    library = ext_library("sm_90" if device == "32 lanes" else "gfx942")
    x = numbers(I, 64)
    program = Program(compiler, MLIR / "extern-results.mlir", device, "--link", library)
    assert_same(program("split_weeks", x, x, x), [x, np.trunc(x / 7), np.fmod(x, 7)])


@pytest.mark.parametrize("target", TARGETS[:2])
def test_sincos_comes_from_the_vendors_library(compiler, ext_library, target):
    require_rocm()
    example, link = MLIR / "extern-sincos.mlir", ["--link", ext_library(target)]
    assert kernel_names(compiler(example, target, *link).path) == {"trig_table"}
    ir = compiler(example, target, *link, "--emit=llvm").text
    assert (
        "@ext_" not in ir.replace("@ext_sincos.", "") and len(re.findall(r"store float", ir)) == 3
    )
    assert "'ext_" in compiler(example, target).error

    name = "__ocml_sincos_f32" if target == "gfx942" else "__nv_sincosf"
    body = f"""%v = memref.load %x[%t] : memref<8xf32>
  %s, %c = func.call @{name}(%v) : (f32) -> (f32, f32)
  %r = arith.subf %s, %c : f32
  memref.store %r, %x[%t] : memref<8xf32>"""
    direct = f"func.func private @{name}(f32) -> (f32, f32)\n" + per_thread(
        body, "%x: memref<8xf32>"
    )
    assert compiler(direct, target).kernels[0]["scratch_bytes"] <= 32


@pytest.mark.parametrize("device", ["cuda", "hip"])
def test_sincos_on_a_gpu(compiler, ext_library, device):
    program = Program(compiler, MLIR / "bind-saxpy.mlir", device)
    library = ext_library(program.compiled.target)
    x = numbers(F, 64, low=-3, high=3)
    program = Program(compiler, MLIR / "extern-sincos.mlir", device, "--link", library)
    assert_same(program("trig_table", x, x, x, x, x), [x, np.sin(x), np.cos(x), np.exp(x), x])


@pytest.mark.parametrize("target", TARGETS[:2])
def test_an_external_signature_is_checked_against_the_library(compiler, target):
    library = compiler.file("define void @ext_divmod(i32 %a, i32 %b, ptr %q) {\nret void\n}")
    error = compiler(MLIR / "extern-results.mlir", target, "--link", library).error
    assert re.search("'ext_divmod' with the signature", error)


@pytest.mark.parametrize(
    ("target", "operation", "name"),
    [
        ("gfx942", "%v = nvvm.read.ptx.sreg.tid.x : i32", "nvvm.read.ptx.sreg.tid.x"),
        ("sm_90", "%v = rocdl.workitem.id.x : i32", "rocdl.workitem.id.x"),
        ("vulkan", "%v = nvvm.read.ptx.sreg.tid.x : i32", "nvvm.read.ptx.sreg.tid.x"),
        ("sm_90", "%v = spirv.IAdd %n, %n : i32", "spirv.IAdd"),
        (
            "vulkan",
            "%w = arith.extsi %n : i32 to i128\n%q = arith.divsi %w, %big : i128\n%v = arith.trunci %q : i128 to i32",
            "i128",
        ),
    ],
)
def test_an_operation_that_the_target_cannot_take_is_named_with_its_line(
    compiler, target, operation, name
):
    signature = "%x: memref<8xi32>, %n: i32" + (", %big: i128" if "%big" in operation else "")
    result = compiler(
        per_thread(operation + "\nmemref.store %v, %x[%t] : memref<8xi32>", signature), target
    )
    assert name in result.error
    assert result.diagnostics[0]["line"] == (1 if "%big" in operation else 3)


def test_what_else_mlir_cannot_do_says_so(compiler):
    saxpy = MLIR / "bind-saxpy.mlir"
    assert "opencl" in compiler(saxpy, "opencl").error
    assert "-t" in compiler(saxpy, None).error
    assert "LLVM IR" in compiler(saxpy, "vulkan", "--emit=llvm").error
    assert "ext_divmod" in compiler(MLIR / "extern-results.mlir", "vulkan").error
    assert "no kernel" in compiler(MLIR / "spirv-vectors.mlir", "sm_90").error
    assert "tosa" in compiler("func.func @f() {\ntosa.yield\n}", "sm_90").error
    assert "MLIR input" in compiler(EXAMPLES / "saxpy.nvptx.ll", "sm_90", "--emit=mlir").error


@pytest.mark.parametrize("target", TARGETS)
def test_bytecode_and_emitted_mlir_give_the_same_binary(compiler, folder, target):
    example = MLIR / "bind-uneven.mlir"
    tool(LLVM / "mlir-opt", "--emit-bytecode", example, "-o", folder / "bytecode")
    direct = compiler(example, target)
    for other in (folder / "bytecode", compiler(example, target, "--emit=mlir").path):
        again = compiler(other, target)
        assert (again.bytes, again.launches) == (direct.bytes, direct.launches)


@pytest.mark.parametrize(
    "pipeline",
    ["cse", "builtin.module(func.func(cse), canonicalize{top-down=false max-iterations=2})"],
)
def test_a_pipeline_replaces_the_optimization_but_not_what_the_target_needs(compiler, pipeline):
    result = compiler(MLIR / "shrink-shared.mlir", "sm_90", "--passes", pipeline)
    assert "shrink-gpu-buffers" not in {row["name"] for row in result.passes}
    assert (
        result.kernels[0]["shared_bytes"]
        == 8 * compiler(MLIR / "shrink-shared.mlir", "sm_90").kernels[0]["shared_bytes"]
    )
    assert (
        "scf.forall"
        in compiler(MLIR / "shrink-shared.mlir", None, "--passes", pipeline, "--emit=mlir").text
    )


@pytest.mark.parametrize(
    "pipeline",
    [
        "builtin.module(gpu.module(gpu.func(print-ir)))",
        "inline{default-pipeline=print-ir}",
        "cse,composite-fixed-point-pass{pipeline=print-ir}",
        "canonicalize{disable-patterns={a}},view-op-graph",
        "convert-scf-to-cf",
    ],
)
def test_mlir_passes_are_checked_at_any_depth(compiler, pipeline):
    assert "not allowed" in compiler(MLIR / "bind-saxpy.mlir", "sm_90", "--passes", pipeline).error


def test_mlir_is_split_and_cached_by_kernel(start):
    text = (MLIR / "bind-uneven.mlir").read_text()
    copies = [text.replace("@uneven", f"@k{i}") for i in range(8)]
    compiler = start().always(EVERY_KERNEL)
    assert compiler("".join(copies), "gfx942").was_split
    copies[3] = copies[3].replace("100 : i32", "101 : i32")
    edited = compiler("".join(copies), "gfx942")
    assert edited.compiled_kernels == ["k3"] and len(edited.launches) == 8


def test_a_target_attribute_names_the_target_of_a_kernel_in_the_llvm_dialect(compiler):
    module = """gpu.module @m [#nvvm.target<chip = "sm_80">] {
  llvm.func @k(%out: !llvm.ptr) attributes {gpu.kernel, nvvm.kernel} {
    %t = nvvm.read.ptx.sreg.tid.x : i32
    llvm.store %t, %out : i32, !llvm.ptr
    llvm.return
  }
}"""
    result = compiler(module, None)
    assert (result.target, result.kernel_names) == ("sm_80", ["k"])
