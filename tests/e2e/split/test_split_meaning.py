"""A module means the same whether it is split or whole."""

import json
import os
import re

import numpy as np
import pytest

from e2e.split.sharing_modules import KERNELS, THREADS, SharingModule
from harness.bare_worker import BareWorker
from harness.binaries import symbols, tool
from harness.commands import output
from harness.emulator import build_library
from harness.modules import kernel
from harness.places import LLVM, PROGRAMS
from harness.requirements import require_cuda, require_rocm
from harness.split_modules import EVERY_KERNEL, TARGETS, WHOLE, busy, from_source, many

FLAGS = [EVERY_KERNEL]
SEEDS = range(int(os.environ.get("PASSMILL_TEST_SEEDS", "4")))
KEEP_FUNCTIONS = "amdgpu-internalize-symbols=false"
# As a debug build has it, and as a release build does.
BUILDS = pytest.mark.parametrize(("level", "options"), [(0, [KEEP_FUNCTIONS]), (3, [])])


@pytest.fixture(scope="module")
def worker(session_folder):
    running = BareWorker(session_folder)
    yield running
    running.stop()


def run_in_order(ir, kernels, stem):
    """Runs the kernels of a SharingModule on the emulator, and returns what they wrote."""
    launches = [
        {
            "function": "all",
            "kernel": f"k{i}",
            "grid": [1, 1, 1],
            "block": [THREADS, 1, 1],
            "shared_bytes": 0,
            "arguments": [a | {"value": f"arg{n}"} for n, a in enumerate(kernels[0]["arguments"])],
        }
        for i in range(KERNELS)
    ]
    buffer = {"buffer": True, "bytes": 4, "shape": [KERNELS * THREADS]}
    result = {
        "output": str(build_library(ir, kernels, 32, stem.with_suffix(".so"))),
        "kernels": kernels,
        "functions": [{"name": "all", "parameters": [buffer, buffer], "scratch": []}],
        "launches": launches,
    }
    plan, out, slots = (stem.with_suffix(suffix) for suffix in (".json", ".out", ".slots"))
    plan.write_text(json.dumps({"results": [result]}))
    for file in out, slots:
        file.write_bytes(bytes(4 * KERNELS * THREADS))
    output(PROGRAMS / "run-emulated", plan, "all", out, slots)
    return np.fromfile(out, np.uint32)


def flags_of(level, options):
    return [f"-O{level}", *(f"--backend-option={option}" for option in options)]


@TARGETS
@BUILDS
@pytest.mark.parametrize("seed", SEEDS)
def test_the_parts_compute_what_the_whole_module_does(
    compiler, worker, folder, seed, level, options, target
):
    module = SharingModule(seed, target).text
    whole = compiler(module, target, "--emit=llvm", *flags_of(level, options))
    options = [*options, "split-every-kernel=true"]
    parts = worker.optimized_parts(module, target, opt_level=level, backend_options=options)
    assert len(parts) > 4
    linked = tool(LLVM / "llvm-link", "-S", *map(compiler.file, parts))
    expected = run_in_order(whole.text, whole.kernels, folder / "whole")
    assert expected.all()
    np.testing.assert_array_equal(run_in_order(linked, whole.kernels, folder / "parts"), expected)


def variables_of(binary):
    """Names, sizes and bindings, without workgroup memory and what the tools add."""
    return sorted(
        (row[-1], row[1], row[3])
        for row in symbols(binary)
        if re.match("counter|state", row[-1]) and row[2] == "OBJECT"
    )


@TARGETS
@BUILDS
@pytest.mark.parametrize("seed", SEEDS)
def test_the_parts_have_the_whole_modules_resources_and_symbols(
    compiler, seed, level, options, target
):
    require_rocm()
    module, flags = SharingModule(seed, target), flags_of(level, options)
    parted = compiler(module.text, target, *flags)
    whole = compiler(module.text, target, *flags, f"--passes=default<O{level}>")
    assert parted.was_split and not whole.was_split
    # A variable that other parts may import stays even if nothing uses it.
    assert set(variables_of(whole.path)) <= set(variables_of(parted.path))
    assert len(set(variables_of(parted.path))) == len(variables_of(parted.path))
    for table in module.table_bytes:
        assert parted.bytes.count(table) <= 1
        assert table in parted.bytes or table not in whole.bytes
    ours, theirs = ({k["name"]: k for k in r.kernels} for r in (parted, whole))
    assert ours.keys() == theirs.keys()
    for name in ours:
        assert ours[name]["arguments"] == theirs[name]["arguments"]
        # A layout that serves fewer kernels can be smaller.
        assert bool(ours[name]["shared_bytes"]) == bool(theirs[name]["shared_bytes"]), name
        assert ours[name]["shared_bytes"] <= 4 * THREADS * (1 + 2 + 4), name
    assert parted.requirements == whole.requirements


def assemble_isa(text, target):
    flags = ["-triple=amdgcn-amd-amdhsa", f"-mcpu={target}", "-filetype=obj"]
    assembled, linked = text.with_suffix(".o"), text.with_suffix(".hsaco")
    output(LLVM / "llvm-mc", *flags, text, "-o", assembled)
    output(LLVM / "ld.lld", "-shared", "--no-undefined", assembled, "-o", linked)
    return linked


def instructions_of(code_object):
    """Those of each function in order, without the addresses in them."""
    listing = tool(LLVM / "llvm-objdump", "-d", "--no-leading-addr", code_object)
    listing = re.sub(r"(s_addc?_u32 \w+, \w+), \S+", r"\1", re.sub(r" *//.*", "", listing))
    # The last is a word of zeros.
    padding = ("\t\t", "\ts_nop 0", "\tv_cndmask_b32_e32 v0, s0, v0, vcc")
    return [row for row in listing.splitlines() if row[:1] == "\t" and not row.startswith(padding)]


@BUILDS
@pytest.mark.parametrize("seed", SEEDS)
def test_the_isa_of_a_split_module_assembles_to_its_binary(compiler, seed, level, options):
    require_rocm()
    module, flags = SharingModule(seed, "gfx942").text, flags_of(level, options)
    binary, text = (compiler(module, "gfx942", *flags, f"--emit={e}") for e in ("binary", "asm"))
    assembled = assemble_isa(text.path, "gfx942")
    assert binary.was_split and instructions_of(assembled) == instructions_of(binary.path)
    notes = [tool(LLVM / "llvm-readelf", "--notes", path) for path in (assembled, binary.path)]
    assert notes[0].partition("amdhsa.kernels")[2] == notes[1].partition("amdhsa.kernels")[2] != ""


@pytest.mark.parametrize("seed", SEEDS[:2])
def test_the_ptx_of_a_split_module_assembles_to_its_binary(compiler, folder, seed):
    module = SharingModule(seed, "sm_80").text
    binary, text = (compiler(module, "sm_80", f"--emit={e}") for e in ("binary", "asm"))
    tool(require_cuda() / "bin/ptxas", "-arch=sm_80", text.path, "-o", folder / "cubin")
    for name in binary.kernel_names:
        ours, theirs = (
            tool(LLVM / "llvm-readelf", "-x", f".text.{name}", path)
            for path in (binary.path, folder / "cubin")
        )
        assert binary.was_split and ours == theirs


@pytest.mark.parametrize("flag", ["-g", "-gdwarf-4", "-gline-tables-only"])
def test_the_isa_of_a_split_module_keeps_its_debug_information(compiler, flag):
    source = "__device__ int visible;\nKERNEL a(int* x) {\n  visible = x[gid()];\n}"
    module = from_source(compiler, "gfx942", source, flag)
    binary, text = (compiler(module, "gfx942", f"--emit={e}") for e in ("binary", "asm"))
    assembled = assemble_isa(text.path, "gfx942")
    ours, theirs = (
        re.findall(r"DW_AT_(?:name|\w+_file|\w+_line).*", tool(LLVM / "llvm-dwarfdump", path))
        for path in (assembled, binary.path)
    )
    assert text.was_split and ours == theirs and any("gpu.h" in line for line in ours)


def test_a_debug_builds_helpers_are_private_to_their_parts(compiler):
    helper = """@tile = linkonce_odr addrspace(3) global i32 undef
define linkonce_odr hidden void @helper(i32 %x) noinline {
  store volatile i32 %x, ptr addrspace(3) @tile
  ret void
}
"""
    calls = dict.fromkeys((1, 2), "call void @helper(i32 %n)")
    result = compiler(helper + many("gfx942", calls), "gfx942", *flags_of(0, [KEEP_FUNCTIONS]))
    assert len({row[0] for row in symbols(result.path) if row[-1] == "helper"}) == 2


@pytest.mark.parametrize(
    ("target", "callee"), [("gfx942", "__ocml_sin_f32"), ("sm_80", "__nv_sinf")]
)
def test_a_library_function_whose_address_is_taken_stays_with_indirect_calls(start, target, callee):
    def module(edit):
        store = f"store ptr @{callee}, ptr addrspace(1) %out"
        call = f"%f = load volatile ptr, ptr addrspace(1) %out\n%y = call float %f(float {edit}.0)"
        return f"declare float @{callee}(float)\n" + many(target, {2: store, 6: call})

    require_rocm()
    compiler = start()
    assert compiler(module(1), target).was_split
    assert compiler(module(2), target).compiled_kernels == ["k2", "k6"]


def test_an_indirect_call_has_room_for_a_function_that_the_host_can_look_up(compiler):
    large = 'define void @large() {\ncall void asm sideeffect "", "~{v100}"()\nret void\n}\n'
    call = "%f = load volatile ptr, ptr addrspace(1) %out\ncall void %f()"
    result = compiler(large + many("gfx90a", {0: call}), "gfx90a", *flags_of(3, [KEEP_FUNCTIONS]))
    assert result.was_split and result.kernels[0]["registers"] > 100


def test_variables_that_the_host_can_name_keep_their_names_in_a_cubin(compiler):
    variables = """@config = internal addrspace(4) externally_initialized global i32 0
@managed = internal addrspace(1) global i32 0
@llvm.used = appending global [1 x ptr] [ptr addrspacecast (ptr addrspace(4) @config to ptr)], section "llvm.metadata"
!nvvm.annotations = !{!0}
!0 = !{ptr addrspace(1) @managed, !"managed", i32 1}
"""
    use = (
        "%c = load i32, ptr addrspace(4) @config\nstore volatile i32 %c, ptr addrspace(1) @managed"
    )
    result = compiler(variables + many("sm_80", {4: use}), "sm_80")
    assert result.was_split and {"config", "managed"} <= {row[-1] for row in symbols(result.path)}


@TARGETS
def test_a_table_that_nearly_fills_the_constant_bank_is_stored_once(compiler, target):
    items = ", ".join(f"i32 {i * 40503 % 65521}" for i in range(10_000))
    module = f"@table = internal addrspace(4) constant [10000 x i32] [{items}]\n"
    steps = "".join(
        f"%a{i} = getelementptr i32, ptr addrspace(4) @table, i32 %s{i}\n"
        f"%s{i + 1} = load i32, ptr addrspace(4) %a{i}\n"
        for i in range(400)
    )
    use = f"%s0 = and i32 %n, 7\n{steps}store i32 %s400, ptr addrspace(1) %out"
    result = compiler(module + many(target, dict.fromkeys(range(3), use)), target)
    sizes = [int(row[1], 0) for row in symbols(result.path) if row[-1] == "table"]
    assert result.was_split and sizes == [40_000] and len(result.bytes) < 110_000


FAST = '"denormal-fp-math-f32"="preserve-sign,preserve-sign" "unsafe-fp-math"="true"'


@pytest.mark.parametrize(
    ("target", "callee"), [("gfx90a", "__ocml_log_f32"), ("sm_80", "__nv_sqrtf")]
)
def test_a_kernels_arithmetic_does_not_depend_on_its_neighbours(compiler, target, callee):
    body = f"""%x = load float, ptr addrspace(1) %out
%y = call float @{callee}(float %x)
store float %y, ptr addrspace(1) %out"""
    kernels = {name: kernel(target, body, name, a) for name, a in (("fast", FAST), ("exact", ""))}

    def operations(name, module):
        text = compiler(f"declare float @{callee}(float)\n{module}", target, "--emit=asm").text
        code = re.search(rf"(?ms)^(\.visible \.entry )?{name}[:(].*?(s_endpgm|^\}})", text)[0]
        return re.findall(r"(?m)^\t([\w.]+)", code)

    require_rocm()
    alone = {name: operations(name, text) for name, text in kernels.items()}
    assert alone["fast"] != alone["exact"]
    for others in "", many(target):
        for name in kernels:
            assert operations(name, "".join(kernels.values()) + others) == alone[name]


def test_equal_lines_of_inline_assembly_stay_in_each_part(compiler):
    assembly = (
        r'call void asm sideeffect "{\0A.const .u32 own = 1;\0Ald.const.u32 %r1, [own];\0A}", ""()'
    )
    module = many("sm_80") + busy("sm_80", "a", assembly) + busy("sm_80", "b", assembly)
    result = compiler(module, "sm_80", "--emit=asm")
    assert result.was_split and result.text.count(".const .u32 own") == 2


def test_a_kernel_for_enqueue_kernel_keeps_its_handle(compiler):
    module = """@handle = addrspace(1) externally_initialized constant { ptr, i32, i32 } zeroinitializer, section ".amdgpu.kernel.runtime.handle"
!0 = !{ptr addrspace(1) @handle}
"""
    module += kernel("gfx942", name="block", attributes="!associated !0")
    use = "store ptr addrspace(1) @handle, ptr addrspace(1) %out"
    result = compiler(module + many("gfx942", {3: use}), "gfx942")
    notes = tool(LLVM / "llvm-readelf", "--notes", result.path)
    assert result.was_split and re.search(r"device_enqueue_symbol: +handle", notes)


@TARGETS
def test_variables_with_no_name_or_an_odd_one_survive(compiler, target):
    def module(names, linkage):
        uses = {
            i: f"%a = getelementptr i32, ptr addrspace(1) {name}, i32 %n\n"
            "%x = load i32, ptr addrspace(1) %a\nstore i32 %x, ptr addrspace(1) %out"
            for i, name in enumerate(names)
        }
        defined = f"{{}} = {linkage} [2 x i32] [i32 1, i32 u0x{{}}]\n"
        return "".join(map(defined.format, names, ["41424344", "45464748"])) + many(target, uses)

    for text in (
        module(["@0", "@1"], "addrspace(1) global"),
        module(['@"t@x"', "@0"], "private addrspace(1) constant"),
    ):
        binary = compiler(text, target).bytes
        assert b"DCBA" in binary and b"HGFE" in binary


def test_a_device_librarys_tables_are_stored_once(compiler):
    target, callee = "gfx942", "__ocml_j0_f32"
    require_rocm()
    call = f"%x = bitcast i32 %n to float\n%y = call float @{callee}(float %x)\n"
    call += "store float %y, ptr addrspace(1) %out"
    module = f"declare float @{callee}(float)\n" + many(target, dict.fromkeys(range(3), call))
    parted, whole = compiler(module, target), compiler(module, target, WHOLE)
    ours, theirs = (
        sorted(row[1] for row in symbols(result.path) if re.search("library|tbl", row[-1]))
        for result in (parted, whole)
    )
    assert parted.was_split and ours == theirs != []


def test_labels_of_inline_assembly_stay_apart_in_joined_isa(compiler):
    loop = r'call void asm sideeffect "again${:uid}:\0A s_cbranch_scc1 again${:uid}", ""()'
    module = many("gfx942", dict.fromkeys(range(10), loop))
    text = compiler(module, "gfx942", "--emit=asm")
    assert text.was_split and len(symbols(assemble_isa(text.path, "gfx942"))) > 30


@pytest.mark.parametrize("linkage", ["internal", "weak_odr"])
def test_a_linked_amd_librarys_mode_is_its_own(compiler, linkage):
    library = f"""@__oclc_finite_only_opt = {linkage} addrspace(4) constant i8 1
define i8 @fast() {{
  %mode = load i8, ptr addrspace(4) @__oclc_finite_only_opt
  ret i8 %mode
}}"""
    body = "%x = bitcast i32 %n to float\n%y = call float @__ocml_sin_f32(float %x)\n"
    strict = kernel("gfx90a", body + "store float %y, ptr addrspace(1) %out")
    other = kernel("gfx90a", "%m = call i8 @fast()\nstore i8 %m, ptr addrspace(1) %out", "other")
    module = "declare float @__ocml_sin_f32(float)\ndeclare i8 @fast()\n" + strict + other
    require_rocm()
    text = compiler(module, "gfx90a", "--emit=llvm", "--link", compiler.file(library)).text
    assert "0x7FF8000000000000" in text and "store i8 1," in text


@pytest.mark.parametrize("own", ["", "0"])
def test_a_linked_nvidia_librarys_mode_is_its_own(compiler, own):
    flag = '!llvm.module.flags = !{{!0}}\n!0 = !{{i32 4, !"nvvm-reflect-ftz", i32 {}}}\n'
    body = "%x = bitcast i32 %n to float\n%y = call float @__nv_floorf(float %x)\n"
    module = kernel("sm_80", body + "store float %y, ptr addrspace(1) %out")
    module += "declare float @__nv_floorf(float)\n" + (own and flag.format(own))
    library = compiler.file(flag.format(1))
    assert "cvt.rmi.f32.f32" in compiler(module, "sm_80", "--emit=asm", "--link", library).text


@pytest.mark.parametrize("target", ["gfx90a", "opencl"])
def test_a_linked_librarys_nvidia_mode_conflicts_with_nothing_on_other_targets(compiler, target):
    flag = '!llvm.module.flags = !{{!0}}\n!0 = !{{i32 4, !"nvvm-reflect-ftz", i32 {}}}\n'
    library = compiler.file(flag.format(1))
    text = compiler(kernel(target) + flag.format(0), target, "--emit=llvm", "--link", library).text
    assert '"nvvm-reflect-ftz", i32 0' in text


@TARGETS
def test_an_inline_constant_that_the_host_fills_is_one_variable(compiler, target):
    constant = "= linkonce_odr addrspace(4) externally_initialized constant i32 0\n"
    read = "%x = load i32, ptr addrspace(4) @filled\nstore i32 %x, ptr addrspace(1) %out"
    uses = {0: read, 1: read, 2: "%unused = load i32, ptr addrspace(4) @idle"}
    result = compiler(f"@filled {constant}@idle {constant}" + many(target, uses), target)
    named = [(row[-1], row[3]) for row in symbols(result.path) if re.match("filled|idle", row[-1])]
    assert result.was_split and named == [("filled", "WEAK")]
