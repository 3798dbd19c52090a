"""Modules that are compiled kernel by kernel."""

import json
import re
import signal

import pytest

from harness.binaries import kernel_names, sections, symbols, tool
from harness.daemon import wait_for
from harness.modules import AMD_SAXPY, kernel
from harness.places import LLVM
from harness.readers import comgr_kernel_names
from harness.split_modules import EVERY_KERNEL, TARGETS, WHOLE, busy, from_source, many

FLAGS = [EVERY_KERNEL]


def count_of(binary, name):
    return [row[-1] for row in symbols(binary)].count(name)


@TARGETS
def test_a_part_is_a_hit_whatever_its_file_neighbours_order_and_numbering(start, target):
    def module(tag, number, neighbours_first):
        shared = f"""source_filename = "{tag}.cu"
%struct.{tag} = type {{ i32, i64 }}
@.str.{number} = private unnamed_addr addrspace(1) constant [3 x i8] c"hi\\00"
define internal i32 @helper.{number}(i32 %x) noinline {{
  %y = mul i32 %x, %x, !note !{number}
  ret i32 %y
}}
!{number} = !{{!"same"}}
"""
        uses = f"""%h = call i32 @helper.{number}(i32 %n)
  %at = getelementptr %struct.{tag}, ptr addrspace(1) %out, i32 %h, i32 1
  store ptr addrspace(1) @.str.{number}, ptr addrspace(1) %at"""
        own = busy(target, "same", uses)
        neighbours = "".join(busy(target, f"{tag}{i}", uses, number) for i in range(8))
        return shared + (neighbours + own if neighbours_first else own + neighbours)

    compiler = start()
    assert compiler(module("a", 1, False), target).was_split
    assert compiler(module("b", 77, True), target).compiled_kernels == [f"b{i}" for i in range(8)]


@TARGETS
def test_the_first_use_of_a_scope_or_of_a_kind_of_metadata_changes_no_other_part(start, target):
    scope = "agent" if target == "gfx942" else "device"
    use = f'fence syncscope("{scope}") acquire\ncall void asm sideeffect "", ""(), !srcloc !0'
    compiler = start()
    compiler(many(target), target)
    assert compiler(many(target, {4: use}) + "!0 = !{i64 1}", target).compiled_kernels == ["k4"]


@TARGETS
def test_an_edit_to_a_helper_recompiles_just_its_callers(start, target):
    def module(factor):
        helper = f"define internal i32 @f(i32 %x) {{\n%y = mul i32 %x, {factor}\nret i32 %y\n}}\n"
        call = "%r = call i32 @f(i32 %n)\nstore i32 %r, ptr addrspace(1) %out"
        return helper + many(target, {2: call, 5: call})

    compiler = start()
    compiler(module(3), target)
    assert compiler(module(5), target).compiled_kernels == ["k2", "k5"]


@TARGETS
def test_a_variable_of_the_hosts_is_defined_once_and_binds_no_kernels(start, target):
    def module(step):
        variables = """__device__ unsigned counter = 5;
__device__ int untouched = 7;
__constant__ float table[2] = {1, 2};
"""
        kernels = f"KERNEL a(float* x) {{ *x = table[0] + atomicAdd(&counter, {step}u); }}\n"
        kernels += "KERNEL b(float* x) { *x = table[1] + atomicAdd(&counter, 9u); }"
        return from_source(compiler, target, variables + kernels)

    compiler = start()
    first = compiler(module(1), target)
    assert first.was_split
    assert [count_of(first.path, name) for name in ("counter", "untouched", "table")] == [1, 1, 1]
    assert compiler(module(2), target).compiled_kernels == ["a"]


def test_an_imported_variable_is_the_one_that_the_code_addresses(compiler):
    use = "%r{0} = atomicrmw add ptr addrspace(1) @counter, i32 %n monotonic"
    module = "@counter = protected addrspace(1) global i32 5\n"
    result = compiler(module + many("gfx942", {i: use.format(i) for i in range(10)}), "gfx942")
    assert result.was_split
    address = next(int(row[0], 16) for row in symbols(result.path) if row[-1] == "counter")
    code = tool(LLVM / "llvm-objdump", "-d", result.path)
    relative = re.findall(r"s_getpc.*\n\s*s_add_u32 \w+, \w+, (\w+) +// (\w+):", code)
    assert [int(offset, 0) + int(place, 16) for offset, place in relative] == [address] * 10


BOUND = {
    "a private variable": """static __device__ int state;
KERNEL a(int* x) { state += *x + EDIT; }
KERNEL b(int* x) { *x = state; }""",
    "a function whose address is compared": """__device__ int f(int x) { return x + 1; }
KERNEL a(void** x) { x[EDIT] = (void*)f; }
KERNEL b(void** x) { x[1] = (void*)(size_t)(x[0] == (void*)f); }""",
    "an indirect call": """__device__ int f(int x) { return x + 1; }
KERNEL a(void** x) { x[EDIT] = (void*)f; }
KERNEL b(int (**x)(int), int* y) { *y = x[0](*y); }""",
    "a constant whose address escapes": """__device__ const int* where() { static const int t[2] = {1, 2}; return t; }
KERNEL a(const int** x) { x[EDIT] = where(); }
KERNEL b(const int** x) { x[1] = x[0] == where() ? x[2] : x[3]; }""",
}


@TARGETS
@pytest.mark.parametrize("bond", BOUND)
def test_kernels_that_share_an_identity_stay_together(start, target, bond):
    compiler = start()
    first, second = (
        compiler(from_source(compiler, target, BOUND[bond], f"-DEDIT={n}"), target) for n in (0, 1)
    )
    assert first.was_split and second.compiled_kernels == ["a", "b"]


def test_users_of_the_device_heap_stay_together(start):
    source = "KERNEL a(void** x) { *x = malloc(EDIT); }\nKERNEL b(void** x) { free(*x); }"
    compiler = start()
    compiler(from_source(compiler, "gfx942", source, "-DEDIT=4"), "gfx942")
    edited = compiler(from_source(compiler, "gfx942", source, "-DEDIT=8"), "gfx942")
    assert edited.compiled_kernels == ["a", "b"]


@TARGETS
def test_copies_of_a_helper_that_were_specialized_stay_apart(compiler, target):
    helper = (
        "define internal i32 @f(i32 %x, i32 %c) noinline {\n%y = mul i32 %x, %c\nret i32 %y\n}\n"
    )
    call = "%r = call i32 @f(i32 %n, i32 {})\nstore i32 %r, ptr addrspace(1) %out"
    result = compiler(helper + many(target, {0: call.format(1001), 1: call.format(2003)}), target)
    assert result.was_split
    for factor in (1001, 2003):
        assert factor.to_bytes(2, "little") in result.bytes


@TARGETS
def test_printf_works_in_several_parts(compiler, target):
    source = 'KERNEL a(int x) { printf("first %d\\n", x); }\nKERNEL b(int x) { printf("second %d\\n", x); }'
    result = compiler(from_source(compiler, target, source), target)
    assert b"first %d" in result.bytes and b"second %d" in result.bytes
    assert kernel_names(result.path) == set(result.kernel_names)
    if target == "gfx942":
        assert (
            tool(LLVM / "llvm-readelf", "--notes", result.path).count("hidden_hostcall_buffer") == 2
        )


def test_buffered_printf_keeps_the_module_whole(compiler):
    source = (
        'KERNEL a(int x) { printf("first %d", x); }\nKERNEL b(int x) { printf("second %d", x); }'
    )
    result = compiler(from_source(compiler, "gfx942", source, "-mprintf-kind=buffered"), "gfx942")
    notes = tool(LLVM / "llvm-readelf", "--notes", result.path)
    assert not result.was_split and "first %d" in notes and "second %d" in notes


def test_a_code_object_has_one_note_with_all_kernels(compiler):
    result = compiler(many("gfx942"), "gfx942")
    assert result.was_split and comgr_kernel_names(result.bytes) == result.kernel_names
    assert tool(LLVM / "llvm-readelf", "--notes", result.path).count("NT_AMDGPU_METADATA") == 1
    assert (
        sections(result.path)[".text"]
        == sections(compiler(many("gfx942"), "gfx942", WHOLE).path)[".text"]
    )


def test_amd_debug_information_describes_every_kernel_and_variable(compiler):
    source = "__device__ int visible;\nKERNEL a(int* x) {\n  int local = *x;\n  visible = local;\n}"
    result = compiler(from_source(compiler, "gfx942", source, "-g"), "gfx942")
    assert result.was_split
    tool(LLVM / "llvm-dwarfdump", "--verify", result.path)
    described = tool(LLVM / "llvm-dwarfdump", "--debug-info", result.path)
    for name in ("visible", "local", *result.kernel_names):
        assert len(re.findall(rf'DW_AT_name\t\("{name}"\)', described)) == 1, name
    places = {row[-1]: row[0] for row in symbols(result.path)}
    for name, line in (("a", "[3-5]"), ("other7", 14)):
        found = tool(LLVM / "llvm-addr2line", "-i", "-e", result.path, "0x" + places[name])
        assert re.search(rf"\.cu:{line}\b", found), found


@pytest.mark.parametrize("kind", ["DebugDirectivesOnly", "LineTablesOnly"])
def test_nvidia_line_tables_are_joined(compiler, kind):
    bitcode = from_source(compiler, "sm_80", "", "-gline-tables-only")
    module = tool(LLVM / "llvm-dis", bitcode, "-o", "-").replace("DebugDirectivesOnly", kind)
    parted, whole = compiler(module, "sm_80"), compiler(module, "sm_80", WHOLE)
    assert parted.was_split
    assert sections(parted.path)[".debug_line"] == pytest.approx(
        sections(whole.path)[".debug_line"], abs=8
    )


@pytest.mark.parametrize(
    ("target", "module"),
    [
        ("gfx942", 'module asm "s_nop 0"\n' + many("gfx942")),
        ("gfx942", many("gfx942", {0: 'call void asm sideeffect ".set width, 4", ""()'})),
        (
            "sm_80",
            "@g = addrspace(1) global i32 0\n"
            + many("sm_80", {0: 'call void asm sideeffect "st.global.u32 [g], 1;", ""()'}),
        ),
        ("opencl", many("opencl")),
    ],
    ids=["module asm", "directive", "symbol in asm", "SPIR-V"],
)
def test_what_is_in_doubt_stays_whole(compiler, target, module):
    assert not compiler(module, target).was_split


@pytest.mark.daemon
@TARGETS
def test_one_failing_part_gives_one_error_and_the_others_stay_cached(start, target):
    compiler = start()
    broken = dict.fromkeys((3, 7), "call void @nowhere()")
    failed = compiler("declare void @nowhere()\n" + many(target, broken), target)
    assert len(failed.diagnostics) == 1 and re.search("'nowhere'.*'k3'", failed.error)
    assert compiler(many(target), target).compiled_kernels == ["k3", "k7"]


@pytest.mark.daemon
def test_evicting_a_result_takes_its_parts(start):
    compiler = start()
    compiler.daemon.run("cache", "evict", compiler(many("gfx942"), "gfx942").key)
    assert len(compiler(many("gfx942"), "gfx942").compiled_kernels) == 10


@pytest.mark.daemon
@TARGETS
def test_480_kernels_finish_on_one_worker_with_a_queue_of_one(start, target):
    compiler = start("--workers", 1, "--max-queue-length", 1)
    result = compiler(many(target, count=480), target)
    assert result.was_split and len(kernel_names(result.path)) == 480


@pytest.mark.daemon
def test_a_small_request_does_not_wait_for_all_of_a_large_one(start):
    compiler = start("--workers", 1)
    large = compiler.begin(many("gfx942", count=2000), "gfx942")
    wait_for(lambda: compiler.stats()["queued"] > 1000)
    compiler.daemon.signal_workers(signal.SIGSTOP)
    parts = compiler.stats()["queued"]
    small = compiler.begin(AMD_SAXPY, "gfx942")
    wait_for(lambda: compiler.stats()["queued"] > parts)
    compiler.resume_workers()
    assert compiler.finish(small).status == 0 and large.poll() is None
    large.kill(), large.communicate()
    compiler.wait_until(queued=0, workers_busy=0)
    assert len(list(compiler.daemon.cache.glob("v1/*/*"))) < 2000


@pytest.mark.daemon
def test_identical_and_overlapping_requests_compile_each_part_once(start):
    compiler = start()
    modules = [many("gfx942", count=40)] * 6 + [many("gfx942", count=41)] * 6
    results = list(map(compiler.finish, [compiler.begin(module, "gfx942") for module in modules]))
    assert sum(not result.cached for result in results) == 2
    assert len({result.bytes for result in results}) == 2
    assert compiler.stats()["parts_compiled"] == 41


def test_a_trace_shows_the_parts_on_their_workers(start, inputs, folder):
    result = start()(inputs / "cuda_templates.sm_80.bc", "sm_80", "--trace", folder / "trace")
    jobs = [
        e
        for e in json.loads((folder / "trace").read_text())["traceEvents"]
        if e.get("cat") == "job"
    ]
    assert sorted(job["name"].split(":")[0] for job in jobs) == sorted(
        ["split", "link", *result.kernel_names]
    )
    assert {job["tid"] for job in jobs} == {1, 2}
    assert sum(job["dur"] for job in jobs) == pytest.approx(result.seconds * 1e6, rel=1e-3)


@pytest.mark.daemon
@pytest.mark.parametrize(("target", "suffix"), [("gfx942", ".hsaco"), ("sm_80", ".cubin")])
def test_emit_kernels_gives_a_binary_for_each(start, target, suffix):
    compiler = start()
    first = compiler(kernel(target, name="a") + kernel(target, name="b"), target, "--emit=kernels")
    assert {path.name: kernel_names(path) for path in first.path.iterdir()} == {
        "a" + suffix: {"a"},
        "b" + suffix: {"b"},
    }
    edited = kernel(target, name="a") + kernel(target, "", name="b")
    assert compiler(edited, target, "--emit=kernels").compiled_kernels == ["b"]


@TARGETS
def test_emit_kernels_says_which_share_a_binary(compiler, target):
    use = "store volatile i32 %n, ptr addrspace(1) @shared"
    module = "@shared = addrspace(1) global i32 0\n" + many(target, {0: use, 2: use}, count=3)
    result = compiler(module, target, "--emit=kernels")
    assert sorted(map(sorted, map(kernel_names, result.path.iterdir()))) == [["k0", "k2"]] * 2 + [
        ["k1"]
    ]
    assert "'k0' cannot be parted" in result.stderr


def test_emit_kernels_keeps_any_name_inside_the_folder(compiler):
    names = ["../../up", "x" * 400, "x" * 401]
    module = "".join(kernel("gfx942", name=f'"{name}"') for name in names)
    result = compiler(module, "gfx942", "--emit=kernels")
    assert {name for path in result.path.iterdir() for name in kernel_names(path)} == set(names)


@pytest.mark.daemon
def test_targets_run_in_parallel_and_are_cached_one_by_one(start):
    compiler = start()
    compiler.pause_workers()
    running = compiler.begin(AMD_SAXPY, "gfx90a,gfx942")
    compiler.wait_until(workers_busy=2)
    compiler.resume_workers()
    assert compiler.finish(running).status == 0
    assert [result["cached"] for result in compiler(AMD_SAXPY, "gfx1100,gfx942").results] == [
        False,
        True,
    ]
