"""What compiles can be loaded and launched, and the reply says on what."""

import re

import pytest

from harness.api import pb
from harness.binaries import kernel_names, symbols, tool
from harness.commands import run_passmill
from harness.modules import kernel
from harness.places import LLVM
from harness.readers import comgr_kernel_names
from harness.requirements import require_rocm
from harness.split_modules import EVERY_KERNEL, TARGETS, many

SIGNATURE = "void (ptr addrspace(1), i32)"


def with_linkage(target, words, name):
    return kernel(target, name=name).replace("define ", f"define {words} ")


def loadable(result):
    """The kernels that a loader finds."""
    if result.vendor == "nvidia":
        return kernel_names(result.path)
    exported = tool(LLVM / "llvm-nm", "-D", "-j", result.path).split()
    return {name for name in comgr_kernel_names(result.bytes) if name + ".kd" in exported}


@TARGETS
@pytest.mark.parametrize("split", [False, True])
def test_a_kernel_is_found_by_each_of_its_names(compiler, target, split):
    module = with_linkage(target, "private", "demo.fill") + kernel(target, name="plain")
    module += with_linkage(target, "hidden", "unseen") + (many(target) if split else "")
    for alias, aliasee in ("fill", "demo.fill"), ("second", "plain"), ("third", "second"):
        module += f"@{alias} = alias {SIGNATURE}, ptr @{aliasee}\n"
    result = compiler(module, target, *[EVERY_KERNEL] * split)
    names = {"fill", "plain", "second", "third", "unseen"}
    assert result.was_split == split
    assert loadable(result) == set(result.kernel_names) >= names


@TARGETS
def test_aliases_of_functions_and_private_variables_compile(compiler, target):
    module = """@inner = private addrspace(1) global i32 3
@outer = alias i32, ptr addrspace(1) @inner
@short = weak_odr alias void (), ptr @long
define weak_odr void @long() noinline {
  store volatile i32 1, ptr addrspace(1) @outer
  ret void
}
"""
    result = compiler(module + kernel(target, "call void @short()"), target)
    assert [row[3] for row in symbols(result.path) if row[-1] == "outer"] == ["GLOBAL"]


@TARGETS
def test_kernels_with_odd_names_compile(compiler, target):
    module = kernel(target, name='"\\01raw"') + kernel(target, name="0")
    module += f"@own = internal alias {SIGNATURE}, ptr @0\n"
    module += '@llvm.used = appending global [1 x ptr] [ptr @own], section "llvm.metadata"\n'
    assert loadable(compiler(module, target)) == {"raw", "__unnamed_1"}


def test_an_alias_that_ptx_cannot_have_is_named(compiler):
    module = "@a = addrspace(1) global i32 0\n@b = alias i32, ptr addrspace(1) @a\n"
    assert "'b'" in compiler(module + kernel("sm_80"), "sm_80").error


@pytest.mark.parametrize("name", ["cudaGraphSetConditional", "cudaGraphLaunch"])
def test_what_the_driver_supplies_may_be_undefined(compiler, name):
    module = f"declare void @{name}(i64, i32)\n"
    result = compiler(module + kernel("sm_90", f"call void @{name}(i64 1, i32 %n)"), "sm_90")
    assert name.encode() in result.bytes


FLAG = '!llvm.module.flags = !{!0}\n!0 = !{i32 1, !"amdhsa_code_object_version", i32 %d}\n'
BLOCK_SIZE = """%size = call i64 @__ockl_get_local_size(i32 0)
store i64 %size, ptr addrspace(1) %out"""


@pytest.mark.parametrize("neighbours", ["", many("gfx90a")], ids=["whole", "split"])
@pytest.mark.parametrize(
    ("flags", "stated", "version", "rocm"),
    [
        ([], "", 6, "6.3"),
        ([], FLAG % 500, 5, "5.2"),
        (["--code-object-version=5"], FLAG % 600, 5, "5.2"),
        (["--code-object-version=4"], "", 4, "4.3"),
    ],
    ids=["default", "the module's", "overridden", "4"],
)
def test_the_code_object_has_the_version_asked_for(
    compiler, neighbours, flags, stated, version, rocm
):
    require_rocm()
    module = "declare i64 @__ockl_get_local_size(i32)\n" + kernel("gfx90a", BLOCK_SIZE)
    binary, text = (
        compiler(module + neighbours + stated, "gfx90a", f"--emit={emit}", EVERY_KERNEL, *flags)
        for emit in ("binary", "asm")
    )
    header = tool(LLVM / "llvm-readelf", "-h", binary.path)
    assert re.search(r"ABI Version: +(\d)", header)[1] == str(version - 2)
    # Before version 5, the block's size is in the dispatch packet.
    assert ("hidden_group_size_x" in text.text) == (version > 4)
    for needs in binary.requirements, text.requirements:
        assert (needs["code_object_version"], needs["min_rocm"]) == (version, rocm)


@pytest.mark.parametrize(
    ("own", "version", "unused", "needed"),
    [(400, 5, "implicitarg-ptr", "hidden_shared_base"), (600, 4, "queue-ptr", "queue_ptr 1")],
)
def test_optimized_ir_gets_what_another_version_reads(compiler, own, version, unused, needed):
    body = "store ptr addrspacecast (ptr addrspace(3) @tile to ptr), ptr addrspace(1) %out"
    module = kernel("gfx803", body, attributes=f'"amdgpu-no-{unused}"') + FLAG % own
    module += "@tile = internal addrspace(3) global i32 undef\n"
    flags = ["--emit=asm", f"--code-object-version={version}"]
    assert needed in compiler(module, "gfx803", *flags).text


def test_a_new_chip_needs_a_new_rocm_in_any_version(compiler):
    result = compiler(kernel("gfx1201"), "gfx1201", "--code-object-version=5")
    assert result.requirements["min_rocm"] == "6.2"


def test_a_version_that_the_module_cannot_have_is_refused(compiler):
    reads = "%p = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()\n"
    reads += "%x = load i32, ptr addrspace(4) %p\nstore i32 %x, ptr addrspace(1) %out"
    module = kernel("gfx90a", reads) + FLAG % 600
    assert "hidden kernel arguments" in compiler(module, "gfx90a", "--code-object-version=4").error
    generic = compiler(kernel("gfx9"), "gfx9-generic", "--code-object-version=5")
    assert "needs code object version 6" in generic.error


@pytest.mark.parametrize("spelling", ["8.0", "80"])
@pytest.mark.parametrize("neighbours", ["", many("sm_80")], ids=["whole", "split"])
def test_older_ptx_needs_an_older_driver(compiler, spelling, neighbours):
    module = kernel("sm_80") + neighbours
    result = compiler(module, "sm_80", "--emit=asm", EVERY_KERNEL, "--ptx-version", spelling)
    assert "\n.version 8.0\n" in result.text
    assert (result.requirements["ptx_version"], result.requirements["min_driver"]) == (80, "525")


@pytest.mark.parametrize("emit", ["binary", "kernels"])
def test_a_cubin_needs_the_driver_of_its_ptxas_whatever_the_ptx(compiler, emit):
    result = compiler(many("sm_80"), "sm_80", "--ptx-version=8.0", f"--emit={emit}")
    with_ptxas = next(
        c.version[:2]
        for c in compiler.api().describe(pb.DescribeRequest()).components
        if c.name == "ptxas"
    )
    assert result.requirements["min_driver"] == {"11": "450", "12": "525", "13": "580"}[with_ptxas]


def test_a_ptx_version_that_cannot_be_is_refused(compiler, user):
    assert "7.8" in compiler(kernel("sm_90"), "sm_90", "--ptx-version=7.0").error
    assert "PTX 7.9" in compiler(kernel("sm_80"), "sm_80", "--ptx-version=7.9").error
    for flag in "--ptx-version=8", "--code-object-version=500":
        refused = run_passmill(user, "compile", "-", flag)
        assert refused.returncode == 2 and flag.partition("=")[0] in refused.stderr


@pytest.mark.parametrize(
    ("target", "attributes", "threads"),
    [
        ("gfx942", "", 1024),
        ("gfx942", '"amdgpu-flat-work-group-size"="1,256"', 256),
        ("sm_80", "", 1024),
        ("sm_80", '"nvvm.maxntid"="16,8"', 128),
        ("sm_80", '"nvvm.reqntid"="96"', 96),
    ],
)
def test_the_reply_has_the_largest_block(compiler, target, attributes, threads):
    for neighbours in "", many(target):
        result = compiler(kernel(target, attributes=attributes) + neighbours, target)
        assert result.kernels[0]["max_block_threads"] == threads


def test_many_registers_make_the_largest_block_smaller(compiler):
    loads = [f"%v{i} = load volatile i32, ptr addrspace(1) %out" for i in range(140)]
    stores = [f"store volatile i32 %v{i}, ptr addrspace(1) %out" for i in range(140)]
    (listed,) = compiler(kernel("sm_80", "\n".join(loads + stores)), "sm_80").kernels
    assert 128 < listed["registers"] <= 168 and listed["max_block_threads"] == 384


@pytest.mark.parametrize(
    ("target", "attributes", "flags", "limit"),
    [
        ("sm_80", '"nvvm.reqntid"="1,1,128"', [], "is 64"),
        ("sm_80", "", ["--specialize=probe:block=1,1,128"], "is 64"),
        ("gfx942", '"amdgpu-flat-work-group-size"="1,256" !reqd_work_group_size !0', [], "is 256"),
    ],
)
def test_a_block_that_cannot_be_launched_is_refused(compiler, target, attributes, flags, limit):
    module = kernel(target, attributes=attributes) + "!0 = !{i32 512, i32 1, i32 1}\n"
    error = compiler(module, target, *flags).error
    assert "'probe' cannot be launched" in error and limit in error


@pytest.mark.parametrize(("target", "limit"), [("gfx942", 65536), ("sm_86", 101376), ("sm_90", 0)])
def test_a_launch_with_too_much_workgroup_memory_is_refused(compiler, target, limit):
    module = """func.func @f(%out: memref<f32>, %v: f32) {
  %c1 = arith.constant 1 : index
  %bytes = arith.constant 200000 : i32
  gpu.launch blocks(%a, %b, %c) in (%x = %c1, %y = %c1, %z = %c1)
      threads(%d, %e, %f) in (%p = %c1, %q = %c1, %r = %c1) dynamic_shared_memory_size %bytes {
    memref.store %v, %out[] : memref<f32>
    gpu.terminator
  }
  return
}"""
    result = compiler(module, target)
    assert f"is {limit}" in result.error if limit else result.status == 0


def test_verbose_output_says_what_loads_the_binary(compiler):
    result = compiler(kernel("gfx942"), "gfx942", "-v")
    assert "needs ROCm 6.3 or newer, code object version 6" in result.stderr
