"""--print-after, --remarks and ptxas's options."""

import grpc
import pytest

from harness.api import pb
from harness.inputs import SOURCES, run_front_end
from harness.modules import AMD_SAXPY, EXAMPLES, NVIDIA_SAXPY, kernel
from harness.requirements import require_cuda
from harness.split_modules import EVERY_KERNEL


@pytest.mark.parametrize(
    ("module", "target", "name", "seen", "unseen"),
    [
        (AMD_SAXPY, "gfx942", "instcombine", "define ", "Machine code"),
        (AMD_SAXPY, "gfx942", "globalopt", "target triple", "Machine code"),
        (AMD_SAXPY, "gfx942", "amdgpu-isel", "S_ENDPGM", "define "),
        (NVIDIA_SAXPY, "sm_80", "nvptx-lower-args", "define ", "Machine code"),
        (EXAMPLES / "mlir/bind-saxpy.mlir", "vulkan", "bind-gpu-loops", "gpu.", "spirv.func"),
    ],
)
def test_ir_is_printed_after_a_pass_and_the_binary_stays(
    compiler, module, target, name, seen, unseen
):
    printing = compiler(module, target, "--print-after", name)
    assert f"*** IR after {name} ***" in printing.printed_ir
    assert seen in printing.printed_ir
    assert unseen not in printing.printed_ir
    assert printing.bytes == compiler(module, target).bytes
    shown = compiler.daemon.run("compile", module, "-t", target, "--print-after", name, "-o", "out")
    assert shown.stdout == printing.printed_ir


def test_the_printed_ir_is_that_of_the_moment(compiler):
    body = "%p = alloca i32, addrspace(5)\n store i32 %n, ptr addrspace(5) %p\n %v = load i32, ptr addrspace(5) %p\n store i32 %v, ptr addrspace(1) %out"
    flags = ["--passes", "dce,sroa", "--print-after", "sroa,dce"]
    before, after = compiler(kernel("gfx942", body), "gfx942", *flags).printed_ir.split(
        "after sroa"
    )
    assert "alloca" in before
    assert "alloca" not in after


def test_a_pass_that_never_ran_is_named(compiler):
    [warning] = compiler(AMD_SAXPY, "gfx942", "--print-after", "instcombin").diagnostics
    assert warning["severity"] == "warning"
    assert "'instcombin'" in warning["message"]


def test_ir_is_printed_although_the_compile_fails(compiler):
    failed = compiler(
        kernel("gfx942", 'call void asm sideeffect "nonsense", ""()'),
        "gfx942",
        "--print-after",
        "sroa",
    )
    assert "nonsense" in failed.error
    assert "nonsense" in failed.printed_ir


def test_remarks_name_their_pass_and_place(compiler, inputs):
    module = inputs / "cuda_math_g.sm_90.bc"
    every = compiler(module, "sm_90", "--remarks")
    assert len({remark["pass"] for remark in every.diagnostics}) > 1
    assert every.bytes == compiler(module, "sm_90").bytes
    inlined = compiler(module, "sm_90", "--remarks=inline").diagnostics
    assert {(remark["severity"], remark["pass"]) for remark in inlined} == {("remark", "inline")}
    assert any(remark["file"] == "math.cu" and remark["line"] > 0 for remark in inlined)
    assert not compiler(module, "sm_90").diagnostics


def test_the_back_end_makes_remarks_in_every_part(compiler, inputs):
    usage = compiler(
        inputs / "hip_templates.gfx942.bc",
        "gfx942",
        "-O0",
        EVERY_KERNEL,
        "--remarks=kernel-resource-usage",
    )
    assert usage.was_split
    for name in usage.kernel_names:
        assert f"in function '{name}': VGPRs: " in usage.stderr


def test_ptxas_options_shape_the_code_and_the_key(compiler):
    usual = compiler(NVIDIA_SAXPY, "sm_80")
    cached = compiler(NVIDIA_SAXPY, "sm_80", "--ptxas-option=-dlcm=cg", "--ptxas-option=-O3")
    assert cached.bytes != usual.bytes
    assert compiler(NVIDIA_SAXPY, "sm_80", "--ptxas-option=--def-load-cache=cg").key == cached.key
    assert "registers" in compiler(NVIDIA_SAXPY, "sm_80", "--ptxas-option=-v").ptxas_log


@pytest.mark.parametrize(
    "words", [["--options-file=x"], ["-o", "x"], ["-c"], ["--maxrregcount", "-o"], ["-v=1"]]
)
def test_other_ptxas_options_are_refused(compiler, words):
    options = pb.Options(ptxas_options=words)
    with pytest.raises(grpc.RpcError) as refused:
        compiler.api().compile(pb.CompileRequest(module=b" ", targets=["sm_80"], options=options))
    assert refused.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_the_ptx_of_a_split_module_comes_with_its_cubin(compiler, inputs):
    require_cuda()
    request = pb.CompileRequest(
        module=(inputs / "cuda_templates.sm_80.bc").read_bytes(), targets=["sm_80"]
    )
    request.options.MergeFrom(pb.Options(opt_level=1, ptx_version=80))
    [plain] = compiler.api().compile(request).results
    request.options.keep_ptx = True
    [kept] = compiler.api().compile(request).results
    assert kept.output[: kept.ptx.offset] == plain.output
    ptx = kept.output[kept.ptx.offset :].decode()
    assert (ptx.count(".version 8.0"), ptx.count(".entry ")) == (1, len(kept.kernels))
    request.options.ptx_version = 79
    assert "PTX 7.9" in compiler.api().compile(request).results[0].diagnostics[0].message


@pytest.mark.parametrize(("flag", "tracked"), [("-gline-tables-only", False), ("-g", True)])
def test_variables_are_tracked_only_if_the_module_describes_any(compiler, folder, flag, tracked):
    module = run_front_end(SOURCES / "matmul.cu", "gfx942", folder / "matmul.bc", flag)
    usual = compiler(module, "gfx942", "--no-cache")
    assert any(row["name"] == "livedebugvalues" for row in usual.passes) == tracked
    printing = compiler(module, "gfx942", "--print-after", "livedebugvalues")
    assert "Machine code" in printing.printed_ir and printing.bytes == usual.bytes
