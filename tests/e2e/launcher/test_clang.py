"""passmill cc with Clang, beside the same command without it."""

import os
import pty
import re

import pytest

from e2e.launcher.checkout import KERNEL
from e2e.launcher.objects import (
    assert_same_device_code,
    assert_same_object,
    code,
    images,
    sections,
    symbols,
)
from harness.inputs import SOURCES
from harness.places import PROGRAMS
from harness.projects import CLANG, clang, cuda_flags, hipcc
from harness.requirements import require

both = pytest.mark.parametrize("language", ["hip", "cuda"])


@pytest.mark.parametrize("language", ["hip"])
@pytest.mark.parametrize("tmpdir", ["", "tmp", "missing"])
def test_an_empty_relative_or_missing_tmpdir_does_not_turn_the_launcher_off(checkout, tmpdir):
    checkout.chips = checkout.chips[:1]
    checkout.environment["TMPDIR"] = tmpdir
    assert checkout.build().read_bytes().startswith(b"\x7fELF")


@both
@pytest.mark.parametrize(
    "flags",
    ["-O3", "-O0", "-O1", "-Os", "-ffast-math", "-ffp-contract=off", "-O0 -g", "-g -fPIC"],
)
def test_the_object_is_that_of_a_plain_build(checkout, flags):
    checkout.chips = checkout.chips[:1]
    source = "".join(
        (SOURCES / name).read_text().replace('#include "gpu.h"', "")
        for name in ("saxpy.cu", "matmul.cu", "globals.cu", "math.cu")
    )
    checkout.write("a.cu", '#include "gpu.h"\n' + source)
    assert_same_object(*checkout.compare(*checkout.flags(*flags.split())))
    assert checkout.tally() == {"served": 1}


@both
def test_the_comparison_of_objects_notices_a_small_change(checkout):
    checkout.chips = checkout.chips[:1]
    source = """#include "gpu.h"
    __device__ float first = 1, second = 2;
    static __device__ const float table[] = {3, 4, 5, 6, 7, 8, 9, 10};
    KERNEL __launch_bounds__(256) k(float* x, int i) {
      __shared__ volatile float tile[64];
      tile[i] = x[0] * 1.25f;
      x[1] = __builtin_fminf(tile[0], first) + table[i];
    }"""

    def plain(text):
        checkout.write("a.cu", text)
        assert checkout.run(CLANG, *checkout.flags()).returncode == 0
        [image] = images(checkout.folder / "a.o").values()
        return image

    before = plain(source)
    for old, new, what in [
        ("1.25f", "1.75f", "code of k"),
        ("fminf", "fmaxf", "code of k"),
        (", first)", ", second)", "code of k"),
        ("9, 10", "9, 11", "data of .*table"),
        ("second = 2", "second = 3", "data of second"),
        ("(256)", "(128)", "interface of"),
        ("[64]", "[96]", "(interface|usage) of"),
    ]:
        with pytest.raises(AssertionError, match=what):
            assert_same_device_code(plain(source.replace(old, new)), before)


@both
def test_math_that_passmill_would_lower_itself_is_left_to_the_back_end(checkout):
    checkout.chips = checkout.chips[:1]
    body = "x[0] = __builtin_fmodf(x[1], x[2]); *half = __bf16(*n);"
    checkout.write(
        "a.cu", f'#include "gpu.h"\nKERNEL k(float* x, __bf16* half, int* n) {{ {body} }}'
    )
    ours, plain = checkout.compare(*checkout.flags())
    assert code(ours) == code(plain)
    assert checkout.tally() == {"served": 1}


@both
def test_with_the_vendors_headers_the_code_is_the_same_bytes(checkout):
    checkout.headers = ["-include", "hip/hip_runtime.h"] if checkout.language == "hip" else []
    checkout.write(
        "a.cu",
        "__constant__ float table[4]; __device__ int unused; __device__ int spare() { return 1; }\n"
        "__global__ void f(float* x) { x[threadIdx.x] = sqrtf(x[0]) / sinf(x[1]) * x[2] + table[1]; }",
    )
    ours, plain = checkout.compare(*checkout.flags())
    assert_same_object(ours, plain)
    assert code(ours) == code(plain)
    assert checkout.tally() == {"served": 1}


@pytest.mark.parametrize(
    ("language", "flags"),
    [
        ("cuda", "-ffp-contract=off"),
        ("cuda", "-Xcuda-ptxas --def-store-cache -Xcuda-ptxas wt"),
        ("cuda", "-Xcuda-ptxas -dlcm=cg"),
        ("cuda", "-fgpu-flush-denormals-to-zero"),
        ("hip", "-ffp-contract=off"),
        ("hip", "-mllvm -amdgpu-kernarg-preload-count=2"),
    ],
)
def test_flags_of_the_back_end_have_their_effect(checkout, flags):
    usual = code(checkout.build())
    ours, plain = checkout.compare(*checkout.flags(*flags.split()))
    assert code(ours) == code(plain) != usual
    assert checkout.tally() == {"served": 2}


@pytest.mark.parametrize("language", ["hip"])
def test_target_ids_wave_sizes_and_code_object_versions_are_kept(checkout):
    checkout.chips = ["gfx90a:xnack+", "gfx90a:xnack-", "gfx1030"]
    flags = ["-mwavefrontsize64", "-mcumode", "-mcode-object-version=5"]
    ours, plain = checkout.compare(*checkout.flags(*flags))
    assert code(ours) == code(plain)
    for chip, image in images(plain).items():
        assert images(ours)[chip][:16] + images(ours)[chip][48:52] == image[:16] + image[48:52]
    assert checkout.tally() == {"served": 1}


@pytest.mark.parametrize("language", ["cuda"])
def test_ptx_is_embedded_where_clang_would(checkout):
    flags = ["--cuda-include-ptx=sm_90", "--cuda-feature=+ptx80"]
    ours, plain = checkout.compare(*checkout.flags(*flags))
    assert images(ours).keys() == images(plain).keys() == {"sm_80", "sm_90", "ptx:sm_90"}
    texts = [images(path)["ptx:sm_90"].rstrip(b"\0").split() for path in (ours, plain)]
    assert texts[0] == texts[1]
    assert checkout.tally() == {"served": 1}


@pytest.mark.parametrize("language", ["cuda"])
def test_ptxas_reports_registers_when_asked(checkout):
    done = checkout.launch("--no-fallback", CLANG, *checkout.flags("-Xcuda-ptxas", "-v"))
    assert done.stderr.count("registers") == 2


@both
@pytest.mark.parametrize(
    ("source", "flags", "status", "words", "counted"),
    [
        ("void f() { int idle; }", "-Wall", 0, "unused variable", "served"),
        ("void f() { int idle; }", "-Wall -Werror", 1, "unused variable", "served"),
        ("int host() { return 1; }", "-lm", 0, "input unused", "served"),
        ("__device__ void f() { nothing(); }", "", 1, "undeclared", "served"),
        ("#if !__CUDA_ARCH__ && !__HIP_DEVICE_COMPILE__\n#error host\n#endif", "", 1, "host", "served"),
        ('__global__ void k() { asm volatile("nonsense;"); }', "", None, "nonsense", "diagnostics"),
        (
            "__global__ void k(volatile int* p) {\n#pragma clang loop unroll(full)\nwhile (*p) {} }",
            "", 0, "-Wpass-failed", "served",
        ),
        (
            "__global__ void k(volatile int* p) {\n#pragma clang loop unroll(full)\nwhile (*p) {} }",
            "-Werror", 1, "-Wpass-failed", "served",
        ),
        (
            "void f(volatile int* p) {\n#pragma clang loop unroll(full)\nwhile (*p) {} }",
            "", 0, "-Wpass-failed", "served",
        ),
        (
            "__global__ void k(volatile int* p) {\n#pragma clang loop unroll(full)\nwhile (*p) {} }",
            "-Wno-pass-failed", 0, "", "served",
        ),
    ],
)  # fmt: skip
def test_messages_and_status_are_clangs(checkout, source, flags, status, words, counted):
    checkout.write("a.cu", f'#include "gpu.h"\n{source}\n')
    if status is None:
        # ptxas names a temporary file.
        done = checkout.launch(CLANG, *checkout.flags())
        assert done.returncode == checkout.run(CLANG, *checkout.flags()).returncode != 0
        assert words in done.stderr
    else:
        ours, _ = checkout.compare(*checkout.flags(*flags.split()))
        assert (checkout.status, ours.exists()) == (status, status == 0)
        assert words in checkout.printed
    assert checkout.tally() == {counted: 1}
    if status == 0:
        checkout.compare(*checkout.flags(*flags.split()))
        assert checkout.report["outcome"] == "hit"
    assert not list(checkout.folder.glob("*.tmp"))


LOOP = "(volatile T* p) {\n#pragma clang loop unroll(full)\nwhile (*p) {} }\n"
QUIET = f"""#include "gpu.h"
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wpass-failed"
namespace ns {{ template <class T> __global__ void quiet{LOOP} }}
#pragma clang diagnostic pop
template __global__ void ns::quiet<int>(volatile int*);
using T = char;
"""


@both
@pytest.mark.parametrize(
    ("more", "warnings"),
    [
        ("", 0),
        (f"__global__ void loud{LOOP}", 1),
        (f"namespace ns {{ __global__ void quiet{LOOP} }}", 1),
        (f"template <> __global__ void ns::quiet<char>{LOOP}", 1),
    ],
)
def test_a_warning_that_a_pragma_silences_costs_no_second_compile(checkout, more, warnings):
    checkout.chips = checkout.chips[:1]
    checkout.write("a.cu", QUIET + more)
    assert_same_object(*checkout.compare(*checkout.flags()))
    assert checkout.printed.count("loop not unrolled") == warnings
    assert checkout.where("messages") == ["here"] * warnings


@pytest.mark.parametrize("language", ["hip"])
def test_warnings_are_in_colour_on_a_terminal(checkout):
    checkout.write("a.cu", "#warning look\n")
    ours, theirs = pty.openpty()
    checkout.environment |= {"TERM": "xterm", "NO_COLOR": ""}
    checkout.launch("--no-fallback", CLANG, *checkout.flags(), capture_output=False, stderr=theirs)
    assert b"\x1b[" in os.read(ours, 4096)
    checkout.compare(*checkout.flags())


@both
def test_a_source_without_kernels_is_ordinary(checkout):
    checkout.write("a.cu", "int host() { return 1; }\n")
    assert_same_object(*checkout.compare(*checkout.flags()))
    assert checkout.tally() == {"served": 1}


@pytest.mark.parametrize("language", ["cuda"])
def test_a_device_only_compile_gives_the_cubin_and_follows_a_link(checkout):
    checkout.chips = checkout.chips[:1]
    ours, plain = checkout.compare(*checkout.flags("--offload-device-only"))
    assert symbols(ours.read_bytes()) == symbols(plain.read_bytes())
    ours.unlink()
    ours.symlink_to("elsewhere")
    checkout.launch(CLANG, *checkout.flags("--offload-device-only"))
    assert (checkout.folder / "elsewhere").read_bytes() == plain.read_bytes()
    assert checkout.tally() == {"served": 2}


@pytest.mark.parametrize("language", ["hip"])
def test_it_goes_in_front_of_the_compiler_in_a_makefile(checkout):
    flags = " ".join(f"'{flag}'" for flag in checkout.flags("-fPIC"))
    rules = f"a.so: a.o\n\t$(CXX) -shared a.o -o $@\na.o: a.cu\n\t$(CXX) {flags}\n"
    checkout.write("Makefile", f"CXX = {PROGRAMS}/passmill cc {CLANG}\n{rules}")
    assert checkout.run("make").returncode == 0
    assert checkout.tally() == {"served": 1, "link": 1}


@both
def test_dependency_files_and_response_files(checkout):
    flags = checkout.flags("-MD", "-MP", "-MT", "my target", "-MF", "a.d", "-DTEXT='a b'")
    checkout.write("flags", "\ufeff" + "\r\n".join(f'"{flag}"' for flag in flags))
    dependencies = checkout.folder / "a.d"

    def both_ways():
        assert checkout.run(CLANG, "@flags").returncode == 0
        plain = dependencies.read_text()
        dependencies.unlink()
        assert checkout.launch("--no-fallback", CLANG, "@flags").returncode == 0
        return dependencies.read_text(), plain

    for outcome in ("compiled", "hit"):
        ours, plain = both_ways()
        assert (ours, checkout.report["outcome"]) == (plain, outcome)


@both
def test_an_edit_that_only_the_device_side_sees_is_compiled(checkout):
    before = code(checkout.build())
    checkout.write("device only.h", "#define FACTOR 5\n")
    ours, plain = checkout.compare(*checkout.flags())
    assert code(ours) == code(plain) != before


@both
def test_static_variables_of_one_name_link_and_stay_apart(checkout):
    # Even the files' names are the same.
    for name in ("first", "second"):
        (checkout.folder / name).mkdir()
        checkout.write(f"{name}/a.cu", KERNEL + "void* where_" + name + "() { return &calls; }")
        built = checkout.build("-I.", "-fPIC", f"-DNAME={name}", source=f"{name}/a.cu")
        assert all(
            any("calls" in s.name for s in symbols(image)) for image in images(built).values()
        )
        built.rename(checkout.folder / f"{name}.o")
    linked = checkout.launch(CLANG, "-shared", "first.o", "second.o", "-o", "both.so")
    assert linked.returncode == 0, linked.stderr
    listing = checkout.run("nm", "both.so").stdout
    assert len({line.split()[0] for line in listing.splitlines() if line.endswith("calls")}) == 2
    assert checkout.tally() == {"served": 2, "link": 1}


@pytest.mark.parametrize(
    ("language", "flags"),
    [
        ("hip", "-mllvm -amdgpu-sdwa-peephole=0 -mllvm -enable-tail-merge=0"),
        ("hip", "-mllvm --lsr-drop-solution=1 -fno-offload-uniform-block -fno-slp-vectorize"),
        ("hip", "-fclang-abi-compat=17 -fbracket-depth=1024 -mcmodel=large -Og"),
        ("hip", "-Xoffload-linker --build-id"),
        ("hip", "-Rpass-analysis=kernel-resource-usage"),
        ("hip", "-nogpulib"),
        ("hip", "-fsanitize=undefined -Wno-option-ignored"),
        ("cuda", "-g --cuda-noopt-device-debug"),
        ("cuda", "-Xcuda-ptxas --preserve-relocs"),
    ],
)
def test_any_flag_is_passed_on_and_keyed_on(checkout, flags):
    checkout.chips = checkout.chips[:1]
    checkout.build()
    for outcome in ("compiled", "hit"):
        assert_same_object(*checkout.compare(*checkout.flags(*flags.split())))
        assert checkout.report["outcome"] == outcome
        assert "why_whole" not in checkout.report


@pytest.mark.parametrize(
    ("language", "flags", "more_outputs"),
    [
        ("hip", "-fgpu-rdc", []),
        ("hip", "--offload-new-driver", []),
        ("hip", "-MJ a.json", ["a.json"]),
        ("hip", "-g -gsplit-dwarf", ["a.dwo"]),
        ("hip", "-save-temps", ["a-hip-amdgcn-amd-amdhsa-gfx90a.s"]),
        ("hip", "-Xarch_host --coverage", ["a.gcno"]),
        ("cuda", "-fgpu-rdc", []),
    ],
)
def test_other_shapes_are_cached_with_all_their_outputs(checkout, flags, more_outputs):
    checkout.chips = checkout.chips[:1]
    outputs = [checkout.folder / name for name in ("a.o", *more_outputs)]
    checkout.build(*flags.split())
    first = [path.read_bytes() for path in outputs]
    for path in outputs:
        path.unlink()
    checkout.build(*flags.split())
    assert checkout.report["outcome"] == "hit", checkout.report
    assert [path.read_bytes() for path in outputs] == first
    checkout.write("device only.h", "#define FACTOR 5\n")
    assert checkout.build(*flags.split()).read_bytes() != first[0]


@pytest.mark.parametrize("language", ["hip"])
def test_openmp_offload_is_cached_whole(checkout):
    source = "void f(int* p) {\n#pragma omp target\n*p = 1;\n}\n"
    command = ["-fopenmp", "--offload-arch=gfx90a", "-nogpulib", "-c", "b.cpp", "-o", "a.o"]
    for text, outcome in [(source, "compiled"), (source, "hit"), (source + "int i;", "compiled")]:
        checkout.write("b.cpp", text)
        ours, plain = checkout.compare(*command)
        assert (checkout.status, checkout.report["outcome"]) == (0, outcome)
        assert ours.read_bytes() == plain.read_bytes()


@pytest.mark.parametrize(
    ("language", "flags", "reason"),
    [
        ("hip", "-fno-such-flag", "diagnostics"),
        ("hip", "-fsyntax-only", "no_device_code"),
        ("hip", "--offload-host-only", "no_device_code"),
        ("hip", "-fproc-stat-report=times", "flag"),
    ],
)
def test_what_it_cannot_take_runs_locally_unchanged(checkout, flags, reason):
    checkout.chips = checkout.chips[:1]
    for _ in range(2):
        ours, plain = checkout.compare(*checkout.flags(flags))
        assert ours.exists() == plain.exists()
        assert not plain.exists() or code(ours) == code(plain)
    assert checkout.tally() == {reason: 2}
    assert (checkout.report["outcome"], checkout.report["kind"]) == ("local", reason)
    if reason == "flag":
        strict = checkout.launch("--no-fallback", CLANG, *checkout.flags(flags))
        assert strict.returncode == 1
        assert "[flag]" in strict.stderr
        stats = checkout.run(PROGRAMS / "passmill", "stats").stdout
        assert re.search(r"2 +of those for the flag -fproc-stat-report\n", stats)


@both
def test_another_clang_makes_its_own_code(checkout):
    checkout.compiler = require(clang(19), "Clang 19")
    atomics = (
        "__global__ void k(int* n) { __atomic_fetch_max(n, 3, 0); __atomic_fetch_or(n + 1, 3, 0); }"
    )
    checkout.write("a.cu", KERNEL + atomics)
    more = cuda_flags(12) if checkout.language == "cuda" else ["-nogpulib"]
    ours, plain = checkout.compare(*checkout.flags(*more))
    assert_same_object(ours, plain)
    assert code(ours) == code(plain)
    assert checkout.where("back end") == ["here", "here"]


@pytest.mark.parametrize("language", ["hip"])
def test_hipcc_is_known_by_its_answer(checkout):
    checkout.write("b.cpp", "#include <hip/hip_runtime.h>\n__global__ void k(int* p) { *p = 1; }")
    command = ["--offload-arch=gfx90a", "-c", "b.cpp", "-o", "a.o"]
    for outcome, back_ends in (("compiled", ["here"]), ("hit", [])):
        assert_same_object(*checkout.compare(*command, compiler=require(hipcc(), "hipcc")))
        assert (checkout.report["outcome"], checkout.where("back end")) == (outcome, back_ends)


@both
def test_an_edit_of_a_kernel_generates_no_host_code_and_an_edit_of_the_host_no_device_code(
    checkout,
):
    checkout.write("a.cu", KERNEL.replace('asm volatile("");', ""))
    checkout.build()
    for old, new, host, device in [
        ("x[2]", "x[3]", "cache", "here"),
        ("NAME", "f", "here", "cache"),
    ]:
        checkout.write("a.cu", (checkout.folder / "a.cu").read_text().replace(old, new))
        assert_same_object(*checkout.compare(*checkout.flags()))
        assert checkout.where("host back end") == [host]
        assert checkout.where("back end") == [device, device]
        cached = (checkout.folder / "a.o").read_bytes()
        checkout.launch("--no-cache", CLANG, *checkout.flags())
        assert (checkout.folder / "a.o").read_bytes() == cached


@pytest.mark.parametrize("language", ["hip"])
@pytest.mark.parametrize("version", [19, 22])
def test_a_bundle_has_the_bundlers_bytes_though_an_edit_does_not_start_it(checkout, version):
    compiler = require(clang(version), f"Clang {version}")
    for factor, where in ((3, "here"), (5, "cache")):
        checkout.write("device only.h", f"#define FACTOR {factor}\n")
        ours, plain = checkout.compare(*checkout.flags("-cuid=1"), compiler=compiler)
        assert (
            sections(ours.read_bytes())[".hip_fatbin"]
            == sections(plain.read_bytes())[".hip_fatbin"]
        )
        assert checkout.where("bundle") == [where]


@pytest.mark.parametrize("language", ["hip"])
def test_sources_of_one_name_in_folders_of_their_own_link(checkout):
    """As under a recursive make: only the contents differ."""
    for name in ("first", "second"):
        checkout.write(f"{name}/a.cu", KERNEL.replace("NAME", name))
        flags = " ".join(map(str, checkout.flags("-I..", "-fPIC"))).replace(
            f"{checkout.folder}/", ""
        )
        line = f"cd {name} && {PROGRAMS}/passmill cc --no-fallback {CLANG} {flags}"
        assert checkout.run("bash", "-c", line).returncode == 0
    assert checkout.run(CLANG, "-shared", "first/a.o", "second/a.o").returncode == 0
