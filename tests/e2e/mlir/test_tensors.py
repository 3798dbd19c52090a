"""Functions on tensors, linalg and plain loop nests, against NumPy and the sequential meaning."""

import math
import os
import re

import numpy as np
import pytest

from e2e.mlir.buffer_programs import RandomLoops
from e2e.mlir.tensor_programs import RandomFunction
from harness.binaries import tool
from harness.devices import EVERYWHERE, ON_THE_CPU, Program, Sequential, assert_same, numbers
from harness.ml_kernels import KERNELS, eighths
from harness.places import LLVM, ROOT
from harness.tensors import Function

INPUTS = ROOT / "tests/inputs/tensors"
TARGETS = ["gfx942", "sm_90", "vulkan"]
SEEDS = range(int(os.environ.get("PASSMILL_TEST_SEEDS", "45")))


def check(compiler, function, device, *flags, tolerance=1e-5):
    program = Program(compiler, function.text, device, *flags)
    assert_same(program("f", *function.before()), function.after(), tolerance)
    return program.compiled


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_function_on_tensors(compiler, seed):
    function = RandomFunction(seed)
    check(compiler, function, ON_THE_CPU[seed % 3], *function.alignment_flags() * (seed % 2))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_loops_on_buffers(compiler, folder, seed):
    loops = RandomLoops(seed)
    assert_same(
        Program(compiler, loops.text, ON_THE_CPU[seed % 3])("f", *loops.arguments()),
        Sequential(loops.text, folder)("f", *loops.arguments()),
    )


@pytest.mark.parametrize("device", EVERYWHERE)
@pytest.mark.parametrize("name", KERNELS)
def test_a_usual_kernel_is_one_launch_with_no_temporary(compiler, name, device):
    for shape, dynamic in [((37, 136), ()), ((70, 301), (0, 1) if name != "matmul" else (0,))]:
        function = KERNELS[name](*shape, dynamic)
        compiled = check(compiler, function, device, *function.alignment_flags())
        if name.endswith("sum") and dynamic:
            continue
        assert len(compiled.launches) == 1
        assert compiled.functions[0]["scratch"] == []
        assert not compiled.diagnostics


def softmax(x):
    powers = np.exp(x - x.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def assert_gives(program, name, arguments, *results, tolerance=1e-5):
    after = program(name, *arguments, *(np.ones_like(result) for result in results))
    assert_same(after, [*arguments, *results], tolerance)


def launches_of(program, name):
    return [launch for launch in program.compiled.launches if launch["function"] == name]


@pytest.mark.parametrize("device", EVERYWHERE)
def test_functions_as_front_ends_write_them(compiler, device):
    program = Program(compiler, INPUTS / "as-torch-writes.mlir", device)
    for x in eighths(5, 7), eighths(3, 1500), eighths(40, 1):
        assert_gives(program, "softmax", [x], softmax(x))
        assert_gives(program, "argmax", [x], x.argmax(1))
    x, weights = eighths(70, 19), eighths(45, 19)
    for bias in eighths(45), eighths(1):
        assert_gives(program, "linear", [x, weights, bias], x @ weights.T + bias)
    assert_gives(program, "centred", [x], x.reshape(-1, 2) - x.mean())
    x, mask = eighths(24, 40), eighths(24, 40, seed=1) > -1
    expected = softmax(np.where(mask, x * 3, np.float32(-1e4)))
    assert_gives(program, "masked", [x, mask, np.array(3, np.float32)], expected)
    x = eighths(2, 3, 10, 10)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]
    assert_gives(program, "pool", [x], windows.max((4, 5)).reshape(2, 75))
    a, b, c = numbers(np.int8, 33, 70), numbers(np.int8, 70, 20), numbers(np.int32, 33, 20)
    assert_gives(program, "quantized", [a, b, c], a.astype(np.int32) @ b + c)
    assert_gives(program, "running_sum", [eighths(6, 50)], eighths(6, 50).cumsum(0))
    assert_gives(program, "tiled", [eighths(64, 48)], eighths(64, 48) ** 2)
    for x in eighths(300), eighths(0):
        assert_gives(program, "same", [x], x, np.array([4, 5, 6], np.int32))
    for name in "softmax", "argmax", "linear", "masked", "quantized":
        assert len(launches_of(program, name)) == 1, name


@pytest.mark.parametrize("device", EVERYWHERE)
def test_shapes_signs_and_control_flow_as_stablehlo_has_them(compiler, device):
    program = Program(compiler, INPUTS / "as-stablehlo-writes.mlir", device)
    assert_gives(program, "reshaped", [eighths(5, 6)], abs(eighths(5, 6)).reshape(5, 2, 3))
    a, b = np.full((1, 1), 2, np.float32), np.array(3, np.float32)
    assert_gives(program, "rank_zero", [a, b], a.reshape(()), b.reshape(1, 1))
    x = eighths(40)
    assert_gives(program, "unsigned", [x.view(np.uint32)], x.view(np.uint32) * 2)
    assert_gives(program, "bits", [x], x.view(np.int32))
    assert_gives(program, "total", [x], np.array(x.sum()))
    assert_gives(program, "listed", [2.0, 3.0], np.array([[2, 3], [7, 2]], np.float32))
    assert_gives(program, "shortened", [x], abs(x[:-5]))
    assert_gives(program, "shortened", [x[:3]], abs(x[:3]))
    x = eighths(400)
    assert_gives(program, "either", [x, np.array(True)], abs(x))
    assert_gives(program, "either", [x, np.array(False)], -x)
    x, w = eighths(40, 40), np.sign(eighths(40, 40, seed=1))
    assert_gives(program, "recurrent", [x, w], x @ w @ w @ w)
    for name in "reshaped", "listed", "either":
        assert len(launches_of(program, name)) == 1, name
    assert not program.compiled.diagnostics


def windows_of(x):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))


@pytest.mark.parametrize("device", EVERYWHERE)
def test_pads_concatenations_and_gathers_are_fused(compiler, device):
    program = Program(compiler, INPUTS / "around-slices-and-gathers.mlir", device)
    x, w = eighths(2, 8, 12, 12), eighths(8, 3, 3)
    assert_gives(program, "depthwise", [x, w], np.einsum("nchwij,cij->nchw", windows_of(x), w))
    w, variance = np.sign(eighths(8, 8, 3, 3)), np.full(8, 4, np.float32)
    hidden = np.einsum("nchwij,fcij->nfhw", windows_of(x), w) * 2
    expected = np.einsum("nchwij,fcij->nfhw", windows_of(hidden), w) + x
    assert_gives(program, "residual", [x, w, variance], expected)
    x, c = eighths(40, 64), eighths(40, 64, seed=1)
    assert_gives(program, "rotated", [x, c], np.hstack([-x[:, 32:], x[:, :32]]) * c + x)
    for first, second in (3, 4), (0, 4), (70, 0):
        x, y = eighths(first, 20), eighths(second, 20)
        w, z = eighths(20, 30), eighths(first + second, 30)
        assert_gives(program, "stacked", [x, y, w, z], np.vstack([x, y]) @ w + z)
    for x in eighths(3, 4), eighths(0, 0):
        assert_gives(program, "padded", [x], np.pad(abs(x), [(1, 0), (2, 3)], constant_values=2))
    w, picked = eighths(50, 64), numbers(np.int32, 30, 200, low=0)
    assert_gives(program, "bag", [w, picked], w[picked].sum(1))
    assert_gives(program, "shifted", [eighths(10)], np.append(np.float32(2), -eighths(10)[:8]))
    x, w = eighths(3, 5, 16), eighths(16, 24)
    assert_gives(program, "batched", [x, w], abs(x @ w))
    for name in "depthwise", "rotated", "stacked", "padded", "bag", "shifted", "batched":
        assert len(launches_of(program, name)) == 1, name
    assert len(launches_of(program, "residual")) == 2

    x, w = eighths(20, 40, 50), eighths(20, 64)
    after = program("overwritten", x, eighths(20, 50, 40), w)
    assert_same(after, [x + w.sum(1)[:, None, None], x.transpose(0, 2, 1), w])
    assert_same(program("softmax_in_place", eighths(70, 300)), [softmax(eighths(70, 300))])


def test_a_gather_must_not_overwrite_its_indices(compiler):
    module = """func.func @f(%table: memref<9xi32>, %x: memref<99xi32>, %y: memref<99xi32>) {
  linalg.map ins(%x : memref<99xi32>) outs(%y : memref<99xi32>) (%number: i32, %old: i32) {
    %index = arith.index_cast %number : i32 to index
    %entry = memref.load %table[%index] : memref<9xi32>
    linalg.yield %entry : i32
  }
  return
}"""
    assert compiler(module, "sm_90").functions[0]["disjoint_buffers"]


def test_a_divisor_keeps_its_high_bits(compiler):
    module = """func.func @f(%x: memref<100xindex>) {
  affine.for %i = 0 to 100 {
    %q = affine.apply affine_map<(i) -> (i floordiv 4294967299)>(%i)
    affine.store %q, %x[%i] : memref<100xindex>
  }
  return
}"""
    assert not Program(compiler, module, "32 lanes")("f", np.ones(100, np.int64))[0].any()


def test_a_call_with_sizes_that_do_not_agree_is_refused(compiler):
    program = Program(compiler, INPUTS / "as-torch-writes.mlir", "lavapipe")
    x, bias = eighths(4, 5), eighths(6)
    with pytest.raises(AssertionError, match="mismatching contracting dimension"):
        program("linear", x, eighths(6, 7), bias, eighths(4, 6))
    with pytest.raises(AssertionError, match="result 0 has another size in dimension 1"):
        program("linear", x, eighths(6, 5), bias, eighths(4, 5))


@pytest.mark.parametrize("device", EVERYWHERE)
def test_halves_with_a_broadcast_and_a_norm_with_two_sums(compiler, device):
    program = Program(compiler, INPUTS / "tensor-gelu.mlir", device)
    x, bias = eighths(2, 5, 37).astype(np.float16), eighths(37).astype(np.float16)
    gelu = (x + bias) / 2 * (1 + np.vectorize(math.erf)((x + bias) * 0.7071))
    assert_gives(program, "gelu", [x, bias, x], gelu.astype(np.float16), tolerance=4e-3)
    program = Program(compiler, INPUTS / "tensor-layernorm.mlir", device)
    x, scale, residual = eighths(9, 768), eighths(768), eighths(9, 768, seed=1)
    normed = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    assert_gives(program, "ln", [x, scale, residual], normed * scale + residual)


@pytest.mark.parametrize("name", [p.stem for p in sorted(INPUTS.glob("[!a]*"))] + ["affine-nest"])
def test_a_large_nest_is_one_launch_of_many_blocks(compiler, name):
    outcome = compiler(INPUTS / f"{name}.mlir", ",".join(TARGETS))
    assert outcome.status == 0, outcome.stderr
    for result in outcome.results:
        [launch] = result["launches"]
        assert isinstance(launch["grid"][0], str) or launch["grid"][0] >= 64
        assert result["functions"][0]["scratch"] == [] and not result["diagnostics"]


@pytest.mark.parametrize(
    ("target", "load", "wide"),
    [("gfx942", r"global_load_\w+", "dwordx4"), ("sm_90", r"ld\.global\S+", ".v4.")],
)
@pytest.mark.parametrize(("name", "inputs"), [("chain", 3), ("softmax", 1), ("rms-norm", 2)])
def test_each_input_is_read_once_and_by_vectors(compiler, name, inputs, target, load, wide):
    function = KERNELS[name](4096, 128, ())
    text = compiler(function.text, target, "--emit=asm", *function.alignment_flags()).text
    loads = re.findall(load, text)
    assert len(loads) == inputs and all(wide in each for each in loads), loads


def test_only_a_named_product_is_fused_without_a_flag(compiler):
    def fuses(module, *flags):
        return "fma.rn.f32" in compiler(module, "sm_90", "--emit=asm", *flags).text

    product = INPUTS / "linalg-matmul.mlir"
    assert fuses(product) and not fuses(product, "--fp-contract=off")
    assert not fuses(tool(LLVM / "mlir-opt", product, "--linalg-generalize-named-ops"))


@pytest.mark.parametrize("device", ON_THE_CPU)
def test_a_few_long_rows_are_shared_out_among_blocks(compiler, device):
    for shape, axes in ((2, 70001), [1]), ((9001, 3), [0]), ((40, 30, 50), [0, 2]):
        f = Function()
        f.returning(f.reduce("add", f.argument(numbers(np.int32, *shape)), axes))
        compiled = check(compiler, f, device)
        assert compiled.launches[0]["grid"][0] > 1


@pytest.mark.parametrize("device", ON_THE_CPU)
def test_constant_weights(compiler, device):
    f = Function()
    hidden = f.matmul(
        f.argument(eighths(9, 160), [0]), f.constant(eighths(160, 120), resource=True)
    )
    f.returning(f.binary("add", hidden, f.constant(eighths(120))))
    constants = check(compiler, f, device).functions[0]["constants"]
    assert constants == [eighths(160, 120).tobytes().hex()] * (device == "lavapipe")


@pytest.mark.parametrize("device", ON_THE_CPU)
def test_layers_that_are_alike_share_their_kernels(compiler, device):
    f = Function()
    x = f.argument(eighths(20, 16))
    for seed in range(3):
        x = f.matmul(x, f.argument(eighths(16, 16, seed=seed)))
    for seed in range(3):
        x = f.matmul(x, f.constant(eighths(16, 16, seed=seed)))
    f.returning(x)
    kernels = [launch["kernel"] for launch in check(compiler, f, device).launches]
    assert len(kernels) == 6 and kernels[1] == kernels[2] and len(set(kernels[2:])) == 4


def test_what_runs_on_one_thread_or_one_block_gets_a_warning(compiler):
    scan = """func.func @f(%x: memref<1000000xf32>) {
  affine.for %i = 1 to 1000000 {
    %a = affine.load %x[%i - 1] : memref<1000000xf32>
    %b = affine.load %x[%i] : memref<1000000xf32>
    %c = arith.addf %a, %b : f32
    affine.store %c, %x[%i] : memref<1000000xf32>
  }
  return
}"""
    total = scan.replace("%i - 1", "0").replace("%c, %x[%i]", "%c, %x[0]")
    for module in scan, total:
        [warning] = compiler(module, "sm_90").diagnostics
        assert re.search("runs on one (thread|block)", warning["message"]) and warning["line"] == 2


@pytest.mark.parametrize(
    ("module", "words"),
    [
        (
            "func.func @f(%x: tensor<*xf32>) -> tensor<*xf32> {\nreturn %x : tensor<*xf32>\n}",
            "ranked",
        ),
        (
            "func.func @f(%x: tensor<f32>, %y: vector<2xf32>) -> vector<2xf32> {\nreturn %y : vector<2xf32>\n}",
            "can return only tensors and numbers",
        ),
        (
            "func.func @f(%x: tensor<2x2xui8>) -> tensor<4xui8> {\n%y = tensor.collapse_shape %x [[0, 1]] : tensor<2x2xui8> into tensor<4xui8>\nreturn %y : tensor<4xui8>\n}",
            "must cast them to and from signless ones",
        ),
        (
            "func.func @f() -> tensor<4xf32> {\n%y = arith.constant dense_resource<__elided__> : tensor<4xf32>\nreturn %y : tensor<4xf32>\n}",
            "the file has 0 bytes",
        ),
        (
            "func.func @f(%x: tensor<4xi32>, %y: tensor<4xi32>, %c: i1) -> tensor<4xi32> {\n%r = scf.if %c -> tensor<4xi32> {\n%q = arith.divsi %x, %y : tensor<4xi32>\nscf.yield %q : tensor<4xi32>\n} else {\nscf.yield %x : tensor<4xi32>\n}\nreturn %r : tensor<4xi32>\n}",
            "division that could fault",
        ),
    ],
)
def test_what_cannot_be_compiled_says_why(compiler, module, words):
    assert words in compiler(module, "sm_90").error


def test_a_pipeline_of_the_requests_can_run_on_tensors(compiler):
    check(compiler, KERNELS["softmax"](5, 9, (0,)), "lavapipe", "--passes=canonicalize,cse")
