"""The whole-command cache knows all that a command depends on, and little else."""

import os
import random
import shutil
import time

import pytest

from e2e.launcher.checkout import KERNEL, Checkout
from e2e.launcher.objects import code, sections
from harness.daemon import wait_for
from harness.places import PROGRAMS, rocm_libraries
from harness.projects import CLANG

each = pytest.mark.parametrize("language", ["hip", "cuda", "nvcc"])
two = pytest.mark.parametrize("language", ["hip", "nvcc"])
hip = pytest.mark.parametrize("language", ["hip"])

PROJECT = """#include "gpu.h"
#include <near.h>
#if __has_include(<optional.h>)
#include <optional.h>
#else
#define OPTIONAL 1
#endif
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#include <vendor/tuning.h>
#else
#include "host.h"
#define TUNING 0
int host() { return HOST + NEAR + FLAG; }
#endif
__global__ void k(int* p) { p[0] = NEAR; p[1] = OPTIONAL; p[2] = TUNING; p[3] = FLAG; p[4] = BODY; }
"""


def contents(path):
    return code(path), {
        n: c for n, c in sections(path.read_bytes()).items() if n.startswith(".text")
    }


class Project:
    """Each edit changes the object, and returns a word of the reason that a report must give."""

    def __init__(self, checkout):
        self.checkout, self.number = checkout, 1000
        checkout.chips = checkout.chips[:1]
        for name in ("first", "by-variable"):
            (checkout.folder / name).mkdir()
        for edit in (self.body, self.header, self.host, self.relink, self.response_file):
            edit()

    def flags(self):
        file = ["--options-file", "flags"] if self.checkout.language == "nvcc" else ["@flags"]
        folders = ["-Ifirst", "-Isecond", "-isystem", self.checkout.folder / "system headers"]
        return self.checkout.flags(*folders, *file)

    def define(self, file, name, text="#define {} {}\n"):
        """The size and the time stay the same."""
        path = self.checkout.folder / file
        self.number += 1
        self.checkout.write(file, text.format(name, self.number))
        os.utime(path, (1e9, 1e9))
        return path.name

    def body(self):
        return self.define(
            "a.cu", "BODY", "#define {} {}\n" + PROJECT.replace("{", "{{").replace("}", "}}")
        )

    def header(self):
        hidden = (self.checkout.folder / "first/near.h").exists()
        return self.define("first/near.h" if hidden else "second/near.h", "NEAR")

    def host(self):
        return self.define("host.h", "HOST")

    def response_file(self):
        self.define("flags", "FLAG", "-D{}={}\n")
        return "FLAG"

    def toggle(self, file, name):
        path = self.checkout.folder / file
        if not path.exists():
            return self.define(file, name)
        path.unlink()
        return path.name

    def hide(self):
        return self.toggle("first/near.h", "NEAR")

    def answer(self):
        return self.toggle("second/optional.h", "OPTIONAL")

    def relink(self):
        link = self.checkout.folder / "system headers/vendor/tuning.h"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(f"../../{self.define(f't{self.number}.h', 'TUNING')}")
        return "tuning.h"

    def device_header(self):
        self.define((self.checkout.folder / "system headers/vendor/tuning.h").resolve(), "TUNING")
        return ".h"


EDITS = ["body", "header", "host", "response_file", "hide", "answer", "relink", "device_header"]


@pytest.mark.parametrize(("language", "seed"), [("hip", 1), ("cuda", 2), ("nvcc", 3)])
def test_no_sequence_of_edits_gives_a_stale_object(checkout, seed):
    project = Project(checkout)
    chance = random.Random(seed)
    edits = chance.sample(EDITS, len(EDITS)) + chance.choices(EDITS, k=12 * (seed < 3))
    before = contents(checkout.compare(*project.flags())[0])
    for number, edit in enumerate(edits):
        word = getattr(project, edit)()
        ours, plain = checkout.compare(*project.flags())
        assert before != contents(ours) == contents(plain), edits[: number + 1]
        # Undoing an edit may be a hit.
        assert (
            checkout.report["outcome"] == "hit"
            or number >= len(EDITS)
            or word in checkout.report["reason"]
        )
        before = contents(ours)
        checkout.launch(checkout.compiler, *project.flags())
        assert (checkout.report["outcome"], contents(ours)) == ("hit", before)


@hip
def test_a_file_that_is_old_enough_to_go_by_its_stamp_is_still_watched(checkout):
    header = checkout.folder / "device only.h"
    time.sleep(3.1)
    before, stamp = code(checkout.build()), header.stat()
    header.write_text("#define FACTOR 5\n")
    os.utime(header, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert code(checkout.build()) != before
    assert checkout.report["reason"] == f"{header} changed"


@two
def test_a_variable_that_the_compiler_reads_is_an_input_and_others_are_not(checkout):
    checkout.chips = checkout.chips[:1]
    (checkout.folder / "device only.h").unlink()
    built = []
    for factor in (3, 5):
        checkout.write(f"{factor}/device only.h", f"#define FACTOR {factor}\n")
        checkout.environment["CPATH"] = str(checkout.folder / str(factor))
        built.append(code(checkout.build()))
    assert built[0] != built[1]
    assert checkout.report["reason"] == "$CPATH changed"
    checkout.environment |= {"CI_JOB_ID": "7", "ANYTHING": "else"}
    assert (code(checkout.build()), checkout.report["outcome"]) == (built[1], "hit")


@hip
def test_device_libraries_config_files_and_included_binaries_are_inputs(checkout):
    shutil.copytree(rocm_libraries(), checkout.folder / "bitcode")
    checkout.write("a.cu", '#include "gpu.h"\nasm(".incbin \\"blob\\"");\nextern "C" __device__ '
                   "float __ocml_sin_f32(float);\nKERNEL k(float* x) { *x = __ocml_sin_f32(*x) + N; }")  # fmt: skip
    checkout.write("my.cfg", "-DN=1")
    checkout.write("blob", "old")
    flags = checkout.flags("--config=./my.cfg", "--rocm-device-lib-path=bitcode")
    flags = [flag for flag in flags if str(rocm_libraries()) not in str(flag)]
    libraries = checkout.folder / "bitcode"
    before = contents(checkout.compare(*flags)[0])
    for edit in (
        lambda: checkout.write("my.cfg", "-DN=2"),
        lambda: checkout.write("blob", "new"),
        lambda: shutil.copy(
            libraries / "oclc_finite_only_on.bc", libraries / "oclc_finite_only_off.bc"
        ),
    ):
        edit()
        ours, plain = checkout.compare(*flags)
        assert before != contents(ours) == contents(plain)
        before = contents(ours)


@pytest.mark.parametrize("language", ["cuda"])
def test_the_bytes_of_the_compilers_programs_are_inputs(checkout):
    checkout.chips = checkout.chips[:1]
    real = (
        checkout.run(CLANG, *checkout.flags("-###")).stderr.split('/ptxas"')[0].rpartition('"')[2]
    )
    built = []
    for level in (3, 0):
        ptxas = checkout.script("bin/ptxas", f'exec {real}/ptxas "$@" -O{level} 2>/dev/null')
        built.append(code(checkout.build(f"--ptxas-path={ptxas}")))
    assert built[0] != built[1]
    assert checkout.report["reason"] == f"{ptxas} changed"


@two
@pytest.mark.parametrize("zone", [None, "EST5"])
def test_the_time_of_day_is_never_a_hit_but_mentioning_it_is(checkout, zone):
    checkout.chips = checkout.chips[:1]
    checkout.environment |= {"TZ": zone} if zone else {}
    glue = "#define GLUE(a, b) a##b\n"
    checkout.write("a.cu", KERNEL + glue + "const char* now() { return GLUE(__TI, ME__); }")
    first = checkout.build().read_bytes()
    assert "__TIME__" in checkout.report["why_not_stored"]
    time.sleep(1)
    assert checkout.build().read_bytes() != first
    if not zone:
        checkout.write("a.cu", KERNEL + "#define UNUSED __DATE__ __TIME__\n")
        checkout.build()
        checkout.build()
        assert checkout.report["outcome"] == "hit"


@pytest.mark.parametrize("language", ["cuda"])
def test_a_file_that_changes_during_the_compile_is_not_stored(checkout):
    checkout.chips = checkout.chips[:1]
    real = (
        checkout.run(CLANG, *checkout.flags("-###")).stderr.split('/ptxas"')[0].rpartition('"')[2]
    )
    # ptxas runs after the device side has read the header, and waits there for the edit.
    wait = 'touch "$TMPDIR/waiting"; while [ -e "$TMPDIR/waiting" ]; do sleep 0.05; done'
    ptxas = checkout.script(
        "bin/ptxas", f'if [ -e pause ]; then {wait}; fi; exec {real}/ptxas "$@"'
    )
    flags = checkout.flags(f"--ptxas-path={ptxas}")
    checkout.write("pause", "")
    with checkout.begin(CLANG, *flags) as launcher:
        waiting = wait_for(lambda: next(checkout.folder.glob("tmp/*/waiting"), None))
        checkout.write("device only.h", "#define FACTOR 5\n")
        waiting.unlink()
    assert launcher.returncode == 0
    assert "device only.h changed during the compile" in checkout.report["why_not_stored"]
    (checkout.folder / "pause").unlink()
    ours, plain = checkout.compare(*flags)
    assert code(ours) == code(plain)


def checkouts(folder, language, source):
    for name in ("one", "some where/else entirely/and much deeper"):
        checkout = Checkout(
            folder / name, f"unix:{folder}/nobody", language, cache=folder / "cache"
        )
        checkout.chips = checkout.chips[:1]
        checkout.write("a.cu", source)
        yield checkout


PLAIN = KERNEL.replace("static ", "") + "#warning look\n"


@each
def test_another_checkout_is_a_hit_with_its_own_paths_in_messages_and_rules(folder, language):
    for checkout, outcome in zip(
        checkouts(folder, language, PLAIN), ("compiled", "hit"), strict=True
    ):
        flags = checkout.flags("-MD", "-MP", "-MF", "a.d", f"-I{checkout.folder}/include")
        checkout.run(checkout.compiler, *flags)
        rules = (checkout.folder / "a.d").rename(checkout.folder / "plain.d").read_text()
        ours, plain = checkout.compare(*flags)
        assert (checkout.report["outcome"], contents(ours)) == (outcome, contents(plain))
        assert (checkout.folder / "a.d").read_text() == rules
        assert str(checkout.folder) in checkout.printed
    cached = ours.read_bytes()
    checkout.launch("--no-cache", checkout.compiler, *flags)
    assert ours.read_bytes() == cached


@pytest.mark.parametrize(
    ("language", "addition", "flags", "outcome"),
    [
        ("hip", "", "-g", "compiled"),
        ("hip", "const char* file() { return __FILE__; }", "-g -ffile-prefix-map=HERE=.", "hit"),
        ("hip", "const char* file() { return __FILE__; }", "", "compiled"),
        ("hip", "__global__ void k(int* p) { *p = sizeof __FILE__; }", "", "compiled"),
        ("hip", "__global__ void k(int* p) { *p = sizeof ROOT; }", '-DROOT="HERE"', "compiled"),
        ("nvcc", "__global__ void k(int* p) { *p = sizeof __FILE__; }", "", "compiled"),
        (
            "nvcc",
            "namespace { __global__ void k() {} } void f() { k<<<1, 1>>>(); }",
            "",
            "compiled",
        ),
        ("nvcc", "", "-lineinfo", "compiled"),
        ("nvcc", "", "-gencode=arch=compute_80,code=lto_80 -rdc=true", "compiled"),
    ],
)
def test_another_checkout_is_no_hit_where_the_object_differs(
    folder, language, addition, flags, outcome
):
    for checkout in checkouts(folder, language, PLAIN + addition):
        more = [flag.replace("HERE", str(checkout.folder)) for flag in flags.split()]
        ours, plain = checkout.compare(*checkout.flags(*more))
    assert (checkout.report["outcome"], contents(ours)) == (outcome, contents(plain))


@hip
def test_a_source_that_names_the_first_checkout_follows_that_one(folder, language):
    source = KERNEL.replace('"device only.h"', f'"{folder}/one/device only.h"')
    first, second = checkouts(folder, language, source)
    first.build()
    first.write("device only.h", "#define FACTOR 5\n")
    ours, plain = second.compare(*second.flags())
    assert code(ours) == code(plain)


@hip
def test_the_folder_is_bounded_and_survives_damage(checkout):
    checkout.chips = checkout.chips[:1]
    checkout.environment["PASSMILL_CACHE_SIZE"] = "256K"
    builds = checkout.folder / "client/builds"
    chance = random.Random(1)
    for number in range(8):
        checkout.write("a.cu", KERNEL + f"int n = {number};")
        right = checkout.build().read_bytes()
        entries = sorted(builds.glob("v1/*/*"))
        assert 0 < sum(path.stat().st_size for path in entries) <= 256 << 10
        for path in chance.sample(entries, len(entries) // 2):
            data = path.read_bytes()
            path.write_bytes(
                chance.choice([b"", data[:-9], data[:-1] + b"!", entries[0].read_bytes()])
            )
        assert checkout.build().read_bytes() == right
    shutil.rmtree(builds)
    builds.write_text("not a folder")
    assert checkout.build().read_bytes() == right


@hip
def test_no_cache_neither_reads_nor_writes_and_clear_empties(checkout):
    checkout.launch("--no-cache", CLANG, *checkout.flags())
    assert not (checkout.folder / "client/builds").exists()
    checkout.build()
    checkout.launch("--no-cache", CLANG, *checkout.flags())
    assert {step["where"] for step in checkout.report["steps"]} == {"here"}
    # The status says that no daemon answered, whose cache the command clears too.
    assert checkout.run(PROGRAMS / "passmill", "cache", "clear").returncode == 3
    assert not list((checkout.folder / "client/builds").glob("v1/*/*"))
