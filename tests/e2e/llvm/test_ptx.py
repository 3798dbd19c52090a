"""PTX as input, and the choice of a ptxas, beside NVIDIA's own programs."""

import codecs
import os
import re
import shutil
import subprocess

import grpc
import pytest

import passmill
from harness.api import pb
from harness.binaries import kernel_names, tool
from harness.commands import output, run_passmill
from harness.compiler import Compiler
from harness.daemon import Daemon, wait_for
from harness.inputs import SOURCES
from harness.modules import AMD_SAXPY, NVIDIA_SAXPY
from harness.places import LLVM, PROGRAMS, ROOT
from harness.projects import nvcc
from harness.requirements import require, require_cuda
from harness.split_modules import EVERY_KERNEL, many

pytestmark = pytest.mark.daemon

SAXPY = ROOT / "examples/saxpy.ptx"
TEXT = SAXPY.read_text()
OLDER = "12.6"
RELEASES = pytest.mark.parametrize("release", ["", OLDER], ids=["own", "registered"])


def cuda_of(release):
    return require(nvcc(12), "CUDA 12").parents[1] if release else require_cuda()


@pytest.fixture(scope="module")
def two_releases(session_folder):
    require_cuda()
    with Daemon(session_folder / "ptx", "--toolchain", cuda_of(OLDER)) as daemon:
        yield daemon


@pytest.fixture
def compiler(two_releases, folder):
    return Compiler(two_releases, folder)


def choosing(release):
    return [f"--ptxas={release}"] if release else []


def by_ptxas(release, ptx, target, folder, *flags):
    """The cubin and the messages."""
    command = [cuda_of(release) / "bin/ptxas", *flags, "-arch", target, ptx, "-o", folder / "own"]
    messages = output(*command, stderr=subprocess.STDOUT)
    return (folder / "own").read_bytes(), messages


def line_of(text, words):
    return text[: text.index(words)].count("\n") + 1


def made_by(maker, target, folder):
    source, ptx = SOURCES / "kernel_shapes.cu", folder / "shapes.ptx"
    if maker == "clang":
        flags = ["--cuda-device-only", "-nogpuinc", "-nogpulib", "-fdeclspec", "-w", "-O2", "-S"]
        flags.append("--cuda-feature=+ptx" + ("87" if target == "sm_120" else "80"))
        flags.append("--cuda-path=/nonexistent")
        tool(LLVM / "clang", *flags, f"--offload-arch={target}", source, "-o", ptx)
    else:
        tool(require(nvcc(maker), "nvcc"), "-ptx", f"-arch={target}", source, "-o", ptx)
    return ptx


@pytest.mark.parametrize(
    ("maker", "target", "release"),
    [
        (13, "sm_90a", ""),
        (12, "sm_70", OLDER),
        ("clang", "sm_80", ""),
        ("clang", "sm_90", OLDER),
        ("clang", "sm_120", ""),
    ],
)
def test_the_cubin_and_the_kernel_table_are_what_ptxas_gives(
    compiler, folder, maker, target, release
):
    ptx = made_by(maker, target, folder)
    result = compiler(ptx, None, *choosing(release))
    assert result.target == target
    assert result.bytes == by_ptxas(release, ptx, target, folder)[0]
    kernels = {entry["name"]: entry for entry in result.kernels}
    assert list(kernels) == re.findall(r"\.entry (\w+)", ptx.read_text())
    assert kernels.keys() == kernel_names(result.path) and len(kernels) == 5

    for report in by_ptxas(release, ptx, target, folder, "-v")[1].split("entry function '")[1:]:
        entry = kernels[report.partition("'")[0]]
        used = re.search(r"Used .*", report)[0]

        def number(unit, used=used):
            return sum(map(int, re.findall(rf"(\d+) {unit}", used)))

        assert entry["registers"] == number("registers")
        assert entry["shared_bytes"] == number("bytes smem")
        assert entry["scratch_bytes"] == number("bytes cumulative stack size")
    assert kernels["_Z5callsIiEvPT_"]["scratch_bytes"] >= 160
    assert (kernels["tiled"]["shared_bytes"], kernels["tiled"]["max_block_threads"]) == (1200, 192)
    arguments = kernels["mixed"]["arguments"]
    assert [(a["offset"], a["size"]) for a in arguments] == [(0, 1), (8, 32), (40, 2), (48, 8)]
    assert (arguments[1]["name"], arguments[1]["type"]) == ("mixed_param_1", "b8[32]")


@RELEASES
def test_the_flags_reach_ptxas_and_the_key(compiler, folder, release):
    keys = set()
    for target, ours, theirs in [
        ("sm_75", [], []),
        ("sm_89", [], []),
        ("sm_75", ["-O0"], ["-O0"]),
        ("sm_75", ["--ptxas-option=-dlcm=cg"], ["-dlcm=cg"]),
        ("sm_75", ["--ptxas-option=--regAllocOptLevel=2"], ["--regAllocOptLevel=2"]),
    ]:
        result = compiler(SAXPY, target, *ours, *choosing(release))
        assert result.bytes == by_ptxas(release, SAXPY, target, folder, *theirs)[0]
        again = compiler(SAXPY, target, *ours, *choosing(release))
        assert again.cached and (again.bytes, again.key) == (result.bytes, result.key)
        keys.add(result.key)
    assert len(keys) == 5
    verbose = compiler(SAXPY, None, "--ptxas-option=-v", *choosing(release))
    assert "registers" in verbose.ptxas_log and verbose.kernels[0]["spills"] == 0


def test_each_release_has_its_own_key_and_driver(compiler):
    own, older = (compiler(SAXPY, None, *choosing(release)) for release in ("", OLDER))
    assert own.key != older.key and own.bytes != older.bytes
    assert [each.requirements["min_driver"] for each in (own, older)] == ["580", "525"]
    assert own.requirements["ptx_version"] == 78

    described = compiler.api().describe(pb.DescribeRequest())
    releases = {each.name: each.version for each in described.components}
    assert releases["tool ptxas"] == OLDER
    assert compiler(SAXPY, None, "--ptxas", releases["ptxas"]).key == own.key
    amd = [compiler(AMD_SAXPY, "gfx942", *flags).key for flags in ([], ["--ptxas=11.1"])]
    assert amd[0] == amd[1]


def test_a_ptxas_that_is_replaced_gives_another_key(start, folder):
    # As Triton names its second one.
    ptxas = folder / "cuda/bin/ptxas-blackwell"
    ptxas.parent.mkdir(parents=True)
    shutil.copy(cuda_of(OLDER) / "bin/ptxas", ptxas)
    compiler = start("--toolchain", folder / "cuda").always("--ptxas", OLDER)
    first = compiler(SAXPY, None)
    with ptxas.open("ab") as program:
        program.write(b"another update")
    second = wait_for(lambda: (r := compiler(SAXPY, None)).key != first.key and r)
    assert not second.cached and second.bytes == first.bytes


@RELEASES
def test_ptx_is_read_however_it_was_saved(compiler, release):
    plain = compiler(SAXPY, None, *choosing(release)).bytes
    for saved in [
        codecs.BOM_UTF8 + TEXT.replace("\n", "\r\n").encode(),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r").encode(),
        f"/* größe */ {TEXT}".encode(),
        # As NVRTC returns it.
        TEXT.encode() + b"\0",
    ]:
        assert compiler(saved, None, *choosing(release)).bytes == plain


@RELEASES
def test_errors_are_at_the_lines_of_the_input(compiler, release):
    wrong = TEXT.replace("fma.rn", "fna.rn").replace("mov.u32 %i,", "mov.u32 %j,")
    for saved in wrong.encode(), codecs.BOM_UTF8 + wrong.replace("\n", "\r\n").encode():
        path = compiler.file(saved, ".ptx")
        result = compiler(path, None, *choosing(release))
        assert "'fna'" in result.error and not result.cached
        assert {d["line"] for d in result.diagnostics} == {
            line_of(wrong, "%j"),
            line_of(wrong, "fna"),
        }
        assert f"{path}:{line_of(wrong, 'fna')}" in result.stderr

    cut = compiler(TEXT.replace("[n];", "[n"), None, *choosing(release))
    assert "syntax error" in cut.error and cut.diagnostics[0]["line"] == line_of(TEXT, "setp")


@RELEASES
def test_ptx_may_have_been_through_the_c_preprocessor(compiler, folder, release):
    def preprocessed(text):
        (folder / "macros.ptx").write_text("#define REAL .f32\n" + text)
        flags = ["-E", "-x", "assembler-with-cpp", folder / "macros.ptx", "-o", folder / "made.ptx"]
        tool(LLVM / "clang", *flags)
        return compiler(folder / "made.ptx", None, *choosing(release))

    # In place of so many empty lines, the preprocessor writes a marker.
    text = TEXT.replace(".param .f32 a", "\n" * 20 + ".param REAL a")
    plain, result = compiler(SAXPY, None, *choosing(release)), preprocessed(text)
    assert result.bytes == plain.bytes
    assert result.kernels[0]["arguments"] == plain.kernels[0]["arguments"]
    [error] = preprocessed(text.replace("fma.rn", "fna.rn")).diagnostics
    assert (error["file"], error["line"]) == (f"{folder}/macros.ptx", line_of(text, "fma") + 1)


@RELEASES
def test_a_character_that_is_not_ascii_is_an_error_at_its_line(compiler, release):
    result = compiler(
        TEXT.replace("%beyond ret", "%beyond\xa0ret").encode(), None, *choosing(release)
    )
    assert "ASCII" in result.error and result.diagnostics[0]["line"] == line_of(TEXT, "@%beyond")


def test_a_texture_has_no_offset(compiler):
    text = TEXT.replace("sm_75", "sm_75, texmode_independent").replace("(.", "(.param .texref t, .")
    arguments = compiler(text, None).kernels[0]["arguments"]
    assert [argument.get("offset") for argument in arguments] == [None, 0, 4, 8, 16]


@pytest.mark.parametrize(
    ("target", "release", "offset"), [("sm_80", "", 32), ("sm_90", OLDER, 48), ("sm_120", "", 64)]
)
def test_an_aligned_argument_of_llvm_ir_is_where_ptxas_puts_it(compiler, target, release, offset):
    # The second is a tensor map.
    module = """
        define ptx_kernel void @k(ptr %p, ptr byval([128 x i8]) align 64 %map, i32 %n) {
          store i32 %n, ptr %p
          ret void
        }"""
    ptx = compiler(module, target, "--emit=asm", *choosing(release))
    for source, flags in (ptx.path, []), (module, []), (module, ["--emit=asm"]):
        arguments = compiler(source, target, *flags, *choosing(release)).kernels[0]["arguments"]
        assert [argument["offset"] for argument in arguments] == [0, offset, offset + 128]


@pytest.mark.parametrize(
    ("text", "target", "flags", "words"),
    [
        (TEXT, "gfx942", [], "PTX, which does not compile for gfx942"),
        (TEXT, "vulkan", [], "PTX, which does not compile for vulkan"),
        (TEXT.replace("sm_75", "sm_90"), "sm_80", [], "higher than"),
        (TEXT.replace("sm_75", "sm_70"), None, [], "--ptxas"),
        (TEXT.replace("7.8", "8.8"), None, [f"--ptxas={OLDER}"], "Unsupported .version 8.8"),
        (TEXT, "sm_120", [f"--ptxas={OLDER}"], "sm_120"),
        (
            "define ptx_kernel void @k() {\nret void }",
            "sm_120",
            [f"--ptxas={OLDER}"],
            "CUDA 12.6 does not",
        ),
        (TEXT.replace(".target sm_75", ""), None, [], "no .target"),
        (TEXT.partition(".visible")[0], None, [], "--allow-no-kernels"),
        (TEXT + "\0.entry lost() { ret; }", None, [], "after a null byte"),
        (
            TEXT.replace(".visible", ".extern .func gone();\n.visible").replace(
                "@%beyond ret", "call gone"
            ),
            None,
            [],
            "Unresolved extern function 'gone'",
        ),
        (TEXT, None, ["--emit=asm"], "takes no --emit"),
        (TEXT, None, ["--specialize=saxpy:0=4"], "takes no --specialize"),
        (TEXT, None, ["--fp-contract=off"], "--fmad=false"),
    ],
    ids=lambda value: "" if "\n" in str(value) else None,
)
def test_what_cannot_be_assembled_is_named(compiler, text, target, flags, words):
    assert words in compiler(text, target, *flags).error


@RELEASES
def test_a_file_that_the_ptx_names_is_not_looked_at(compiler, folder, release):
    source = folder / "kernel.cu"
    located = TEXT.replace(".visible", f'.file 1 "{source}"\n.visible')
    located = compiler.file(located.replace("  mov.u32 %block", "  .loc 1 1 1\n  mov.u32 %block"))
    flags = ["--ptxas-option=-lineinfo", "--no-cache", *choosing(release)]
    absent = compiler(located, None, *flags).bytes
    stock = by_ptxas(release, located, "sm_75", folder, "-lineinfo")[0]
    source.write_text("a secret\n")
    # ptxas by itself records the file's size and time.
    assert by_ptxas(release, located, "sm_75", folder, "-lineinfo")[0] != stock
    assert compiler(located, None, *flags).bytes == absent and b"kernel.cu" in absent

    for directive in f'#include "{source}"', f'# 1 "{source}"\nwrong':
        text = TEXT.replace(".visible", f"{directive}\n.visible")
        response = compiler.api().compile(
            pb.CompileRequest(module=text.encode(), options={"ptxas": release})
        )
        assert response.results[0].outcome == pb.OUTCOME_ERROR and "secret" not in str(response)


@RELEASES
def test_a_bundle_is_what_nvidias_tools_make(compiler, folder, release):
    images = []
    for chip in "80", "90":
        (folder / chip).write_bytes(by_ptxas(release, SAXPY, f"sm_{chip}", folder)[0])
        images.append(f"--image3=kind=elf,sm={chip},file={folder / chip}")
    tool(require_cuda() / "bin/fatbinary", "-64", f"--create={folder}/theirs", *images)
    ours = compiler(SAXPY, "sm_80,sm_90", "--emit=bundle", *choosing(release))
    assert ours.bytes == (folder / "theirs").read_bytes()


def test_each_kernel_of_ptx_gets_the_whole_cubin(compiler):
    two = TEXT + ".visible .entry other() { ret; }\n"
    each = compiler(two, None, "--emit=kernels")
    assert [cubin.read_bytes() for cubin in each.path.iterdir()] == [compiler(two, None).bytes] * 2


def test_llvm_ir_and_mlir_take_a_registered_ptxas_too(compiler, folder):
    older = compiler.always("--ptxas", OLDER)
    ptx = older(NVIDIA_SAXPY, "sm_70", "--emit=asm")
    assert ".version 8.5" in ptx.text and ptx.kernels[0]["registers"] > 0
    stock = by_ptxas(OLDER, ptx.path, "sm_70", folder, "-O3", "-v")[0]
    assert older(NVIDIA_SAXPY, "sm_70").bytes == stock

    chain = ROOT / "examples/mlir/fuse-chain.mlir"
    planned = older(chain, "sm_80")
    assert planned.launches == compiler(chain, "sm_80").launches != []
    assert planned.requirements["min_driver"] == "525"

    split = older(many("sm_80", count=3), "sm_80", EVERY_KERNEL)
    assert split.was_split and kernel_names(split.path) == {"k0", "k1", "k2"}
    each = older(many("sm_80", count=3), "sm_80", EVERY_KERNEL, "--emit=kernels")
    assert sorted(name for cubin in each.path.iterdir() for name in kernel_names(cubin)) == [
        "k0",
        "k1",
        "k2",
    ]
    assert split.requirements == each.requirements == planned.requirements


@pytest.mark.parametrize(
    ("ptxas", "code", "words"),
    [
        ("11.8", grpc.StatusCode.FAILED_PRECONDITION, f"no ptxas of CUDA 11.8, only of {OLDER}"),
        ("newest", grpc.StatusCode.INVALID_ARGUMENT, "such as 12.8"),
        ("/bin/true", grpc.StatusCode.PERMISSION_DENIED, "only a private daemon"),
    ],
)
def test_a_ptxas_that_is_not_registered_is_refused(compiler, ptxas, code, words):
    with pytest.raises(passmill.ServiceError, match=words) as caught:
        passmill.Client(compiler.daemon.address).compile(TEXT, ptxas=ptxas)
    assert caught.value.code == code


def test_a_private_daemon_takes_a_ptxas_by_its_path(user, folder):
    def compile_with(ptxas):
        return run_passmill(user, "compile", SAXPY, "--ptxas", ptxas, "-o", "out", cwd=folder)

    done = compile_with(os.path.relpath(cuda_of(OLDER) / "bin/ptxas", folder))
    assert done.returncode == 0, done.stderr
    assert (folder / "out").read_bytes() == by_ptxas(OLDER, SAXPY, "sm_75", folder)[0]
    assert "is not the ptxas of CUDA" in compile_with("/bin/true").stderr
    assert compile_with("./missing").returncode == 2


def test_the_libraries_take_ptx(compiler, folder):
    address = compiler.daemon.address
    [result] = passmill.Client(address).compile(SAXPY, "sm_80", ptxas=OLDER)
    assert result.output == by_ptxas(OLDER, SAXPY, "sm_80", folder)[0]
    assert [argument.name for argument in result.kernels[0].arguments] == ["n", "a", "x", "y"]

    words = [f"server={address}", "target=sm_80", f"ptxas={OLDER}"]
    assert output(PROGRAMS / "library-client", SAXPY, folder / "out", *words) == "ok"
    assert (folder / "out").read_bytes() == result.output
