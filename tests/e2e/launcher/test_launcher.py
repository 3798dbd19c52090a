"""passmill cc, beside the same command without it."""

import json
import os
import pty
import shutil
import signal
import subprocess

import pytest

from e2e.launcher.objects import assert_same_device_code, assert_same_object, code, images, symbols
from harness.daemon import children_of, clean_environment, is_running, wait_for
from harness.inputs import SOURCES
from harness.places import PROGRAMS
from harness.projects import ARCHITECTURES, CLANG, toolkit_flags
from harness.requirements import require, require_cuda, require_rocm

both = pytest.mark.parametrize("language", ["hip", "cuda"])

# gpu.h stands in for the vendors' headers, which take seconds to read.
KERNEL = """#include "gpu.h"
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#include "device only.h"
#else
#define FACTOR 0
#endif
static __device__ int calls;
static __global__ void scale(float* x) { asm volatile(""); x[1] = x[0] * FACTOR + x[2]; ++calls; }
void* NAME() { return (void*)scale; }
"""


class Checkout:
    def __init__(self, folder, server, language):
        require_cuda() if language == "cuda" else require_rocm()
        self.folder, self.language = folder, language
        (folder / "tmp").mkdir(parents=True)
        self.environment = clean_environment() | {
            "PASSMILL_SERVER": server,
            "PASSMILL_CACHE_DIR": str(folder / "client"),
            "TMPDIR": str(folder / "tmp"),
            "CCACHE_DIR": str(folder / "ccache"),
        }
        shutil.copy(SOURCES / "gpu.h", folder)
        self.write("a.cu", KERNEL)
        self.write("device only.h", "#define FACTOR 3\n")
        self.chips = ARCHITECTURES[language]
        self.headers = ["-nogpuinc", "-fdeclspec"]
        self.unpacked = ["-Xcuda-fatbinary", "--compress=false"] * (language == "cuda")

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def flags(self, *more, source="a.cu"):
        chips = [f"--offload-arch={chip}" for chip in self.chips]
        common = ["-x", self.language, *chips, *toolkit_flags(self.language), *self.headers]
        return [*common, *self.unpacked, "-O2", "-c", self.folder / source, "-o", "a.o", *more]

    def run(self, *command, **options):
        options = {"capture_output": True, "text": True, "env": self.environment} | options
        return subprocess.run(list(map(str, command)), cwd=self.folder, timeout=300, **options)

    def launch(self, *command, **options):
        done = self.run(PROGRAMS / "passmill", "cc", *command, **options)
        assert not list((self.folder / "tmp").glob("passmill-cc-*"))
        return done

    def build(self, *more, **options):
        """Through the service, or it fails."""
        done = self.launch("--no-fallback", CLANG, *self.flags(*more, **options))
        assert done.returncode == 0, done.stderr
        return self.folder / "a.o"

    def compare(self, *arguments, compiler=CLANG):
        """Runs both ways, and returns the two objects."""
        plain = self.run(compiler, *arguments)
        if (self.folder / "a.o").exists():
            (self.folder / "a.o").rename(self.folder / "plain.o")
        ours = self.launch(compiler, *arguments)
        assert (ours.returncode, ours.stdout, ours.stderr) == (
            plain.returncode,
            plain.stdout,
            plain.stderr,
        )
        self.printed, self.status = ours.stderr, ours.returncode
        return self.folder / "a.o", self.folder / "plain.o"

    def tally(self):
        launcher = json.loads(self.run(PROGRAMS / "passmill", "stats", "--json").stdout)["launcher"]
        return launcher["local"] | ({"served": launcher["served"]} if launcher["served"] else {})


@pytest.fixture
def checkout(compiler, folder, language):
    return Checkout(folder / "a checkout", compiler.daemon.address, language)


@pytest.mark.parametrize("language", ["hip"])
@pytest.mark.parametrize("tmpdir", ["", "tmp", "missing"])
def test_an_empty_relative_or_missing_tmpdir_does_not_turn_the_service_off(checkout, tmpdir):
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
        ("void f() { int idle; }", "-Wall -Werror", 1, "unused variable", "diagnostics"),
        ("int host() { return 1; }", "-lm", 0, "input unused", "served"),
        ("__device__ void f() { nothing(); }", "", 1, "undeclared", "diagnostics"),
        ("#if !__CUDA_ARCH__ && !__HIP_DEVICE_COMPILE__\n#error host\n#endif", "", 1, "host", "diagnostics"),
        ('__global__ void k() { asm volatile("nonsense;"); }', "", None, "nonsense", "refused"),
        (
            "__global__ void k(volatile int* p) {\n#pragma clang loop unroll(full)\nwhile (*p) {} }",
            "", 0, "-Wpass-failed", "diagnostics",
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
    assert not list(checkout.folder.glob("*.tmp"))


@pytest.mark.parametrize("language", ["hip"])
def test_warnings_are_in_colour_on_a_terminal(checkout):
    checkout.write("a.cu", "#warning look\n")
    ours, theirs = pty.openpty()
    checkout.environment |= {"TERM": "xterm", "NO_COLOR": ""}
    checkout.launch("--no-fallback", CLANG, *checkout.flags(), capture_output=False, stderr=theirs)
    assert b"\x1b[" in os.read(ours, 4096)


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
    assert checkout.tally() == {"served": 1, "flag": 1}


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

    ours, plain = both_ways()
    assert "only.h" not in plain
    assert ours.count("device\\ only.h") == 2
    checkout.write("a.cu", '#include "gpu.h"\n#include <stddef.h>\n__global__ void k() {}')
    ours, plain = both_ways()
    assert ours == plain


@both
@pytest.mark.parametrize("debug", [False, True])
def test_another_checkout_and_edits_of_the_host_side_are_hits(start, folder, language, debug):
    service = start()
    for name, addition in [
        ("one", ""),
        ("another/deeper", ""),
        ("edited", "// note\nint h() { return 1; }"),
    ]:
        checkout = Checkout(folder / name, service.daemon.address, language)
        checkout.write("a.cu", KERNEL + ("" if debug else addition))
        checkout.build(*["-g", f"-ffile-prefix-map={checkout.folder}=."] * debug)
    assert (service.stats()["misses"], service.stats()["hits"]) == (2, 4)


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
    ("language", "flags", "reason"),
    [
        ("hip", "-fno-such-flag", "diagnostics"),
        ("hip", "-mllvm -amdgpu-sdwa-peephole=0 -mllvm -enable-tail-merge=0", "flag"),
        ("hip", "-fno-slp-vectorize", "flag"),
        ("hip", "-Xoffload-linker --build-id", "flag"),
        ("hip", "-Rpass=inline", "flag"),
        ("hip", "-MJ a.json", "flag"),
        ("hip", "-fgpu-rdc", "rdc"),
        ("hip", "-fsyntax-only", "no_device_code"),
        ("hip", "--offload-host-only", "no_device_code"),
        ("cuda", "-fgpu-rdc", "rdc"),
        ("cuda", "-Xcuda-ptxas --preserve-relocs", "flag"),
    ],
)
def test_what_it_cannot_take_runs_locally_unchanged(checkout, flags, reason):
    checkout.chips = checkout.chips[:1]
    ours, plain = checkout.compare(*checkout.flags(*flags.split()))
    assert ours.exists() == plain.exists()
    assert not plain.exists() or code(ours) == code(plain)
    assert checkout.tally() == {reason: 1}
    if reason in ("flag", "rdc"):
        strict = checkout.launch("--no-fallback", CLANG, *checkout.flags(*flags.split()))
        assert strict.returncode == 1
        assert f"[{reason}]" in strict.stderr


@pytest.mark.parametrize("language", ["cuda"])
def test_other_tools_run_locally(checkout):
    def disguise(name, program, old, new):
        checkout.write(
            name, f'#!/bin/bash\nset -o pipefail\n{program} "$@" 2>&1 | sed "s/{old}/{new}/" >&2\n'
        )
        (checkout.folder / name).chmod(0o755)
        return checkout.folder / name

    newer = disguise("clang++", CLANG, "clang version 22", "clang version 23")
    checkout.compare(*checkout.flags(), compiler=newer)
    older = disguise("ptxas", require_cuda() / "bin/ptxas", "release 1.", "release 10")
    checkout.compare(*checkout.flags(f"--ptxas-path={older}"))
    checkout.write("b.cu", "__global__ void k() {}\n")
    nvcc = require_cuda() / "bin/nvcc"
    checkout.compare("-c", "b.cu", "-o", "a.o", compiler=require(nvcc.exists() and nvcc, "nvcc"))
    assert checkout.status == 0
    assert checkout.tally() == {"newer_clang": 1, "ptxas_version": 1, "compiler": 1}
    assert checkout.launch("no-such-compiler").returncode == 127


@pytest.mark.parametrize("language", ["hip"])
def test_without_a_service_everything_runs_locally(folder, language):
    checkout = Checkout(folder, f"unix:{folder}/nobody", language)
    ours, plain = checkout.compare(*checkout.flags())
    assert ours.read_bytes() == plain.read_bytes()
    assert checkout.tally() == {"no_service": 1}
    assert "1  locally: no_service" in checkout.run(PROGRAMS / "passmill", "stats").stdout
    assert "[no_service]" in checkout.launch("-v", CLANG, *checkout.flags()).stderr
    checkout.environment["PASSMILL_NO_FALLBACK"] = "1"
    assert checkout.launch(CLANG, *checkout.flags()).returncode == 3


@pytest.mark.daemon
@pytest.mark.parametrize("victim", ["daemon", "launcher"])
def test_an_end_in_the_middle_leaves_a_right_object_or_none(start, folder, victim):
    service = start()
    checkout = Checkout(folder / "checkout", service.daemon.address, "hip")
    service.pause_workers()
    command = list(map(str, [PROGRAMS / "passmill", "cc", CLANG, *checkout.flags()]))
    launcher = subprocess.Popen(command, cwd=checkout.folder, env=checkout.environment)
    service.wait_until(workers_busy=2)
    host = wait_for(lambda: children_of(launcher.pid))
    if victim == "daemon":
        service.daemon.process.kill()
        assert launcher.wait(60) == 0
        assert len(images(checkout.folder / "a.o")) == 2
    else:
        launcher.terminate()
        assert launcher.wait(60) == -signal.SIGTERM
        wait_for(lambda: not any(map(is_running, host)))
        assert not list(checkout.folder.glob("a*.o*"))
    assert not list((checkout.folder / "tmp").iterdir())


@both
@pytest.mark.parametrize("depend", [False, True])
def test_behind_ccache_no_hit_is_stale(checkout, depend):
    checkout.environment |= {"CCACHE_PREFIX": f"{PROGRAMS / 'passmill'} cc"}
    checkout.environment |= {"CCACHE_DEPEND": "1"} if depend else {}
    checkout.chips = checkout.chips[:1]

    def build():
        # ccache does not trust files as young as itself.
        for path in checkout.folder.glob("*.[ch]*"):
            os.utime(path, (1e9, 1e9))
        checkout.environment["CCACHE_SLOPPINESS"] = "include_file_ctime"
        done = checkout.run("ccache", CLANG, *checkout.flags("-MD", "-MF", "a.d"))
        assert done.returncode == 0, done.stderr
        return code(checkout.folder / "a.o")

    first = build()
    assert build() == first
    stores = depend or checkout.language == "hip"
    assert checkout.tally() == {"served": 1 if stores else 2}
    checkout.write("device only.h", "#define FACTOR 5\n")
    assert build() != first


def test_a_missing_compiler_is_a_usage_error():
    done = subprocess.run([PROGRAMS / "passmill", "cc"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "COMPILER" in done.stderr
