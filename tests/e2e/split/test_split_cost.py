"""Which kernels share a part, when the request leaves that to passmill."""

import random
import re
from collections import Counter

import pytest

from harness.binaries import symbols, tool
from harness.costly_modules import costly_module
from harness.inputs import flags_for, modules_in, target_of
from harness.modules import kernel
from harness.places import BUILD, PROGRAMS, SHARED
from harness.requirements import require_rocm
from harness.split_modules import TARGETS, WHOLE, many

FLAGS = []


def parts_of(module, target, options=""):
    """The text of each part that has kernels."""
    require_rocm()
    command = [PROGRAMS / "passmill-worker", module, "-t", target, "--options", options]
    parts = re.split(r"(?m)^; part .*\n", tool(*command, "--print-parts"))[1:]
    return [part for part in parts if kernels_in(part)]


def kernels_in(part):
    return re.findall(r"(?m)^define .*_kernel void @(\w+)", part)


@pytest.mark.parametrize(("stem", "target", "most"), [("hip", "gfx942", 1), ("cuda", "sm_80", 6)])
def test_an_edit_recompiles_few_kernels_and_gives_the_bytes_of_a_full_compile(
    start, inputs, stem, target, most
):
    require_rocm()
    original, edited = (inputs / f"{stem}_templates{s}.{target}.bc" for s in ("", "_edited"))
    compiler = start("--workers", 3)
    assert len(compiler(original, target).compiled_kernels) == 48
    after = compiler(edited, target)
    assert not after.cached and "_Z10map_reduceIf4Same3SumEvPKT_PS2_" in after.compiled_kernels
    assert len(after.compiled_kernels) <= most
    assert 0.95 <= sum(row["seconds"] for row in after.passes) / after.seconds <= 1
    assert {"split", "optimize", "codegen", "link"} <= {row["stage"] for row in after.passes}
    assert start("--workers", 1, name="alone")(edited, target).bytes == after.bytes
    assert compiler(edited, target).compiled_kernels == []


SPLIT_INPUTS = [BUILD / f"inputs/{n}.bc" for n in ("hip_templates.gfx942", "cuda_templates.sm_80")]
SPLIT_INPUTS += [
    m for m in modules_in(SHARED / "corpus") if re.search(r"_(templates|math)\.", m.name)
]


@pytest.mark.parametrize("module", SPLIT_INPUTS, ids=lambda m: f"{m.parent.name}/{m.name}")
def test_each_kernel_is_no_worse_than_from_the_whole_module(compiler, inputs, module):
    require_rocm()
    parted, whole = (
        compiler(module, target_of(module), *flags_for(module), *f) for f in ([], [WHOLE])
    )
    assert not whole.was_split and (parted.was_split or "templates" not in module.name)

    def costs(result):
        sizes = {row[-1]: int(row[1], 0) for row in symbols(result.path)}
        fields = ("registers", "scalar_registers", "spills", "shared_bytes", "scratch_bytes")
        return {
            k["name"]: [sizes[k["name"]], *(k.get(f, 0) for f in fields)] for k in result.kernels
        }

    ours, theirs = costs(parted), costs(whole)
    assert ours.keys() == theirs.keys()
    for name in ours:
        assert all(a <= b for a, b in zip(ours[name], theirs[name], strict=True)), name


@TARGETS
def test_a_module_that_is_quick_to_compile_stays_whole(compiler, target):
    assert not compiler(many(target, count=20), target).was_split


@TARGETS
@pytest.mark.parametrize(
    "name", ["large helper", "helper of loads", "noinline helper", "recursive helper"]
)
def test_light_kernels_stay_with_a_heavy_helper(folder, name, target):
    assert parts_of(costly_module(name, target, folder), target) == []


@TARGETS
@pytest.mark.parametrize("name", ["loop nests", "loops of calls", "unused option", "rare option"])
def test_code_that_the_optimizer_will_not_make_pays_for_no_parts(folder, name, target):
    assert len(parts_of(costly_module(name, target, folder), target)) <= 2


def test_code_that_a_specialization_removes_pays_for_no_parts(compiler):
    require_rocm()
    steps = "".join(f"%v{i + 1} = sdiv i32 {i + 9}, %v{i}\n" for i in range(200))
    body = f"""%on = icmp ne i32 %n, 0
        br i1 %on, label %large, label %end
        large:
        %v0 = load i32, ptr addrspace(1) %out
        {steps}store i32 %v200, ptr addrspace(1) %out
        br label %end
        end:"""
    module = compiler.file("".join(kernel("gfx942", body, f"k{i}") for i in range(8)))
    assert len(parts_of(module, "gfx942")) > 4
    facts = [f"--specialize=k{i}:1=0" for i in range(8)]
    assert not compiler(module, "gfx942", *facts).was_split


def test_parts_that_each_open_the_libraries_anew_are_fewer(compiler):
    def count(functions):
        steps = "".join(f"%v{i + 1} = sdiv i32 %n, %v{i}\n" for i in range(150))
        text = "".join(f"declare float @__ocml_{name}_f32(float)\n" for name in set(functions))
        for i, name in enumerate(functions):
            body = f"""%x = load float, ptr addrspace(1) %out
                %y = call float @__ocml_{name}_f32(float %x)
                %v0 = bitcast float %y to i32
                {steps}store i32 %v150, ptr addrspace(1) %out"""
            text += kernel("gfx942", body, f"k{i}")
        return len(parts_of(compiler.file(text), "gfx942"))

    functions = ["fabs", "floor", "ceil", "rint", "trunc", "round", "sqrt", "nearbyint"]
    assert 2 * count(functions) <= count(["fabs"] * 8) > 4


@pytest.mark.parametrize(("files", "parts"), [(50, 3), (100, 0)])
def test_files_in_the_middle_of_a_chain_of_inlined_calls_count(compiler, files, parts):
    nodes = [
        "distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: LineTablesOnly)",
        '!DIFile(filename: "a.cu", directory: "/")',
        '!{i32 2, !"Debug Info Version", i32 3}',
        "!DISubroutineType(types: !{})",
    ]

    def node(text):
        nodes.append(text)
        return f"!{len(nodes) - 1}"

    def function(file):
        fields = f'name: "f", file: {file}, type: !3, spFlags: DISPFlagDefinition, unit: !0'
        return node(f"distinct !DISubprogram({fields})")

    text, leaf = "", function("!1")
    for k in range(3):
        body, own = "", function("!1")
        for i in range(files):
            middle = function(node(f'!DIFile(filename: "{k}_{i}.h", directory: "/")'))
            place = node(f"!DILocation(line: 1, scope: {own})")
            for scope in middle, leaf:
                place = node(f"!DILocation(line: 1, scope: {scope}, inlinedAt: {place})")
            body += f"store volatile i32 {i}, ptr addrspace(1) %out, !dbg {place}\n"
        text += kernel("gfx942", body, f"k{k}", f"!dbg {own}")
    text += "!llvm.dbg.cu = !{!0}\n!llvm.module.flags = !{!2}\n"
    text += "".join(f"!{i} = {each}\n" for i, each in enumerate(nodes))
    options = 'backend_options: "split-every-kernel"'
    assert len(parts_of(compiler.file(text), "gfx942", options)) == parts


def test_kernels_are_grouped_by_the_helper_that_they_share(folder):
    parts = parts_of(costly_module("four helpers", "gfx942", folder), "gfx942")
    helpers = Counter(re.findall(r"(?m)^define .*(helper[a-d])", "".join(parts)))
    assert len(parts) > 1 and list(helpers.values()) == [1] * 4


@TARGETS
@pytest.mark.parametrize(
    ("name", "least", "most"),
    [
        ("heavy kernels", 12, 24),
        ("small helper", 4, 12),
        ("table", 4, 12),
        ("unlikely helper", 0, 5),
        ("guarded helper", 0, 5),
        ("shared templates", 2, 5),
        ("library", 2, 5),
    ],
)
def test_the_more_each_part_repeats_the_fewer_there_are(folder, name, least, most, target):
    assert least <= len(parts_of(costly_module(name, target, folder), target)) <= most


def test_without_the_optimizer_every_helper_counts_as_shipped(compiler):
    def module(helper_size):
        def steps(count):
            return "".join(f"%v{i + 1} = sdiv i32 %n, %v{i}\n" for i in range(count))

        helper = (
            f"define internal void @helper(i32 %n, i32 %v0) {{\n{steps(helper_size)}ret void\n}}\n"
        )
        body = f"%v0 = add i32 %n, 1\ncall void @helper(i32 %n, i32 %v0)\n{steps(200)}"
        return compiler.file(helper + "".join(kernel("gfx942", body, f"k{i}") for i in range(12)))

    assert len(parts_of(module(400), "gfx942")) == 12
    assert len(parts_of(module(1), "gfx942", "codegen_only: true")) == 12
    assert parts_of(module(400), "gfx942", "codegen_only: true") == []


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("printf helper", []),
        ("guarded helper", []),
        ("shared types", ["-g"]),
    ],
)
def test_the_binary_is_at_most_a_tenth_larger(compiler, folder, name, flags):
    require_rocm()
    module = costly_module(name, "gfx942", folder, *flags)
    assert len(compiler(module, "gfx942").bytes) <= 1.1 * len(
        compiler(module, "gfx942", WHOLE).bytes
    )


@TARGETS
def test_tiny_kernels_share_parts_that_a_change_of_one_hardly_upsets(compiler, target):
    kernels = {
        f"k{i}": f"%v = mul i32 %n, {i}\nstore i32 %v, ptr addrspace(1) %out" for i in range(4000)
    }

    def parts_with(bodies):
        text = "".join(kernel(target, body, name) for name, body in bodies.items() if body)
        return set(parts_of(compiler.file(text), target))

    before = parts_with(kernels)
    assert 10 <= len(before) <= 80
    assert parts_with(dict(reversed(kernels.items()))) == before
    longer = "%w = udiv i32 7, %n\nstore volatile i32 %w, ptr addrspace(1) %out\n" + kernels["k77"]
    for change in {"k77": longer}, {"added": longer}, {"k1234": None}:
        changed = parts_with(kernels | change) - before
        assert 1 <= len(changed) <= 2 and len(kernels_in("".join(changed))) < 400


def test_an_added_kernel_spares_most_of_a_few_parts(compiler):
    def parts_with(sizes):
        text = ""
        for name, size in sizes.items():
            steps = "".join(f"%v{i + 1} = sdiv i32 %n, %v{i}\n" for i in range(size))
            body = f"%v0 = add i32 %n, 7\n{steps}store i32 %v{size}, ptr addrspace(1) %out"
            text += kernel("gfx942", body, name)
        return set(parts_of(compiler.file(text), "gfx942"))

    numbers = random.Random(30)
    sizes = {f"kern{i}": numbers.randint(10, 60) for i in range(30)}
    before = parts_with(sizes)
    changed = [len(parts_with(sizes | {f"new{i}": 30}) - before) for i in range(10)]
    assert 4 <= len(before) <= 16 and sum(changed) / 10 < len(before) / 2
