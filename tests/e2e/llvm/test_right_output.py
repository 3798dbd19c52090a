"""The output is what other tools accept, as good as theirs, and always the same."""

import math
import random
import subprocess

import pytest

from harness.api import pb
from harness.binaries import code_size, kernel_names, tool
from harness.inputs import NAMES, flags_for, modules_in, target_of
from harness.modules import AMD_SAXPY, NVIDIA_SAXPY, OPENCL_SAXPY
from harness.places import BUILD, LLVM, SHARED
from harness.readers import comgr_kernel_names, run_on_pocl
from harness.requirements import require_cuda, require_rocm
from harness.stock import stock_command, stock_environment

OWN = [BUILD / f"inputs/{name}.bc" for name in NAMES if "edited" not in name]
NO_CORPUS = pytest.param(None, marks=pytest.mark.skip(reason="there is no ../shared/corpus"))
CORPUS = modules_in(SHARED / "corpus") or [NO_CORPUS]


@pytest.mark.parametrize("module", OWN + CORPUS, ids=lambda m: m and f"{m.parent.name}/{m.name}")
def test_other_tools_accept_it_and_it_is_as_small_as_theirs(compiler, inputs, folder, module):
    require_rocm(), require_cuda()
    target = target_of(module)
    ours = compiler(module, target, *flags_for(module))
    stock = folder / "stock"
    subprocess.run(stock_command(module, stock), env=stock_environment(), check=True)

    assert set(ours.kernel_names) == kernel_names(ours.path) == kernel_names(stock)
    assert code_size(ours.path) <= 1.02 * code_size(stock)
    assert 0.95 <= sum(row["seconds"] for row in ours.passes) / ours.seconds <= 1
    if target.startswith("gfx"):
        assert sorted(comgr_kernel_names(ours.bytes)) == sorted(ours.kernel_names)
        assert "UND" not in tool(LLVM / "llvm-readelf", "--dyn-syms", ours.path).split("\n", 4)[4]
    elif not target.startswith("sm_"):
        environment = "opencl2.2" if target == "opencl" else "vulkan1.3"
        tool("spirv-val", "--target-env", environment, ours.path)


@pytest.mark.parametrize("name", ["cuda_math_g.sm_90", "cuda_printf.sm_80"])
def test_ptxas_accepts_the_ptx(compiler, inputs, folder, name):
    target = name.split(".")[1]
    ptx = compiler(inputs / f"{name}.bc", target, "--emit=asm")
    tool(require_cuda() / "bin/ptxas", f"--gpu-name={target}", ptx.path, "-o", folder / "cubin")
    assert kernel_names(folder / "cubin") == set(ptx.kernel_names)


def test_llvms_assembler_accepts_the_isa(compiler, folder):
    isa = compiler(AMD_SAXPY, "gfx942", "--emit=asm").path
    flags = ["-triple=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-filetype=obj"]
    tool(LLVM / "llvm-mc", *flags, isa, "-o", folder / "object")
    assert kernel_names(folder / "object") == {"saxpy"}


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_opencl_kernels_compute_the_right_values_on_pocl(compiler, inputs, folder, level):
    x, y = [i / 64 for i in range(256)], [float(i % 7) for i in range(256)]
    kernels = compiler(inputs / "opencl_kernels.opencl.bc", "opencl", level).bytes
    for spirv in (compiler(OPENCL_SAXPY, "opencl", level).bytes, kernels):
        expected = [2 * x[i] + y[i] if i < 200 else y[i] for i in range(256)]
        assert run_on_pocl(folder, spirv, "saxpy", 256, 200, 2.0, x, y) == expected
    waves = [math.sin(v) * math.exp(-v) + v**1.5 for v in x]
    assert run_on_pocl(folder, kernels, "waves", 256, x, y) == pytest.approx(waves, rel=1e-5)
    assert run_on_pocl(folder, kernels, "block_sum", 256, list(range(256)), [5]) == [
        5 + sum(range(256))
    ]


def test_a_warm_workers_bytes_are_a_fresh_ones_in_any_order(start, inputs):
    require_rocm(), require_cuda()
    slow = ("templates", "hip_printf", "math_g")
    modules = [m for m in modules_in(inputs) if not any(word in m.name for word in slow)]
    jobs = [(m, target_of(m), {}) for m in modules]
    jobs += [
        (AMD_SAXPY, "gfx942", {"opt_level": 0}),
        (AMD_SAXPY, "gfx942", {"fp_contract": pb.FP_CONTRACT_OFF}),
        (AMD_SAXPY, "gfx942:xnack+", {"emit": pb.EMIT_ASM}),
        (AMD_SAXPY, "gfx942", {"backend_options": ["amdgpu-kernarg-preload-count=4"]}),
        (NVIDIA_SAXPY, "sm_90", {"backend_options": ["nvptx-short-ptr"]}),
        (NVIDIA_SAXPY, "sm_90", {"emit": pb.EMIT_LLVM}),
        (OPENCL_SAXPY, "opencl", {}),
    ]

    def compile_on(compiler, job):
        request = pb.CompileRequest(module=job[0].read_bytes(), targets=[job[1]], no_cache=True)
        request.options.CopyFrom(pb.Options(**job[2]))
        api = compiler.api()
        result = api.compile(request).results[0]
        api.channel.close()
        assert result.outcome == pb.OUTCOME_OK, result.diagnostics
        return result.output

    fresh = []
    for job in jobs:
        compiler = start("--workers", 1)
        fresh.append(compile_on(compiler, job))
        compiler.daemon.stop()
    warm = start("--workers", 1)
    order = list(range(len(jobs))) * 4
    random.Random(1).shuffle(order)
    for index in order:
        assert compile_on(warm, jobs[index]) == fresh[index], jobs[index]
    assert warm.stats()["worker_restarts"] == 0
