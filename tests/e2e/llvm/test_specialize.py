"""--specialize, for LLVM IR and MLIR."""

import re

import numpy as np
import pytest

from harness.devices import EVERYWHERE, Program, assert_same, numbers
from harness.inputs import SOURCES, run_front_end
from harness.modules import EXAMPLES
from harness.requirements import require_rocm
from harness.split_modules import EVERY_KERNEL

SAXPY = {"gfx942": "amdgpu", "sm_90": "nvptx", "opencl": "opencl"}
SCALE = """gpu.module @m {
  gpu.func @f(%x: memref<8xf32>, %a: f32, %n: index) kernel {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %t = gpu.thread_id x
    scf.for %i = %c0 to %n step %c1 {
      %v = memref.load %x[%t] : memref<8xf32>
      %w = arith.mulf %v, %a : f32
      memref.store %w, %x[%t] : memref<8xf32>
    }
    gpu.return
  }
}"""


def facts(*texts):
    return [f"--specialize={text}" for text in texts]


@pytest.mark.parametrize("target", SAXPY)
def test_values_are_folded_and_the_signature_stays(compiler, target):
    example = EXAMPLES / f"saxpy.{SAXPY[target]}.ll"
    flags = facts("saxpy:0=0x7b", "saxpy:1=-2.5", "saxpy:2=align:256", "saxpy:block=256")
    plain, special = compiler(example, target), compiler(example, target, *flags)
    assert special.kernels[0]["arguments"] == plain.kernels[0]["arguments"]
    assert special.kernels[0]["block"] == [256, 1, 1] and special.bytes != plain.bytes
    ir = compiler(example, target, *flags, "--emit=llvm").text
    assert "2.500000e+00" in ir and re.search(r"icmp .* 12[23]", ir) and "align 256" in ir
    assert compiler(example, target, *reversed(flags)).key == special.key != plain.key
    assert compiler(example, target, *flags[1:], *facts("saxpy:0=124")).key != special.key


@pytest.mark.parametrize(("target", "read"), [("sm_90", "ntid"), ("gfx942", "implicitarg.ptr()")])
def test_a_stated_block_size_is_not_read(compiler, folder, target, read):
    require_rocm()
    module = run_front_end(SOURCES / "saxpy.cu", target, folder / "saxpy.bc")

    def body(*flags):
        ir = compiler(module, target, "--emit=llvm", *flags).text
        return re.search(r"(?s)define [^\n]*\n(.*?)\n}", ir)[1]

    (name,) = compiler(module, target).kernel_names
    assert read in body() and read not in body(*facts(f"{name}:block=128"))


@pytest.mark.parametrize("device", EVERYWHERE)
def test_a_specialized_mlir_kernel_ignores_what_is_passed(compiler, device):
    x = numbers(np.float32, 8)
    program = Program(
        compiler, SCALE, device, *facts("f:1=-2", "f:2=3", "f:block=8", "f:0=align:16")
    )
    assert_same(program("f", x, 7.0, 1)[:1], [x * -8])


@pytest.mark.parametrize("device", EVERYWHERE)
def test_a_function_is_specialized_before_it_becomes_a_kernel(compiler, device):
    x, y = numbers(np.float32, 1000), numbers(np.float32, 1000, seed=1)
    program = Program(compiler, EXAMPLES / "mlir/bind-saxpy.mlir", device, *facts("saxpy:0=2"))
    assert_same(program("saxpy", 9.0, x, y)[2:], [2 * x + y])


@pytest.mark.parametrize("device", EVERYWHERE)
def test_a_bound_that_no_block_can_hold_still_strides(compiler, device):
    module = """func.func @f(%x: memref<4096xi32>, %n: index) {
  scf.forall (%t) in (%n) {
    %v = arith.index_cast %t : index to i32
    memref.store %v, %x[%t] : memref<4096xi32>
  } {mapping = [#gpu.thread<x>]}
  return
}"""
    program = Program(compiler, module, device, *facts("f:1=4096"))
    assert_same(program("f", numbers(np.int32, 4096), 0)[:1], [np.arange(4096)])


def test_the_other_kernels_stay_cached(start):
    text = (EXAMPLES / "mlir/bind-uneven.mlir").read_text()
    copies = [
        text.replace("@uneven(", f"@k{i}(%n: i32, ").replace(
            "arith.constant 100 : i32", "arith.muli %n, %n : i32"
        )
        for i in range(8)
    ]
    compiler = start().always(EVERY_KERNEL)
    assert compiler("".join(copies), "gfx942").was_split
    assert compiler("".join(copies), "gfx942", *facts("k3:0=4")).compiled_kernels == ["k3"]
    ir = compiler("".join(copies), "gfx942", "--emit=llvm").path
    assert compiler(ir, "gfx942").was_split
    assert compiler(ir, "gfx942", *facts("k5:0=4")).compiled_kernels == ["k5"]


@pytest.mark.parametrize(
    ("fact", "cause"),
    [
        ("saxpi:0=1", "no such kernel; the module has saxpy"),
        ("saxpy:4=1", "it has 4 arguments"),
        ("saxpy:0=1.5", "'1.5' is not an integer of 32 bits"),
        ("saxpy:0=4294967296", "not an integer of 32 bits"),
        ("saxpy:0=-2147483649", "not an integer of 32 bits"),
        ("saxpy:1=1e60", "not a floating-point number of 32 bits"),
        ("saxpy:1=two", "not a floating-point number"),
        ("saxpy:2=0", "not an integer or a floating-point number"),
        ("saxpy:0=align:16", "not a pointer"),
    ],
)
def test_a_wrong_name_position_or_type_is_an_error(compiler, fact, cause):
    assert cause in compiler(EXAMPLES / "saxpy.nvptx.ll", "sm_90", *facts(fact)).error


@pytest.mark.parametrize("target", ["vulkan", "sm_90"])
@pytest.mark.parametrize(
    ("fact", "cause"),
    [
        ("g:0=1", "no such kernel"),
        ("f:3=1", "3 arguments"),
        ("f:0=1", "not an integer or"),
        ("f:1=align:4", "not a buffer"),
    ],
)
def test_the_same_errors_for_mlir(compiler, target, fact, cause):
    assert cause in compiler(SCALE, target, *facts(fact, "f:block=8")).error


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["saxpy:n=1"], "KERNEL:ARG=VALUE"),
        (["saxpy"], "KERNEL:ARG=VALUE"),
        (["saxpy:2=align:24"], "power of 2"),
        (["saxpy:block=64,64"], "1024 threads"),
        (["saxpy:0=1", "saxpy:0=2"], "contradicts"),
    ],
)
def test_a_malformed_specialization_is_a_usage_error(compiler, texts, cause):
    done = compiler.daemon.run(
        "compile",
        EXAMPLES / "saxpy.nvptx.ll",
        "-tsm_90",
        "-o",
        compiler.folder / "out",
        *facts(*texts),
    )
    assert done.returncode == 2 and cause in done.stderr
