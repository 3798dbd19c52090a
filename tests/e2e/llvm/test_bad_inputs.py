"""Inputs that the stock tools get wrong, and ordinary ones that they refuse."""

import csv
import re

import pytest

from harness.binaries import kernel_names, tool
from harness.modules import AMD_SAXPY, EACH_VENDOR, kernel
from harness.places import LLVM, ROOT
from harness.requirements import require_rocm

BAD = ROOT / "tests/inputs/bad"
SECRET = "the canary sings"
DEPTH = 100_000
GENERATED = {
    "b09_array_tower.ll": f"@t = addrspace(1) global {'[1 x ' * DEPTH}i32{']' * DEPTH} undef\n",
    "b10_region_tower.mlir": "func.func @f(%go: i1) {\n"
    + "scf.if %go {\n" * DEPTH
    + "}\n" * DEPTH
    + "}",
}
with (BAD / "EXPECT.tsv").open() as table:
    CASES = list(csv.DictReader(table, delimiter="\t"))


@pytest.fixture
def canary(folder):
    path = folder / "canary"
    path.write_text(SECRET)
    yield path
    assert path.read_text() == SECRET


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_each_known_case_has_its_outcome(compiler, canary, case):
    name = case["file"]
    module = GENERATED[name].encode() if name in GENERATED else (BAD / name).read_bytes()
    path = compiler.file(module.replace(b"@CANARY@", bytes(canary)), name[name.index(".") :])
    flags = [] if case["flags"] == "-" else case["flags"].replace("@CANARY@", str(canary)).split()
    result = compiler(path, case["target"], *flags)
    assert SECRET not in result.stdout + result.stderr
    if case["outcome"] == "ok":
        assert result.kernel_names == [case["names"]]
    elif case["outcome"] == "either" and result.status == 0:
        assert kernel_names(result.path) and SECRET.encode() not in result.bytes
    else:
        assert result.error and re.search(case["names"], result.stderr.replace(str(path), ""), re.I)


HELPER = "define internal fastcc i32 @helper(i32 %x) noinline {\nret i32 %x\n}\n"
STORE = "\nstore i32 %r, ptr addrspace(1) %out"
# Text before the kernel, the kernel's body, and what the error must say.
KINDS = {
    "foreign triple": ('target triple = "aarch64-linux-gnu"\n', "", "aarch64"),
    "small pointers": ('target datalayout = "e-p1:32:32-A5"\n', "", "data layout.*'probe'"),
    "big-endian": ('target datalayout = "E-A5"\n', "", "big-endian"),
    "packed structure": (
        'target datalayout = "e-i64:32-A5"\n',
        "%p = getelementptr {i32, i64}, ptr addrspace(1) %out, i32 1\nstore i32 1, ptr addrspace(1) %p",
        "data layout.*'i64'",
    ),
    "convention": (
        HELPER,
        "%r = call i32 @helper(i32 %n)" + STORE,
        "'probe' calls 'helper'.*fastcc",
    ),
    "signature": (HELPER, "%r = call fastcc i32 @helper(float 1.0)" + STORE, "signature"),
    "undefined function": (
        "declare i32 @nowhere(i32)\n",
        "%r = call i32 @nowhere(i32 %n)" + STORE,
        "undefined symbol 'nowhere'.*'probe'",
    ),
    "undefined weak function": (
        "declare extern_weak i32 @nowhere(i32)\n",
        "%r = call i32 @nowhere(i32 %n)" + STORE,
        "undefined symbol 'nowhere'",
    ),
    "undefined variable": (
        "@nowhere = external addrspace(1) global i32\n",
        "%r = load i32, ptr addrspace(1) @nowhere" + STORE,
        "undefined symbol 'nowhere'.*'probe'",
    ),
    "unknown intrinsic": (
        "declare i32 @llvm.ctpopp.i32(i32)\n",
        "%r = call i32 @llvm.ctpopp.i32(i32 %n)" + STORE,
        "'probe' calls 'llvm.ctpopp",
    ),
    "foreign intrinsic": ("", "call void @llvm.x86.sse2.pause()", "llvm.x86"),
    "cast": (
        "",
        "%p = addrspacecast ptr addrspace(1) %out to ptr addrspace(3)\nstore i32 1, ptr addrspace(3) %p",
        "address space cast from 1 to 3 in 'probe'",
    ),
    "constant cast": (
        "@tile = internal addrspace(3) global i32 poison\n",
        "store i32 1, ptr addrspace(1) addrspacecast (ptr addrspace(3) @tile to ptr addrspace(1))",
        "address space cast from 3 to 1",
    ),
    "nothing left": ("", "store i32 1, ptr addrspace(1) poison", "'probe' has undefined behaviour"),
    "giant variable": (
        "@big = addrspace(1) constant [4294967296 x i32] zeroinitializer\n",
        "store ptr addrspace(1) @big, ptr addrspace(1) %out",
        "'big'.*too large",
    ),
    "invalid with debug information": (
        '!llvm.module.flags = !{!0}\n!0 = !{i32 2, !"Debug Info Version", i32 3}\n',
        "%r = add i32 %r, 1" + STORE,
        "invalid IR in function 'probe'",
    ),
}


@pytest.mark.parametrize("target", EACH_VENDOR)
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_an_error_on_every_target(compiler, target, kind):
    before, body, expected = KINDS[kind]
    error = compiler(before + kernel(target, body), target).error
    assert re.search(expected, error, re.S), error


@pytest.mark.parametrize("target", EACH_VENDOR)
def test_another_vendors_kernel_is_an_error(compiler, target):
    other = "sm_80" if target == "gfx942" else "gfx942"
    assert "calling convention" in compiler(kernel(other), target).error


@pytest.mark.parametrize("target", EACH_VENDOR)
def test_no_kernel_is_an_error_for_a_binary_unless_allowed(compiler, target):
    module = "define i32 @helper(i32 %x) {\nret i32 %x\n}"
    assert "no kernel" in compiler(module, target).error
    assert "helper" in compiler(module, target, "--emit=asm").text
    assert compiler(module, target, "--allow-no-kernels").kernel_names == []


@pytest.mark.parametrize(
    ("target", "attributes", "expected"),
    [
        ("sm_80", '"target-cpu"="sm_90"', "built for sm_90"),
        ("sm_100", '"target-cpu"="sm_90a"', "built for sm_90a"),
        ("sm_80", '"target-cpu"="gfx942"', "built for gfx942"),
        ("sm_80", '"nvvm.reqntid"="64,32"', "2048 threads"),
        ("gfx942", '"target-cpu"="gfx9999"', "built for gfx9999"),
        ("gfx942", '"amdgpu-flat-work-group-size"="1,2048"', "2048 threads"),
        ("gfx942:xnack-", '"target-features"="+xnack"', "xnack"),
        ("gfx1100", '"target-features"="+mai-insts"', "mai-insts"),
    ],
)
def test_a_function_for_another_chip_is_an_error(compiler, target, attributes, expected):
    error = compiler(kernel(target, attributes=attributes), target).error
    assert expected in error and "'probe'" in error


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "sm_120"])
def test_ir_for_an_older_sm_compiles_for_a_newer(compiler, target):
    module = kernel(target, attributes='"target-cpu"="sm_70" "target-features"="+ptx60,+sm_70"')
    assert f".target {target}\n" in compiler(module, target, "--emit=asm").text


def test_wave_sizes_must_agree(compiler):
    module = "".join(
        kernel("gfx1100", name=f"k{size}", attributes=f'"target-features"="+wavefrontsize{size}"')
        for size in (32, 64)
    )
    assert re.search("'k64'.*wave size.*'k32'", compiler(module, "gfx1100").error)


def test_a_library_function_with_another_signature_is_an_error(compiler):
    require_rocm()
    body = "%r = call float @__ocml_pow_f32(float 2.0)\nstore float %r, ptr addrspace(1) %out"
    module = "declare float @__ocml_pow_f32(float)\n" + kernel("gfx942", body)
    assert re.search("__ocml_pow_f32.*signature", compiler(module, "gfx942").error)


def test_a_kernel_that_the_pipeline_removes_is_missed(compiler):
    module = kernel("gfx942").replace("define", "define available_externally") + kernel(
        "gfx942", name="b"
    )
    assert "'probe' is missing from the output" in compiler(module, "gfx942").error


@pytest.mark.parametrize("emit", ["binary", "asm"])
def test_ptx_that_only_ptxas_finds_wrong_is_an_error(compiler, emit):
    module = kernel("sm_80", 'call void asm sideeffect "no.such.instruction;", ""()')
    assert re.search(
        "ptxas.*in function 'probe'", compiler(module, "sm_80", f"--emit={emit}").error
    )


@pytest.mark.parametrize("directive", [".incbin", ".INCBIN", ".Include"])
def test_assembly_cannot_read_even_what_the_sandbox_allows(compiler, directive):
    module = f'module asm "{directive} \\22/etc/ld.so.cache\\22"\n' + kernel("gfx942")
    assert "directive" in compiler(module, "gfx942").error


@pytest.mark.parametrize(
    "pipeline",
    [
        "function(loop(licm),dot-cfg)",
        "cgscc(devirt<2>(function(print)))",
        "sroa<x,insert-gcov-profiling>",
        "default<O3>,pgo-instr-use",
    ],
)
def test_passes_are_checked_at_any_depth(compiler, pipeline):
    assert "not allowed" in compiler(AMD_SAXPY, "gfx942", "--passes", pipeline).error


SAVED_AS = {
    "byte order mark": lambda text: b"\xef\xbb\xbf" + text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "Latin-1 comment": lambda text: b"; Gr\xf6\xdfe\n" + text.encode(),
    "blank lines": lambda text: ("\n\n \t\n" + text.rstrip()).encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_same_bytes(compiler, form):
    saved = compiler.file(SAVED_AS[form](AMD_SAXPY.read_text()), " ядро 核.txt")
    assert compiler(saved, "gfx942").bytes == compiler(AMD_SAXPY, "gfx942").bytes


@pytest.mark.parametrize("target", EACH_VENDOR)
def test_a_kernel_may_have_any_name(compiler, target):
    result = compiler(kernel(target, name='"größe.1 大小"'), target)
    (entry,) = result.kernels
    assert entry["name"] == "größe.1 大小"
    assert entry["symbol"].encode() + b"\0" in result.bytes
    assert (entry["symbol"] != entry["name"]) == ("look it up as" in result.stderr)


def test_binaries_are_named_for_what_they_are(compiler):
    assert "ELF" in compiler(compiler(AMD_SAXPY, "gfx942").path, "gfx942").error


def test_bitcode_from_a_newer_llvm_is_named(compiler, folder):
    tool(LLVM / "llvm-as", AMD_SAXPY, "-o", folder / "saxpy.bc")
    bitcode = (folder / "saxpy.bc").read_bytes()

    def packed(text):
        alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._"
        return "".join(f"{alphabet.index(c):06b}"[::-1] for c in text)

    bits = "".join(f"{byte:08b}"[::-1] for byte in bitcode).replace(
        packed("LLVM22"), packed("LLVM29"), 1
    )
    newer = bytes(int(bits[i : i + 8][::-1], 2) for i in range(0, len(bits), 8))
    assert "newer LLVM (29." in compiler(newer, "gfx942").error


def test_broken_debug_information_is_dropped_with_a_warning(compiler):
    module = kernel("gfx942", attributes="!dbg !1") + (
        '!llvm.module.flags = !{!0}\n!0 = !{i32 2, !"Debug Info Version", i32 3}\n'
        '!1 = distinct !DISubprogram(name: "probe", spFlags: DISPFlagDefinition)\n'
    )
    for _ in ("compiled", "cached"):
        result = compiler(module, "gfx942")
        assert result.status == 0 and "warning: ignoring invalid debug information" in result.stderr
