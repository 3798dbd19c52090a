"""The real Triton with passmill, beside Triton alone. Its programs run in Triton's own Python."""

import json
import re
import subprocess
import textwrap

import pytest

from e2e.clients.pythons import conda_python, run_python
from harness.binaries import code_size, kernel_names, tool
from harness.commands import run_passmill
from harness.guides import code_blocks
from harness.modules import kernel
from harness.places import LLVM, PROGRAMS
from harness.projects import nvcc
from harness.requirements import require, require_cuda
from harness.triton import TRITON, triton_environment

KERNELS = ["vecadd", "softmax", "matmul", "attention"]
PRELUDE = """
import contextlib, io, json, os, pathlib, re, subprocess, sys, warnings
import passmill, triton, triton.language as tl
from passmill.triton import FallbackWarning, Unsupported, disable, enable
from triton import knobs
from triton_kernels import KERNELS, build, gpu

warnings.simplefilter("error", FallbackWarning)
BOTH = "gfx942", "sm_80"

def requests():
    return passmill.Client().stats().requests

def origin(kernel):
    return getattr(kernel.metadata, "passmill", {})

def text(kernel):
    return kernel.asm.get("ptx") or kernel.asm["amdgcn"]

def both_ways(*arguments, **options):
    disable()
    own = build(*arguments, **options)
    enable(fallback=False)
    return own, build(*arguments, **options)

@contextlib.contextmanager
def falls_back(reason):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    assert any(reason in str(warning.message) for warning in caught), caught

@contextlib.contextmanager
def raises(kind):
    try:
        yield
    except kind:
        return
    raise AssertionError(f"no {kind}")

@contextlib.contextmanager
def variable(name, value="1"):
    os.environ[name] = value
    yield
    del os.environ[name]
"""


def run_triton(program, folder, server, variables=None):
    require_cuda()
    # Triton reads a kernel's source from its file.
    (folder / "program.py").write_text(PRELUDE + textwrap.dedent(program))
    environment = triton_environment(folder) | {"PASSMILL_SERVER": server} | (variables or {})
    environment["PATH"] += f":{PROGRAMS}"
    return run_python(conda_python(), folder / "program.py", environment, cwd=folder)


@pytest.fixture
def triton(folder, shared_daemon):
    return lambda program, server=shared_daemon.address: run_triton(program, folder, server)


@pytest.fixture(scope="module", params=["gfx942", "sm_80", "sm_90"])
def built(request, shared_daemon, tmp_path_factory):
    """A folder of KERNEL.own.* and KERNEL.ours.* for one target."""
    folder = tmp_path_factory.mktemp(request.param)
    program = f"""
        for name in KERNELS:
            for way, kernel in zip(["own", "ours"], both_ways(name, "{request.param}")):
                pathlib.Path(f"{{name}}.{{way}}.bin").write_bytes(kernel.kernel)
                pathlib.Path(f"{{name}}.{{way}}.txt").write_text(text(kernel))
                facts = kernel.metadata._asdict() | {{"asm": list(kernel.asm), "hash": None}}
                pathlib.Path(f"{{name}}.{{way}}.json").write_text(json.dumps(facts, default=vars))
    """
    run_triton(program, folder, shared_daemon.address)
    return folder


def amd_facts(binary, _text):
    notes = tool(LLVM / "llvm-readelf", "--notes", binary)
    registers = int(re.search(r"\.vgpr_count: +(\d+)", notes)[1])
    code = re.findall(r"(?m)^\t(\w+)", tool(LLVM / "llvm-objdump", "-d", binary))
    # All the rest of the metadata: arguments, segments, the wave size, the chip.
    interface = re.sub(r".*gpr_count.*\n", "", notes.partition("---")[2])
    return interface, registers, [op for op in code if op != "s_nop"]


def nvidia_facts(binary, text):
    usage = tool(TRITON / "bin/cuobjdump", "-res-usage", binary)
    head = re.sub(r"\s*//.*", "", text.partition("\n{\n")[0])
    interface = head.split(), re.findall(r"(?:SHARED|CONSTANT\[0\]):\d+", usage)
    listing = tool(TRITON / "bin/nvdisasm", "-c", binary)
    code = re.findall(r"/\*[0-9a-f]{4,}\*/ +(?:@!?\w+ )?([A-Z]\w+)", listing)
    assert len(code) == code_size(binary) // 16
    return interface, int(re.search(r"REG:(\d+)", usage)[1]), [op for op in code if op != "NOP"]


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_is_like_tritons_own(built, name):
    own, ours = (json.loads((built / f"{name}.{way}.json").read_text()) for way in ("own", "ours"))
    assert ours.pop("passmill").keys() == {"key", "toolchain"}
    assert ours == own and ours["name"] == name
    assert kernel_names(built / f"{name}.ours.bin") == {name}

    read = amd_facts if own["target"]["backend"] == "hip" else nvidia_facts
    (own_interface, own_registers, own_code), (interface, registers, code) = (
        read(built / f"{name}.{way}.bin", (built / f"{name}.{way}.txt").read_text())
        for way in ("own", "ours")
    )
    print(f"registers {own_registers} {registers}, instructions {len(own_code)} {len(code)}")
    assert interface == own_interface

    def heavy(code):
        kinds = r"v_mfma|v_exp|s_barrier|(global|buffer)_(load|store)|HG?MMA|MUFU|BAR|LDG|STG"
        return sorted(op for op in code if re.match(kinds, op))

    # The two have different builds of LLVM, which may move and select a little differently.
    assert heavy(code) == heavy(own_code) != []
    assert 0.8 * own_registers <= registers <= 1.1 * own_registers
    assert 0.75 * len(own_code) <= len(code) <= 1.05 * len(own_code)


def test_contraction_follows_the_kernels_option(triton):
    triton("""
        @triton.jit
        def mad(x):
            at = x + tl.arange(0, 64)
            tl.store(at, tl.load(at) * tl.load(at + 64) + tl.load(at + 128))

        KERNELS["mad"] = mad, "*fp32", {}
        for target in BOTH:
            for fused in True, False:
                for kernel in both_ways("mad", target, enable_fp_fusion=fused):
                    assert bool(re.search(r"\\t(v_)?fma", text(kernel))) == fused
                    assert target == "gfx942" or ("FFMA" in kernel.asm["sass"]) == fused
                    assert target == "gfx942" or (b"-fmad false" in kernel.kernel) != fused
    """)


ARITHMETIC = {
    "fp32": [
        "tl.sqrt(a) + tl.sqrt_rn(b) + tl.rsqrt(c) + 1 / tl.sqrt(c)",
        "a / b + tl.div_rn(b, c) + a / 3 + a % b",
        "tl.exp(a) * tl.exp2(b) + tl.log(c) * tl.log2(a) + tl.sin(b) * tl.erf(c)",
        "libdevice.hypot(a, b) + libdevice.asinh(c) + libdevice.fmod(a, c) * libdevice.tanh(b)",
        "-(a * b) + c + (0.0 + b * c + a) * tl.sigmoid(a * c)",
        "(a * b + c) * (a * b) - c * c + tl.fma(a, b, c) + tl.sum(a * c, 0)",
        "tl.maximum(a, b) + tl.minimum(b, c, tl.PropagateNan.ALL) + tl.clamp(c, 0.0, 1.0)",
        "tl.where(a < b, a, b) + tl.where(c != c, a, c) + tl.where(not (a < c), b, c)",
        "(a * b).to(tl.float16) * c.to(tl.bfloat16).to(tl.float32) * b.to(tl.float8e5).to(tl.float32)",
        "a - (a / b).to(tl.int8) * b + tl.minimum(tl.maximum(c.to(tl.int32), -7), 7) * a",
        "(0.0 + tl.exp(a - b)) + (0.0 + a * b * c)",
        "a.to(tl.uint32) + libdevice.lgamma(b) + c.to(tl.int64)",
        "a.to(tl.int32, bitcast=True).to(tl.bfloat16) * b.to(tl.bfloat16)",
        "tl.reshape(tl.dot(tl.reshape(a, 16, 16), tl.reshape(b, 16, 16)), 256) * c + a",
    ],
    "fp16": ["a * b + c * a + a % b + tl.maximum(a, c, tl.PropagateNan.ALL)", "a.to(tl.int32) + b"],
    "bf16": ["tl.fma(a, b, c) * b + a % b + tl.minimum(a, c)"],
    "fp64": ["tl.sqrt(a) * b + tl.exp(c) / tl.log(a) + a % b"],
}
# `expression_kernel` adds a kernel to KERNELS, and `floating` counts such instructions of a kernel.
EXPRESSIONS = """
        import collections, importlib

        def expression_kernel(kind, expression):
            name = f"expression{len(KERNELS)}"
            pathlib.Path(f"{name}.py").write_text(
                "import triton, triton.language as tl\\nfrom triton.language.extra import libdevice\\n"
                "@triton.jit\\ndef k(x):\\n  at = x + tl.arange(0, 256)\\n"
                "  a, b, c = tl.load(at), tl.load(at + 256), tl.load(at + 512)\\n"
                f"  tl.store(at, {expression})\\n"
            )
            importlib.invalidate_caches()
            KERNELS[name] = importlib.import_module(name).k, "*" + kind, {}
            return name

        def floating(kernel):
            words = re.findall(r"(?m)(?:^\\t|:: )(?:@\\S+\\s+)?([a-z]\\S*(?:f16|f32|f64|f8|e5m2)\\S*)", text(kernel))
            words = [re.sub(r"_e32|_e64|dual_|(?<=fma)c", "", word) for word in words]
            modes = re.findall(r"amdhsa_(?:float|ieee|dx10|fp16).*", text(kernel))
            return collections.Counter(words + modes)
"""


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_the_arithmetic_is_tritons_own(triton, target):
    triton(f"""{EXPRESSIONS}
        flush = {{"enable_reflect_ftz": False}} if "{target}" == "sm_90" else {{"allow_flush_denorm": True}}
        for kind, expressions in {ARITHMETIC}.items():
            for expression in expressions:
                name = expression_kernel(kind, expression)
                for options in {{}}, flush | {{"enable_fp_fusion": False}}:
                    own, ours = map(floating, both_ways(name, "{target}", **options))
                    assert ours == own and len(own) > 1, (expression, options, own - ours, ours - own)
    """)


def test_triton_compiles_what_the_services_llvm_would_compute_differently(triton):
    triton(f"""{EXPRESSIONS}
        for kind, expression, target, reason in [
            ("fp32", "a.to(tl.uint8)", "gfx942", "to an integer and back"),
            ("fp16", "tl.minimum(a.to(tl.int32), 100) + 1.0", "sm_90", "to an integer and back"),
            ("fp32", "-(a * b) + 1.0", "sm_90", "a product, a zero and a sum"),
            ("fp16", "(a * b + 0.0) - 3.0", "gfx942", "a product, a zero and a sum"),
            ("fp32", "(a.to(tl.int8).to(tl.float32) - 3.0) * b", "sm_90", "to an integer and back"),
        ]:
            name = expression_kernel(kind, expression)
            disable()
            own = build(name, target, num_warps=8)
            enable()
            with falls_back(reason):
                assert text(build(name, target, num_warps=8)) == text(own)
    """)


def test_ptxas_fuses_the_sum_of_a_half_and_a_float_as_in_triton(triton):
    triton(f"""{EXPRESSIONS}
        os.environ["TRITON_PTXAS_BLACKWELL_PATH"] = knobs.nvidia.ptxas.path
        name = expression_kernel("fp32", "(a.to(tl.float16) + b / c) * (b.to(tl.bfloat16) - c / a)")
        own, ours = (
            sorted(re.findall(r"\\bF(?:FMA|MUL|H?ADD)", kernel.asm["sass"]))
            for kernel in both_ways(name, "sm_100", num_warps=8)
        )
        assert ours == own and "FFMA" in own, (own, ours)
    """)


def test_another_release_of_ptxas_is_left_no_choice(triton):
    triton("""
        from triton.backends.nvidia import compiler

        compiler.get_ptxas = lambda _: knobs.NvidiaTool(knobs.nvidia.ptxas.path, "13.7")
        assembled, own = [], compiler.CUDABackend.make_cubin
        compiler.CUDABackend.make_cubin = lambda *given: assembled.append(given[1]) or own(*given)
        enable(fallback=False)
        exact, approximate = (build(name, "sm_80", ptx_version=88) for name in ("vecadd", "softmax"))
        assert origin(exact)["key"] and origin(approximate)["key"]
        assert assembled == [text(approximate)] and b"softmax" in approximate.kernel
    """)


def test_a_kernel_is_compiled_by_the_toolchain_in_its_key(triton, start, folder):
    (folder / "libraries").mkdir()
    first = start().daemon
    other = start("--rocm-device-libs", folder / "libraries", name="other").daemon
    (folder / "socket").symlink_to(first.folder / "socket")
    triton(
        f"""
        enable()
        old = origin(build("vecadd", "sm_80"))["toolchain"]
        # An upgrade, while the hook still goes by the last description.
        os.unlink("socket")
        os.symlink("{other.folder}/socket", "socket")
        subprocess.run(["{PROGRAMS}/passmill", "stop", "--server", "{first.address}"], check=True)
        with falls_back(f"requires '{{old}}'"):
            assert "toolchain" not in origin(build("softmax", "sm_80"))
        assert origin(build("softmax", "sm_80"))["toolchain"] != old

        with variable("PASSMILL_REQUIRE_TOOLCHAIN", old):
            enable(fallback=False)
            with raises(passmill.ServiceError):
                build("vecadd", "sm_90")
        """,
        f"unix:{folder}/socket",
    )


def test_the_options_of_ptxas_and_the_ptx_version_are_forwarded(triton):
    triton("""
        for kernel in both_ways("vecadd", "sm_80", ptx_version=84, ptx_options="-dlcm=cg --opt-level 1"):
            assert ".version 8.4" in text(kernel)
            assert b"-O 1 " in kernel.kernel and b"-dlcm cg" in kernel.kernel
            assert b".debug_line" in kernel.kernel
        with variable("TRITON_DISABLE_LINE_INFO"):
            for kernel in both_ways("vecadd", "sm_80"):
                assert b".debug_line" not in kernel.kernel
        with variable("DISABLE_PTXAS_OPT"):
            own, ours = both_ways("vecadd", "sm_80")
            assert b"-O 0 " in own.kernel and b"-O 0 " in ours.kernel
        with variable("TRITON_DUMP_PTXAS_LOG"), variable("NVPTX_ENABLE_DUMP"):
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                build("vecadd", "sm_80")
        assert "registers" in printed.getvalue() and ".entry vecadd" in printed.getvalue()
    """)


def test_back_end_flags_and_features_are_forwarded(triton):
    triton("""
        @triton.jit
        def halves(x):
            at = x + tl.arange(0, 32)
            tl.store(at, tl.load(at) * tl.load(at + 32))

        KERNELS["halves"] = halves, "*fp16", {}
        for kernel in both_ways("halves", "gfx1100"):
            assert ".wavefront_size: 32" in text(kernel) and "v_mul_f16" in text(kernel)
            assert not re.search(r"v\\d+\\.[lh]\\b", text(kernel))
        for kernel in both_ways("matmul", "sm_80"):
            assert "mad.wide" in text(kernel)
        plain = build("vecadd", "sm_80")
        with variable("DISABLE_LLVM_OPT", "disable-lsr"):
            assert origin(build("vecadd", "sm_80"))["key"] != origin(plain)["key"]
    """)


def test_calls_to_libraries_and_to_the_runtime_stay_as_in_triton(triton):
    triton("""
        from triton.language.extra import libdevice

        @triton.jit(noinline=True)
        def helper(x):
            tl.store(x, libdevice.tan(tl.load(x)))

        @triton.jit
        def calls(x):
            helper(x)
            at = x + tl.arange(0, 512)
            tl.store(at, libdevice.j1(libdevice.erfcx(tl.load(at))))
            tl.device_assert(tl.load(x) > 0, "positive")
            tl.device_print("x", libdevice.lgamma(tl.load(x)))

        KERNELS["calls"] = calls, "*fp32", {}
        for target in BOTH:
            own, ours = (
                sorted(re.findall(r"(?m)^\\s*(?:\\.type\\s+(\\S+),@function|.*\\.func .*?(\\w+)\\(?$)", text(kernel)))
                for kernel in both_ways("calls", target, debug=True)
            )
            assert ours == own and len(own) > 1, (own, ours)
    """)


def test_functions_that_the_optimizer_left_are_inlined_as_in_triton(triton, folder):
    helpers = "".join(
        f"define internal void @{name}(ptr addrspace(1) %out) {attribute} {{\n"
        "  store volatile i32 1, ptr addrspace(1) %out\n  ret void\n}\n"
        for name, attribute in (("plain", ""), ("kept", "#0"))
    )
    calls = "call void @plain(ptr addrspace(1) %out)\n  call void @kept(ptr addrspace(1) %out)"
    module = kernel("sm_80", calls) + helpers + "attributes #0 = { noinline }\n"
    (folder / "k.llir").write_text(module)
    triton("""
        for kernel in both_ways("vecadd", "sm_80", ir_override="k.llir"):
            assert kernel.name == "probe"
            assert re.findall(r"\\.func (\\w+)", text(kernel))[-1:] == ["kept"]
            assert "plain" not in text(kernel)
    """)


def test_tritons_cache_keeps_the_two_compilers_apart(triton, start):
    program = """
        for target in BOTH:
            own, ours = both_ways("vecadd", target)
            assert not origin(own) and origin(ours)["key"] and own.hash != ours.hash
        print(requests(), origin(ours)["toolchain"])
        passmill.triton.VERSION += ".1"
        assert build("vecadd", target).hash != ours.hash
    """
    first = start().daemon
    cold = triton(program, first.address)
    assert cold.split()[0] == "2"
    assert triton(program, first.address).split() == ["3", cold.split()[1]]

    libraries = first.folder / "libraries"
    libraries.mkdir()
    other = start("--rocm-device-libs", libraries, name="other").daemon
    count, toolchain = triton(program, other.address).split()
    assert count == "2" and toolchain != cold.split()[1]


def test_what_the_service_cannot_take_goes_through_tritons_stages(triton):
    triton("""
        def check(reason, kind, make):
            disable()
            own = make()
            enable()
            with falls_back(reason):
                kernel = make()
            assert reason in origin(kernel)["fallback"] and text(kernel) == text(own)
            enable(fallback=False)
            with raises(kind):
                make()

        check("--compile-only", passmill.ServiceError, lambda: build("vecadd", "sm_80", ptx_options="--compile-only"))
        with variable("TRITON_DUMP_MIR", "."):
            check("TRITON_DUMP_MIR", Unsupported, lambda: build("vecadd", "gfx942"))
        pathlib.Path("k.ptx").write_text(text(build("vecadd", "sm_80")).replace("//", "//.", 1))

        from triton.backends.nvidia import compiler
        compiler.get_ptxas = lambda _: knobs.NvidiaTool(knobs.nvidia.ptxas.path, "13.7")
        check("from a file", Unsupported, lambda: build("vecadd", "sm_80", ir_override="k.ptx", ptx_version=88))
        compiler.get_ptxas = lambda _: knobs.NvidiaTool(knobs.nvidia.ptxas.path, "12.8")
        check("CUDA 12.8", Unsupported, lambda: build("softmax", "sm_80"))

        from triton._C.libtriton import amd
        assemble = amd.assemble_amdgcn
        amd.assemble_amdgcn = lambda text, *rest: assemble(text + "s_unheard_of", *rest)
        with raises(Unsupported):
            build("softmax", "gfx942")

        disable()
        triton.__version__ = "3.99.0"
        with falls_back("3.99"):
            enable()
        assert knobs.runtime.add_stages_inspection_hook is None
    """)


def test_triton_compiles_while_the_service_is_down(triton, start):
    triton(
        f"""
        enable()
        assert origin(build("vecadd", "gfx942"))["key"]
        subprocess.run(["{PROGRAMS}/passmill", "stop"], check=True)
        for target in BOTH:
            with falls_back("no service"):
                kernel = build("softmax", target)
            assert "no service" in origin(kernel)["fallback"]
        disable()
        assert build("softmax", "sm_80").hash == kernel.hash
        enable(fallback=False)
        with raises(passmill.ServiceError):
            build("softmax", "sm_80")
        """,
        start().daemon.address,
    )


def test_other_hooks_keep_running(triton):
    triton("""
        runtime, seen = knobs.runtime, []

        def earlier(backend, stages, options, language, capability):
            stage = stages["ptx"]
            stages["ptx"] = lambda *given: seen.append(stage(*given)) or seen[-1]

        runtime.add_stages_inspection_hook = earlier
        enable()
        enable()
        kernel = build("vecadd", "sm_80")
        assert seen == [text(kernel)] and origin(kernel)["key"]
        disable()
        assert runtime.add_stages_inspection_hook is earlier

        enable()
        ours = runtime.add_stages_inspection_hook
        runtime.add_stages_inspection_hook = lambda *given: None
        assert not origin(build("softmax", "sm_80"))
        runtime.add_stages_inspection_hook = ours
        assert origin(build("softmax", "sm_80"))["key"]

        runtime.add_stages_inspection_hook = later = lambda *given: ours(*given)
        assert origin(build("vecadd", "sm_90"))["key"]
        disable()
        assert runtime.add_stages_inspection_hook is later and not origin(build("vecadd", "sm_90"))
    """)


def test_the_service_is_called_while_triton_hashes_its_own_files(triton):
    triton("""
        import threading
        from triton.runtime import cache

        called, describe, key = threading.Event(), passmill.Client.describe, cache.triton_key
        passmill.Client.describe = lambda *given, **named: called.set() or describe(*given, **named)
        cache.triton_key = lambda: key() if called.wait(60) else sys.exit("not yet called")
        enable(fallback=False)
        assert origin(build("vecadd", "gfx942"))["key"]
    """)


def test_without_fallback_a_compile_that_passed_the_service_by_is_an_error(triton):
    triton("""
        enable(fallback=False)
        knobs.runtime.add_stages_inspection_hook = lambda *given: None
        with raises(Unsupported):
            build("vecadd", "gfx942")
    """)


def test_tritons_own_ptxas_is_used_where_it_is_registered_or_the_daemon_is_private(
    triton, start, user, folder
):
    older = require(nvcc(12), "CUDA 12").parents[1]
    program = f"""
        os.environ["TRITON_PTXAS_PATH"] = "{older}/bin/ptxas"
        from triton.backends.nvidia import compiler

        own = build("softmax", "sm_90")
        compiler.CUDABackend.make_cubin = lambda *given: sys.exit("Triton ran ptxas")
        enable(fallback=False)
        ours = build("softmax", "sm_90")
        assert origin(ours)["key"] and ".version 8.5" in text(ours)
        # The version of the ELF ABI, which is 8 from CUDA 13 on.
        assert own.kernel[8] == ours.kernel[8] == 7

        pathlib.Path("k.ptx").write_text(text(own) + "// edited\\n")
        from_file = build("softmax", "sm_90", ir_override="k.ptx")
        assert origin(from_file)["key"] and from_file.asm["sass"] == own.asm["sass"]
    """
    triton(program, start("--toolchain", older).daemon.address)
    private = {name: user[name] for name in ("PASSMILL_CACHE_DIR", "XDG_RUNTIME_DIR")}
    (folder / "private").mkdir()
    run_triton(program, folder / "private", "", private)


def test_the_later_form_of_the_hook_is_served(triton):
    triton("""
        from triton.backends.nvidia import compiler

        def make_cubin(*given):
            return ["--regAllocOptLevel=2"]

        def earlier(backend=None, stages=None, options=None, language=None, capability=None):
            return ("earlier", "hash") if backend is None else None

        enable(fallback=False)
        assert knobs.runtime.add_stages_inspection_hook() == ("", "")
        usual = build("vecadd", "sm_80")
        disable()
        knobs.runtime.add_stages_inspection_hook = earlier
        compiler.CUDABackend.make_cubin = make_cubin
        knobs.compilation.always_compile = True
        enable(fallback=False)
        assert knobs.runtime.add_stages_inspection_hook() == ("earlier", "hash")
        assert origin(build("vecadd", "sm_80"))["key"] != origin(usual)["key"]

        enable()
        del type(knobs.nvidia).dump_ptxas_log
        compiler.CUDABackend.make_ptx = lambda _, llir, metadata, *rest: metadata.update(name="k") or "own"
        compiler.CUDABackend.make_cubin = lambda *given: b"own"
        with falls_back("not one that we know"):
            assert build("vecadd", "sm_80").kernel == b"own"
    """)


@pytest.mark.parametrize("target", ["gfx942", "sm_80"])
def test_a_sweep_is_compiled_side_by_side(triton, target):
    triton(f"""
        import threading
        from triton_kernels import sweep

        configs = [triton.Config({{"B": size}}) for size in (128, 256, 512)]
        enable(fallback=False)
        knobs.compilation.always_compile = True
        alone = [sweep("vecadd", "{target}", [config])[0].kernel for config in configs]

        # No compile gets past this until two have come to it.
        meeting, own, calls = threading.Barrier(2, timeout=60), passmill.Client.compile, []
        def compile_together(*given, **named):
            calls.append(given)
            if len(calls) <= 2:
                meeting.wait()
            return own(*given, **named)

        passmill.Client.compile = compile_together
        assert [kernel.kernel for kernel in sweep("vecadd", "{target}", configs)] == alone
        assert len(calls) == len(configs) and not meeting.broken
        with raises(triton.CompilationError):
            sweep("vecadd", "{target}", [*configs, triton.Config({{"B": 3}})])
    """)


def test_a_sweep_compiles_only_what_triton_would(triton):
    triton("""
        from triton.runtime.autotuner import Autotuner
        from triton_kernels import NoGpu

        @triton.jit
        def fill(x, B: tl.constexpr):
            tl.store(x + tl.arange(0, B), 1)

        triton.runtime.driver.set_active(NoGpu("sm_80"))
        configs = [triton.Config({"B": size}) for size in (32, 64, 128)]
        compiled = []
        knobs.runtime.jit_cache_hook = lambda **given: compiled.append(given["compile"]["constants"][1,])

        def swept(kind=Autotuner, wrap=lambda function: function, **options):
            function = triton.jit(fill.fn)
            measure = lambda call, quantiles: (call(), [1.0])[1]
            tuner = kind(wrap(function), function.arg_names, configs, [], None, None, do_bench=measure, **options)
            compiled.clear()
            tuner.run(triton.MockTensor(tl.int32), grid=(1,), warmup=True)
            return sorted(compiled)

        class Picky(Autotuner):
            def prune_configs(self, named):
                return super().prune_configs(named)[:2]

        class Launcher:
            def __init__(self, fn):
                self.fn = fn

            def run(self, *given, **named):
                launches.append(named["B"])

        enable(fallback=False)
        lazily = lambda configs, *given, **named: filter(lambda each: each.kwargs["B"] > 32, configs)
        assert swept(prune_configs_by={"early_config_prune": lazily}) == [64, 128]
        assert swept(Picky) == [32, 64]
        launches = []
        swept(wrap=Launcher)
        assert launches == [32, 64, 128, 32]
    """)


def test_a_sweep_leaves_the_filters_of_warnings_as_they_were(triton):
    triton("""
        import threading
        from triton_kernels import sweep

        # As in Triton's front end, where the first thread to come can be the first to go.
        came, meeting, gone = threading.Semaphore(), threading.Barrier(2, timeout=60), threading.Event()
        entered, own = threading.Event(), triton.compiler.ASTSource.make_ir

        def make_ir(*given):
            module = own(*given)
            meeting.wait()
            is_first = came.acquire(blocking=False)
            assert is_first or entered.wait(60)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)
                entered.set()
                meeting.wait()
                assert is_first or gone.wait(60)
            gone.set()
            return module

        triton.compiler.ASTSource.make_ir = make_ir
        enable(fallback=False)
        before = list(warnings.filters)
        sweep("vecadd", "sm_80", [triton.Config({"B": size}) for size in (128, 256)])
        assert warnings.filters == before
    """)


def test_a_sweep_skips_what_ptxas_refuses(triton):
    triton("""
        from triton_kernels import sweep

        @triton.jit
        def maybe(x, WRONG: tl.constexpr):
            if WRONG:
                tl.store(x, tl.inline_asm_elementwise("wrong $0;", "=r", [], tl.int32, False, 1))

        KERNELS["maybe"] = maybe, "*fp32", {}
        enable(fallback=False)
        [kernel] = sweep("maybe", "sm_80", [triton.Config({"WRONG": wrong}) for wrong in (1, 0)])
        assert origin(kernel)["key"] and "wrong" not in text(kernel)
    """)


def test_threads_and_forked_workers_compile_through_the_service(triton):
    triton("""
        import multiprocessing
        from concurrent.futures import ThreadPoolExecutor

        def key(warps):
            return origin(build("vecadd", "gfx942", num_warps=warps))["key"]

        enable()
        knobs.compilation.always_compile = True
        with ThreadPoolExecutor(3) as threads:
            keys = list(threads.map(key, [1, 2, 4]))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map(key, [1, 2, 4]) == keys and len(set(keys)) == 3
    """)


def test_the_guide_runs(user, folder):
    python = conda_python()
    require_cuda()
    [program], [commands] = code_blocks("triton.md", "python"), code_blocks("triton.md", "sh")
    (folder / "add.py").write_text(program)
    environment = user | triton_environment(folder) | {"XDG_RUNTIME_DIR": user["XDG_RUNTIME_DIR"]}
    environment["PATH"] = f"{python.parent}:{PROGRAMS}:{user['PATH']}"
    output = subprocess.check_output(
        ["sh", "-ec", commands], env=environment, cwd=folder, text=True
    )
    assert output.count("'amdgcn', 'hsaco'] {'key'") == output.count("'ptx', 'cubin'] {'key'") == 2
    stats = json.loads(run_passmill(user, "stats", "--json").stdout)
    assert (stats["misses"], stats["hits"]) == (2, 2)
