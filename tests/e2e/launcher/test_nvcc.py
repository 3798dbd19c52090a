"""passmill cc with nvcc, beside the same command without it."""

import re

import pytest

from e2e.launcher.checkout import KERNEL
from e2e.launcher.objects import sections, symbols
from harness.projects import clang, nvcc
from harness.requirements import require

pytestmark = pytest.mark.parametrize("language", ["nvcc"])

CUB = """#include <cub/block/block_reduce.cuh>
#include <thrust/functional.h>
namespace { __device__ int total; }
__global__ void sum(int* p) {
  __shared__ cub::BlockReduce<int, 64>::TempStorage room;
  total = cub::BlockReduce<int, 64>(room).Reduce(p[threadIdx.x], thrust::plus<int>());
}
void run(int* p) { sum<<<1, 64>>>(p); }
"""


def assert_same_object(ours, plain):
    """All but what holds the names of nvcc's temporary files."""

    def described(path):
        data = path.read_bytes()
        kept = {
            name: contents
            for name, contents in sections(data).items()
            if not re.search(r"debug|\.strtab|\.symtab", name)
        }
        return kept, {s for s in symbols(data) if not s.name.startswith("tmpxft")}

    assert described(ours) == described(plain)


@pytest.mark.parametrize(("version", "host"), [(13, None), (12, None), (13, 19)])
def test_objects_and_dependency_files_are_nvccs_on_real_headers(checkout, version, host):
    checkout.compiler = require(nvcc(version), f"nvcc {version}")
    checkout.chips = checkout.chips[:1]
    checkout.write("a.cu", CUB)
    more = ["-ccbin", require(clang(host), "Clang")] if host else []
    flags = checkout.flags("-std=c++17", "-MD", "-MT", "x/a.o", "-MF", "a.d", *more)
    assert checkout.run(checkout.compiler, *flags).returncode == 0
    plain = (checkout.folder / "a.o").rename(checkout.folder / "plain.o")
    rules = (checkout.folder / "a.d").rename(checkout.folder / "plain.d").read_text()
    for outcome, host_compiles in (("compiled", ["here"]), ("hit", [])):
        assert checkout.launch(checkout.compiler, *flags).returncode == 0
        assert (checkout.report["outcome"], checkout.where("host compile")) == (
            outcome,
            host_compiles,
        )
        assert_same_object(checkout.folder / "a.o", plain)
        assert (checkout.folder / "a.d").read_text() == rules
        (checkout.folder / "a.d").unlink()


@pytest.mark.parametrize(
    "flags",
    [
        "-O0 -g -lineinfo",
        "-rdc=true -Xcompiler -fPIC,-Wall -Xptxas -O1 --use_fast_math",
        '-gencode=arch=compute_90,code=[sm_90,compute_90] -DTEXT="a$$b" --extended-lambda',
        "-Xcompiler --coverage",
    ],
)
def test_the_object_is_nvccs(checkout, flags):
    checkout.chips = checkout.chips[:1]
    ours, plain = checkout.compare(*checkout.flags(*flags.split()))
    assert checkout.report["outcome"] == "compiled"
    if "--coverage" in flags:
        assert (
            sections(ours.read_bytes())[".nv_fatbin"] == sections(plain.read_bytes())[".nv_fatbin"]
        )
        assert (checkout.folder / "a.gcno").exists()
    else:
        assert_same_object(ours, plain)


@pytest.mark.parametrize("kind", ["-cubin", "-ptx", "-fatbin"])
def test_device_code_alone_is_the_same_bytes(checkout, kind):
    for outcome in ("compiled", "hit"):
        ours, plain = checkout.compare(kind, "-arch=sm_80", "a.cu", "-o", "a.o")
        assert (ours.read_bytes(), checkout.report["outcome"]) == (plain.read_bytes(), outcome)


@pytest.mark.parametrize(
    "flags", ["-MMD -MP", "-MD -MT=x -isystem vendor", "-MMD -isystem vendor -odir ."]
)
def test_dependency_files_are_nvccs(checkout, flags):
    checkout.chips = checkout.chips[:1]
    checkout.write("vendor/v.h", "#pragma GCC system_header\n#include <stddef.h>\n")
    checkout.write("a.cu", '#include "vendor/v.h"\n#line 7 "generated.y"\n' + KERNEL)
    checkout.run(checkout.compiler, *checkout.flags(*flags.split()))
    plain = (checkout.folder / "a.d").rename(checkout.folder / "plain.d").read_text()
    checkout.build(*flags.split())
    assert (checkout.folder / "a.d").read_text() == plain
    assert "device\\ only.h" in plain


@pytest.mark.parametrize(
    ("source", "flags", "status", "words"),
    [
        ("__global__ void k() { int idle; }", "-Xptxas -warn-double-usage", 0, "idle"),
        ("__global__ void k() { int idle; }", "-Werror all-warnings", 1, "idle"),
        ("int f(int a, unsigned b) { return a < b; }", "-Xcompiler -Wall", 0, "-Wsign-compare"),
        ('__global__ void k() { asm volatile("nonsense;"); }', "", 255, "nonsense"),
        ("#ifdef __CUDA_ARCH__\n#error device\n#endif", "", 1, "device"),
    ],
)
def test_messages_and_status_are_nvccs(checkout, source, flags, status, words):
    checkout.chips = checkout.chips[:1]
    for padding in ("", "\n\n"):
        checkout.write("a.cu", f"{padding}{source}\nint external;\n")
        ours, _ = checkout.compare(*checkout.flags(*flags.split()))
        assert (checkout.status, ours.exists()) == (status, status == 0)
        assert words in checkout.printed
        assert checkout.report["outcome"] == "compiled"
        if status != 0:
            break


@pytest.mark.parametrize(("flags", "after_new_lines"), [([], "cache"), (["-g"], "here")])
def test_an_edit_of_a_kernel_generates_no_host_code(checkout, flags, after_new_lines):
    checkout.chips = checkout.chips[:1]
    checkout.build(*flags)
    for new, host in [("x[3]", "cache"), ("x[3] +\n\nx[4]", after_new_lines)]:
        checkout.write("a.cu", KERNEL.replace("x[2]", new))
        assert_same_object(*checkout.compare(*checkout.flags(*flags)))
        assert (checkout.where("cicc"), checkout.where("host compile")) == (["here"], [host])
    cached = (checkout.folder / "a.o").read_bytes()
    checkout.launch("--no-cache", checkout.compiler, *checkout.flags(*flags))
    assert (checkout.folder / "a.o").read_bytes() == cached


@pytest.mark.parametrize(("scope", "host"), [("namespace own", "cache"), ("namespace", "here")])
def test_a_file_of_instantiations_generates_host_code_only_if_that_has_its_id(
    checkout, scope, host
):
    """nvcc gives such a file a new ID in every run, and names its anonymous namespace after it."""
    checkout.chips = checkout.chips[:1]
    for value in (1, 2):
        checkout.write(
            "a.cu",
            f"""{scope} {{
              template <class T> __global__ void fill(T* x) {{ *x = {value}; }}
              template <class T> void start(T* x) {{ fill<<<1, 1>>>(x); }}
            }}
            {"using namespace own;" * ("own" in scope)}
            template <class T> void run(T* x) {{ start(x); }}
            template void run(int*);
            """,
        )
        built = sections(checkout.build("--no-compress").read_bytes())
    assert checkout.where("host compile") == [host]
    kernel = re.search(rb"_ZN\w+4fillIiEEvPT_", built.pop(".nv_fatbin"))[0]
    assert any(kernel in data for name, data in built.items() if name.startswith(".rodata"))


def test_a_host_compiler_that_reads_a_variable_is_followed(checkout):
    checkout.chips = checkout.chips[:1]
    host = checkout.script("host/g++", 'exec g++ $extra "$@"')
    for value, outcome in [("-DNAME=f", "compiled"), ("-DNAME=f", "hit"), ("-DNAME=g", "compiled")]:
        checkout.environment["extra"] = value
        built = checkout.build("-ccbin", host)
        assert checkout.report["outcome"] == outcome
        assert f"_Z1{value[-1]}v" in {symbol.name for symbol in symbols(built.read_bytes())}


def test_a_link_and_a_plain_source_run_locally(checkout):
    checkout.write("b.cpp", "int main() {}")
    assert checkout.launch(checkout.compiler, "-c", "b.cpp").returncode == 0
    assert checkout.launch(checkout.compiler, "b.cpp", "-o", "program").returncode == 0
    assert checkout.tally() == {"no_device_code": 1, "link": 1}
