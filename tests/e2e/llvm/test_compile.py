"""What the options of a compile do."""

import json
import re
import shutil

import pytest

from harness.api import pb
from harness.binaries import code_size, kernel_names, sections, symbols, tool
from harness.inputs import SOURCES, run_front_end
from harness.modules import AMD_SAXPY, EACH_VENDOR, NVIDIA_SAXPY, OPENCL_SAXPY, kernel
from harness.places import LLVM
from harness.requirements import require_cuda, require_rocm

SAXPY = {"gfx942": AMD_SAXPY, "sm_80": NVIDIA_SAXPY, "opencl": OPENCL_SAXPY}
MULTIPLY_ADD = """%x = load float, ptr addrspace(1) %out
  %product = fmul FLAGS float %x, %x
  %sum = fadd FLAGS float %product, 3.0
  store float %sum, ptr addrspace(1) %out"""


def calling(target, function, flags="", attributes=""):
    body = f"""%x = load float, ptr addrspace(1) %out
  %y = call {flags} float @{function}(float %x)
  store float %y, ptr addrspace(1) %out"""
    return f"declare float @{function}(float)\n" + kernel(target, body, attributes=attributes)


@pytest.mark.parametrize("level", range(4))
@pytest.mark.parametrize("target", EACH_VENDOR)
def test_every_level_gives_a_binary_with_the_kernel(compiler, target, level):
    assert kernel_names(compiler(SAXPY[target], target, f"-O{level}").path) == {"saxpy"}


@pytest.mark.parametrize(
    "name", ["hip_math.gfx1100", "hip_printf.gfx942", "cuda_math.sm_80", "hlsl_saxpy.vulkan"]
)
@pytest.mark.parametrize("flag", ["-O0", "--passes=mem2reg"])
def test_what_the_target_needs_runs_without_the_default_pipeline(compiler, inputs, name, flag):
    require_rocm()
    result = compiler(inputs / f"{name}.bc", name.split(".")[1], flag)
    assert kernel_names(result.path) == set(result.kernel_names) != set()


@pytest.mark.parametrize("name", ["hip_math.gfx1100", "cuda_math.sm_80"])
def test_codegen_only_runs_no_optimizer_but_links_libraries(compiler, inputs, name):
    require_rocm()
    result = compiler(inputs / f"{name}.bc", name.split(".")[1], "--codegen-only")
    assert len(kernel_names(result.path)) == 4
    assert not [r for r in result.passes if (r["stage"], r["name"]) == ("optimize", "instcombine")]


@pytest.mark.parametrize(
    ("target", "words"),
    [("gfx942", "s_endpgm"), ("sm_80", ".entry saxpy"), ("opencl", "OpEntryPoint Kernel")],
)
def test_emit_asm(compiler, target, words):
    result = compiler(SAXPY[target], target, "--emit=asm")
    assert words in result.text
    assert result.kernels[0] | {"cached": 0} == compiler(SAXPY[target], target).kernels[0] | {
        "cached": 0
    }


def test_emit_llvm_is_optimized_and_compiles_again(compiler, inputs):
    require_rocm()
    optimized = compiler(inputs / "hip_saxpy.gfx942.bc", "gfx942", "--emit=llvm")
    assert "alloca" not in optimized.text and "__ockl" not in optimized.text
    assert compiler(optimized.path, "gfx942", "--codegen-only").kernel_names == ["saxpy"]


def test_passes_with_emit_llvm_run_just_that_pipeline(compiler, inputs):
    result = compiler(
        inputs / "hip_saxpy.gfx942.bc", None, "--emit=llvm", "--passes=function(sroa)"
    )
    assert "alloca" not in result.text
    assert re.search(r"declare .*@__ockl_get_local_id", result.text)
    assert "inline" not in {row["name"] for row in result.passes}


def test_a_pipeline_that_does_not_parse_says_so(compiler):
    assert "invalid pipeline" in compiler(AMD_SAXPY, "gfx942", "--passes=function(sroa").error


@pytest.mark.parametrize(("target", "fused"), [("gfx942", r"v_fma"), ("sm_80", r"fma\.rn")])
def test_contraction(compiler, target, fused):
    def fuses(module, mode):
        return bool(
            re.search(fused, compiler(module, target, "--emit=asm", f"--fp-contract={mode}").text)
        )

    plain, marked = (kernel(target, MULTIPLY_ADD.replace("FLAGS", f)) for f in ("", "contract"))
    modes = ("off", "on", "fast")
    assert [fuses(plain, mode) for mode in modes] == [False, False, True]
    assert [fuses(marked, mode) for mode in modes] == [False, True, True]
    assert [fuses(SAXPY[target], mode) for mode in modes] == [False, True, True]


@pytest.mark.parametrize(
    ("target", "option"),
    [
        ("sm_80", "nvptx-prec-divf32=0"),
        ("gfx942", "amdgpu-scalarize-global-loads=false"),
        ("opencl", "spirv-ext=+SPV_KHR_no_integer_wrap_decoration"),
    ],
)
def test_a_backend_option_holds_for_its_job_alone(start, target, option):
    compiler = start("--workers", 1)
    body = MULTIPLY_ADD.replace("fmul FLAGS float %x", "fdiv float 5.0").replace("FLAGS", "")
    module = kernel(
        target,
        body
        + "\n%m = add nsw i32 %n, 1\n%p = getelementptr i32, ptr addrspace(1) %out, i32 %m\nstore i32 %m, ptr addrspace(1) %p",
    )
    before = compiler(module, target, "--emit=asm", "--no-cache").text
    assert compiler(module, target, "--emit=asm", f"--backend-option={option}").text != before
    assert compiler(module, target, "--emit=asm", "--no-cache").text == before


def test_every_listed_backend_option_is_taken(compiler):
    api = compiler.api()
    require_cuda()
    targets = {
        0: "gfx942",
        pb.VENDOR_AMD: "gfx942",
        pb.VENDOR_NVIDIA: "sm_80",
        pb.VENDOR_SPIRV: "opencl",
    }
    options = api.describe(pb.DescribeRequest()).backend_options
    assert len(options) > 40
    for option in options:
        target = targets[option.vendor]
        request = pb.CompileRequest(module=SAXPY[target].read_bytes(), targets=[target])
        request.options.backend_options.append(f"{option.name}={(option.values or ['4'])[0]}")
        result = api.compile(request).results[0]
        assert result.outcome == pb.OUTCOME_OK, (option.name, result.diagnostics)


def test_every_listed_pass_runs(compiler):
    api = compiler.api()
    examples = {"default": "default<O1>", "lto": "lto<O1>", "lto-pre-link": "lto-pre-link<O1>"}
    examples |= {"devirt": "cgscc(devirt<2>(inline))", "require": "require<globals-aa>"}
    examples |= {"invalidate": "invalidate<all>", "loop": "loop(indvars)"}
    examples |= {
        "module": "module(globalopt)",
        "cgscc": "cgscc(inline)",
        "function": "function(gvn)",
    }
    examples |= {"loop-mssa": "loop-mssa(licm)", "instcombine": "instcombine<no-verify-fixpoint>"}
    passes = [entry for entry in api.describe(pb.DescribeRequest()).passes if not entry.mlir]
    assert len(passes) > 100
    for name in (entry.name for entry in passes):
        target = "sm_80" if name.startswith("nvvm") else "gfx942"
        request = pb.CompileRequest(module=SAXPY[target].read_bytes(), targets=[target])
        request.options.CopyFrom(pb.Options(passes=examples.get(name, name), emit=pb.EMIT_LLVM))
        result = api.compile(request).results[0]
        assert result.outcome == pb.OUTCOME_OK, (name, result.diagnostics)


def test_short_pointers_follow_the_module(compiler):
    short = 'target datalayout = "e-p3:32:32-p4:32:32-p5:32:32-i64:64-i128:128-v16:16-v32:32-n16:32:64"\n'
    module = "@tile = external addrspace(3) global [0 x i32]\n" + kernel(
        "sm_80",
        "%p = getelementptr i32, ptr addrspace(3) @tile, i32 %n\nstore i32 1, ptr addrspace(3) %p",
    )
    option = "--backend-option=nvptx-short-ptr"
    assert compiler(short + module, "sm_80").bytes == compiler(module, "sm_80", option).bytes
    long = 'target datalayout = "e-i64:64-i128:128-v16:16-v32:32-n16:32:64"\n'
    assert "data layout" in compiler(long + module, "sm_80", option).error


@pytest.mark.parametrize("target", EACH_VENDOR)
def test_link_brings_in_libraries_that_use_each_other(compiler, target):
    inner = compiler.file(
        "define float @inner(float %x) {\n%y = fmul float %x, 42.0\nret float %y\n}"
    )
    outer = compiler.file(
        "declare float @inner(float)\n"
        "define float @outer(float %x) {\n%y = call float @inner(float %x)\nret float %y\n}"
    )
    tool(LLVM / "llvm-as", inner, "-o", inner.with_suffix(".bc"))
    links = ["--link", inner.with_suffix(".bc"), "--link", outer]
    module = calling(target, "outer")
    assert "4.200000e+01" in compiler(module, target, *links, "--emit=llvm").text
    assert compiler(module, target, *links).kernel_names == ["probe"]
    assert "'inner'" in compiler(module, target, "--link", outer).error


def test_a_broken_library_is_named(compiler):
    error = compiler(AMD_SAXPY, "gfx942", "--link", compiler.file("define")).error
    assert "library 1 of --link" in error


def test_typed_pointers_and_old_kernel_annotations(compiler):
    module = """target datalayout = "e-i64:64-v16:16-v32:32-n16:32:64"
target triple = "nvptx64-nvidia-cuda"
define void @old(float* %out) "target-cpu"="sm_35" {
  %at = getelementptr float, float* %out, i64 1
  store float 1.0, float* %at
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (float*)* @old, !"kernel", i32 1}
"""
    assert kernel_names(compiler(module, "sm_90").path) == {"old"}


@pytest.mark.parametrize("settings", ["", ":xnack-", ":sramecc+:xnack+"])
def test_the_target_id_is_in_the_code_object(compiler, inputs, settings):
    require_rocm()
    result = compiler(inputs / "opencl_kernels.gfx90a.bc", "gfx90a" + settings)
    notes = tool(LLVM / "llvm-readelf", "--notes", result.path)
    assert (
        re.search(r"amdhsa.target: +'?([\w:+-]+)", notes)[1]
        == f"amdgcn-amd-amdhsa--gfx90a{settings}"
    )


@pytest.mark.parametrize(("version", "abi"), [(400, 2), (500, 3), (600, 4)])
def test_the_code_object_version_is_the_modules(compiler, folder, version, abi):
    require_rocm()
    flag = f"-mcode-object-version={version // 100}"
    module = run_front_end(SOURCES / "saxpy.cu", "gfx90a", folder / "saxpy.bc", flag)
    assert compiler(module, "gfx90a").bytes[8] == abi


def test_a_wave_size_of_64_reaches_the_libraries(compiler):
    require_rocm()
    body = "%lane = call i32 @__ockl_activelane_u32()\nstore i32 %lane, ptr addrspace(1) %out"
    for size in (32, 64):
        module = "declare i32 @__ockl_activelane_u32()\n" + kernel(
            "gfx1100", body, attributes=f'"target-features"="+wavefrontsize{size}"'
        )
        isa = compiler(module, "gfx1100", "--emit=asm").text
        assert f".wavefront_size: {size}" in isa
        assert ("v_mbcnt_hi" in isa) == (size == 64)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("hip_saxpy.gfx942", "gfx942"),
        ("cuda_saxpy.sm_80", "sm_80"),
        ("opencl_kernels.opencl", "opencl"),
        ("hlsl_saxpy.vulkan", "vulkan"),
    ],
)
def test_without_a_target_it_is_the_modules(compiler, inputs, name, target):
    require_rocm(), require_cuda()
    named = compiler(inputs / f"{name}.bc", None)
    assert (named.status, named.target) == (0, target)
    assert named.key == compiler(inputs / f"{name}.bc", target).key


def test_a_module_that_names_no_target_asks_for_one(compiler):
    assert "-t" in compiler(AMD_SAXPY, None).error


def test_a_module_that_names_an_unknown_chip_is_refused_without_timings(compiler):
    module = kernel("gfx942", attributes='"target-cpu"="gfx9999"')
    result = compiler(f'target triple = "amdgcn-amd-amdhsa"\n{module}', None)
    assert "the module names an" in result.error and not result.passes


@pytest.mark.parametrize(
    ("target", "version"), [("vulkan1.1", 3), ("vulkan1.2", 5), ("vulkan1.3", 6)]
)
def test_vulkan_versions(compiler, inputs, target, version):
    result = compiler(inputs / "hlsl_saxpy.vulkan.bc", target)
    tool("spirv-val", "--target-env", target, result.path)
    assert result.bytes[5] == version


def test_libdevice_is_ieee_unless_the_module_says_otherwise(compiler):
    def square_root(module):
        return re.search(r"sqrt\.[\w.]+", compiler(module, "sm_80", "--emit=asm").text)[0]

    flush = '"denormal-fp-math-f32"="preserve-sign,preserve-sign"'
    flag = '!llvm.module.flags = !{!0}\n!0 = !{i32 4, !"nvvm-reflect-ftz", i32 1}'
    assert square_root(calling("sm_80", "__nv_sqrtf")) == "sqrt.rn.f32"
    assert square_root(calling("sm_80", "__nv_sqrtf", "fast")) == "sqrt.approx.f32"
    assert square_root(calling("sm_80", "__nv_sqrtf", attributes=flush)) == "sqrt.rn.ftz.f32"
    assert square_root(calling("sm_80", "__nv_sqrtf") + flag) == "sqrt.rn.ftz.f32"


def test_ocml_is_ieee_unless_all_callers_or_the_modules_constants_say_otherwise(compiler):
    require_rocm()

    def handles_infinity(module):
        return "0x7FF0000000000000" in compiler(module, "gfx942", "--emit=llvm").text

    finite = '"no-infs-fp-math"="true" "no-nans-fp-math"="true"'
    function = "__ocml_log1p_f32"
    strict = calling("gfx942", function)
    relaxed = calling("gfx942", function, attributes=finite)
    control = "@__oclc_finite_only_opt = linkonce_odr addrspace(4) constant i8 {}\n"
    assert handles_infinity(strict)
    assert not handles_infinity(relaxed)
    assert not handles_infinity(calling("gfx942", function, "nnan ninf"))
    assert handles_infinity(relaxed + strict.partition("\n")[2].replace("@probe", "@other"))
    assert not handles_infinity(control.format(1) + strict)
    assert handles_infinity(control.format(0) + relaxed)


def test_variables_stay_visible_to_the_host(compiler, inputs):
    require_rocm()
    rows = symbols(compiler(inputs / "hip_globals.gfx942.bc", "gfx942").path)
    assert {"launches", "host_only_flag", "coeff"} <= {r[-1] for r in rows if r[3] == "GLOBAL"}


@pytest.mark.parametrize(
    "name", ["hip_math.gfx1100", "cuda_math.sm_80", "opencl_kernels.opencl", "hip_saxpy.gfx942"]
)
def test_timing_rows_account_for_the_job(compiler, inputs, name):
    require_rocm(), require_cuda()
    result = compiler(inputs / f"{name}.bc", None)
    assert 0.95 <= sum(row["seconds"] for row in result.passes) / result.seconds <= 1
    rows = {(row["stage"], row["name"]) for row in result.passes}
    assert len(rows) == len(result.passes) > 100
    selector = {"hip": "amdgpu-isel", "cud": "nvptx-isel", "ope": "instruction-select"}[name[:3]]
    assert {("parse", "parse"), ("optimize", "instcombine"), ("codegen", selector)} <= rows
    assert all(row["runs"] >= 1 for row in result.passes)


@pytest.mark.parametrize("name", ["hip_matmul.gfx942", "cuda_matmul.sm_80"])
def test_the_kernel_table(compiler, inputs, name):
    require_rocm(), require_cuda()
    (entry,) = compiler(inputs / f"{name}.bc", None).kernels
    assert entry["name"] == entry["symbol"] == "matmul_tiled"
    assert [(a["offset"], a["size"]) for a in entry["arguments"]] == [
        (0, 4), (4, 4), (8, 4), (16, 8), (24, 8), (32, 8),
    ]  # fmt: skip
    assert entry["shared_bytes"] == (64 * 17 + 16 * 64) * 4
    assert entry["registers"] > 16
    assert entry["spills"] == entry["scratch_bytes"] == 0


@pytest.mark.parametrize(
    ("target", "limit"), [("gfx942", '"amdgpu-num-vgpr"="16"'), ("sm_80", '"nvvm.maxnreg"="24"')]
)
def test_spills_and_scratch_are_reported(compiler, target, limit):
    loads = [f"%v{i} = load volatile i32, ptr addrspace(1) %p" for i in range(100)]
    stores = [f"store volatile i32 %v{i}, ptr addrspace(1) %p" for i in reversed(range(100))]
    thread = "amdgcn.workitem.id.x" if target == "gfx942" else "nvvm.read.ptx.sreg.tid.x"
    body = [
        f"%t = call i32 @llvm.{thread}()",
        "%p = getelementptr i32, ptr addrspace(1) %out, i32 %t",
    ]
    (entry,) = compiler(
        kernel(target, "\n".join(body + loads + stores), attributes=limit), target
    ).kernels
    assert entry["spills"] > 50 and entry["scratch_bytes"] > 200


def test_a_vulkan_kernel_has_its_bindings_and_block(compiler, inputs):
    (entry,) = compiler(inputs / "hlsl_saxpy.vulkan.bc", "vulkan").kernels
    assert [(a["set"], a["binding"]) for a in entry["arguments"]] == [(0, 0), (0, 1)]
    assert entry["block"] == [64, 1, 1]


def test_line_tables_do_not_stop_ptxas_optimizing(compiler, folder):
    plain = run_front_end(SOURCES / "matmul.cu", "sm_80", folder / "plain.ll")
    lines = run_front_end(SOURCES / "matmul.cu", "sm_80", folder / "lines.ll", "-gline-tables-only")
    lines.write_text(lines.read_text().replace("DebugDirectivesOnly", "LineTablesOnly"))
    result = compiler(lines, "sm_80")
    assert ".debug_line" in sections(result.path)
    assert code_size(result.path) == code_size(compiler(plain, "sm_80").path)


def test_without_vendor_tools_only_what_needs_them_fails(start, folder):
    (folder / "empty").mkdir()
    compiler = start("--rocm-device-libs", folder / "empty", "--cuda-path", folder / "empty")
    assert compiler(AMD_SAXPY, "gfx942").kernel_names == ["saxpy"]
    assert "rocm-device-libs" in compiler(calling("gfx942", "__ocml_sin_f32"), "gfx942").error
    assert compiler(NVIDIA_SAXPY, "sm_80", "--emit=asm").kernel_names == ["saxpy"]
    assert "cuda-nvcc-tools" in compiler(NVIDIA_SAXPY, "sm_80").error
    assert "libdevice" in compiler(calling("sm_80", "__nv_sinf"), "sm_80", "--emit=asm").error
    text, as_json = compiler.daemon.run("doctor"), compiler.daemon.run("doctor", "--json")
    assert len(re.findall(r"^  missing", text.stdout, re.M)) == 3
    assert text.returncode == as_json.returncode == 1
    checks = json.loads(as_json.stdout)["checks"]
    assert [check["name"] for check in checks if check["state"] == "failed"] == ["sm_80"]


@pytest.mark.parametrize("lacking", ["oclc_isa_version_942.bc", "oclc_abi_version_600.bc"])
def test_device_libraries_that_are_too_old_are_an_error(start, folder, lacking):
    shutil.copytree(require_rocm(), folder / "old", ignore=shutil.ignore_patterns(lacking))
    error = start("--rocm-device-libs", folder / "old")(
        calling("gfx942", "__ocml_sin_f32"), "gfx942"
    ).error
    assert "too old" in error and lacking in error
