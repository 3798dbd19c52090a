"""How a kernel's buffers are declared and accessed on Vulkan."""

import re

import numpy as np
import pytest

from harness.binaries import tool
from harness.devices import Program, assert_same, numbers

BYTES = {"i8": 1, "f8E4M3FN": 1, "i16": 2, "f16": 2, "bf16": 2, "i32": 4, "f32": 4, "i64": 8, "f64": 8}  # fmt: skip


def kernel(name, signature, body):
    return f"""gpu.func @{name}({signature}) kernel attributes {{known_block_size = array<i32: 8, 1, 1>}} {{
%t = gpu.thread_id x
{body}
gpu.return
}}
"""


def reversing(element, size, alignment, length="?"):
    """Each thread copies `size` bytes, with their elements in reverse."""
    lanes = size // BYTES[element]
    buffer, vector = f"memref<{length}x{element}>", f"vector<{lanes}x{element}>"
    body = f"""%i = affine.apply affine_map<(t) -> (t * {lanes})>(%t)
%v = vector.load %x[%i] {{alignment = {alignment}}} : {buffer}, {vector}
%r = vector.shuffle %v, %v {list(range(lanes))[::-1]} : {vector}, {vector}
vector.store %r, %y[%i] {{alignment = {alignment}}} : {buffer}, {vector}"""
    return f"gpu.module @m {{ {kernel('k', f'%x: {buffer}, %y: {buffer}', body)} }}"


def accesses(program):
    """The type of each element of a buffer that is accessed."""
    text = tool("spirv-dis", program.compiled.path)
    return re.findall(r"AccessChain %_ptr_StorageBuffer_(\w+)", text)


@pytest.mark.parametrize(
    ("element", "size", "alignment", "expected"),
    [
        *[(small, 16, 16, ["v4uint"]) for small in ["i8", "f8E4M3FN", "i16", "f16", "bf16", "i32"]],
        ("f32", 16, 16, ["v4float"]),
        ("i64", 16, 16, ["v2ulong"]),
        ("f64", 32, 32, ["v2double"] * 2),
        ("f32", 32, 16, ["v4float"] * 2),
        ("f32", 16, 8, ["v2float"] * 2),
        ("f16", 8, 8, ["v2uint"]),
        ("bf16", 8, 8, ["v2uint"]),
        ("f32", 16, 4, ["float"] * 4),
        ("f32", 12, 4, ["float"] * 3),
    ],
    ids=str,
)
def test_an_aligned_vector_is_one_access(compiler, element, size, alignment, expected):
    program = Program(compiler, reversing(element, size, alignment), "lavapipe")
    assert accesses(program) == expected * 2
    x = numbers(np.uint8, 8 * size, low=1, high=120).view(f"u{BYTES[element]}")
    assert_same(program("k", x, x * 0), [x, x.reshape(8, -1)[:, ::-1].ravel()])


def test_vectors_of_f16_need_no_integers_of_16_bits(compiler):
    result = compiler(reversing("f16", 16, 16, length=67), "vulkan")
    assert "Int16" not in result.requirements["capabilities"]


def test_vectors_and_scalars_of_a_view_see_each_others_stores(compiler):
    whole, rows = "memref<?x12xf32>", "memref<8x8xf32, strided<[12, 1], offset: 16>>"
    body = f"""%c0 = arith.constant 0 : index %c1 = arith.constant 1 : index %c4 = arith.constant 4 : index
%rows = memref.subview %x[1, 4] [8, 8] [1, 1] : {whole} to {rows}
%a = vector.load %rows[%t, %c0] {{alignment = 16}} : {rows}, vector<4xf32>
memref.store %s, %rows[%t, %c1] : {rows}
%b = vector.load %rows[%t, %c0] {{alignment = 16}} : {rows}, vector<4xf32>
%sum = arith.addf %a, %b : vector<4xf32>
vector.store %sum, %rows[%t, %c4] {{alignment = 16}} : {rows}, vector<4xf32>
%e = memref.load %rows[%t, %c4] : {rows}
memref.store %e, %x[%t, %c0] : {whole}"""
    module = f"gpu.module @m {{ {kernel('k', f'%x: {whole} {{llvm.noalias}}, %s: f32', body)} }}"
    program, x = Program(compiler, module, "lavapipe"), numbers(np.float32, 9, 12)
    right = x.copy()
    right[1:, 5] = 7
    right[1:, 8:] = x[1:, 4:8] + right[1:, 4:8]
    right[:8, 0] = right[1:, 8]
    assert_same(program("k", x, 7.0), [right, 7.0])
    assert accesses(program).count("v4float") == 3


def decorations(compiler, module):
    """Of each buffer, in order."""
    text = compiler(module, "vulkan", "--emit=asm").text
    names = re.findall(r"OpDecorate (\S+) Binding", text)
    return [set(re.findall(rf"OpDecorate {name} (Aliased|NonWritable)", text)) for name in names]


ROW = "memref<8xf32>"
COPY = f"%v = memref.load %x[%t] : {ROW} memref.store %v, %y[%t] : {ROW}"


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        ("{llvm.noalias}", "{llvm.noalias}", [{"NonWritable"}, set()]),
        ("", "{llvm.noalias}", [{"NonWritable", "Aliased"}, set()]),
        ("", "", [{"Aliased"}, {"Aliased"}]),
    ],
)
def test_a_buffer_is_non_writable_if_nothing_can_change_it(compiler, x, y, expected):
    module = f"gpu.module @m {{ {kernel('k', f'%x: {ROW} {x}, %y: {ROW} {y}', COPY)} }}"
    assert decorations(compiler, module) == expected


@pytest.mark.parametrize(
    ("second", "expected"), [("%b", [{"NonWritable"}, set()]), ("%a", [{"Aliased"}, {"Aliased"}])]
)
def test_a_hosts_promise_holds_unless_it_passes_one_buffer_twice(compiler, second, expected):
    module = f"""module attributes {{gpu.container_module}} {{
gpu.module @m {{ {kernel("k", f"%x: {ROW}, %y: {ROW}", COPY)} }}
func.func @f(%a: {ROW} {{llvm.noalias}}, %b: {ROW} {{llvm.noalias}}) attributes {{passmill.disjoint_buffers}} {{
%c1 = arith.constant 1 : index %c8 = arith.constant 8 : index
gpu.launch_func @m::@k blocks in (%c1, %c1, %c1) threads in (%c8, %c1, %c1) args(%a : {ROW}, {second} : {ROW})
return }} }}"""
    assert decorations(compiler, module) == expected


@pytest.mark.parametrize("space", ["1", "#spirv.storage_class<StorageBuffer>"])
def test_every_name_of_global_memory_has_vector_accesses(compiler, space):
    module = reversing("f32", 16, 16).replace("?xf32", f"?xf32, {space}")
    assert accesses(Program(compiler, module, "lavapipe")) == ["v4float"] * 2


BYTE_VIEWS = """%c0 = arith.constant 0 : index %c16 = arith.constant 16 : index
%a = memref.view %x[%c16][] : memref<64xi8> to memref<48xi8>
%b = memref.view %a[%c16][] : memref<48xi8> to memref<4x8xi8>
"""


def test_a_view_of_bytes_starts_at_its_shift(compiler):
    body = f"""{BYTE_VIEWS} %c1 = arith.constant 1 : index
%e = memref.load %b[%c1, %t] : memref<4x8xi8> memref.store %e, %x[%t] : memref<64xi8>
%v = vector.load %a[%c0] {{alignment = 8}} : memref<48xi8>, vector<8xi8>
%f = vector.extract %v[%t] : i8 from vector<8xi8> memref.store %f, %y[%t] : memref<8xi8>"""
    module = f"gpu.module @m {{ {kernel('k', '%x: memref<64xi8>, %y: memref<8xi8>', body)} }}"
    x = np.arange(64, dtype=np.int8)
    got = Program(compiler, module, "lavapipe")("k", x, x[:8])
    assert_same(got, [np.concatenate([x[40:48], x[8:]]), x[16:24]])


def test_a_choice_between_shifted_views_is_refused(compiler):
    body = f"""{BYTE_VIEWS} %other = memref.view %x[%c0][] : memref<64xi8> to memref<48xi8>
%chosen = arith.select %which, %a, %other : memref<48xi8>
%e = arith.constant 1 : i8 memref.store %e, %chosen[%t] : memref<48xi8>"""
    module = f"gpu.module @m {{ {kernel('k', '%x: memref<64xi8>, %which: i1', body)} }}"
    assert "memref.view" in compiler(module, "vulkan").error


@pytest.mark.parametrize(("element", "kind"), [("f16", np.float16), ("i8", np.int8)])
def test_small_atomics_beside_vectors_in_any_number_of_rows(compiler, element, kind):
    rows, vector, add = f"memref<?x16x{element}>", f"vector<8x{element}>", f"add{element[0]}"
    body = f"""%c0 = arith.constant 0 : index %c1 = arith.constant 1 : index %c8 = arith.constant 8 : index
%v = vector.load %x[%t, %c0] {{alignment = 8}} : {rows}, {vector}
vector.store %v, %x[%t, %c8] {{alignment = 8}} : {rows}, {vector}
%e = memref.load %x[%t, %c8] : {rows}
%old = memref.atomic_rmw {add} %e, %x[%c8, %c1] : ({element}, {rows}) -> {element}"""
    module = f"gpu.module @m {{ {kernel('k', f'%x: {rows}', body)} }}"
    x = (np.arange(9 * 16) % 5).reshape(9, 16).astype(kind)
    right = x.copy()
    right[:8, 8:] = x[:8, :8]
    right[8, 1] += x[:8, 0].sum()
    assert_same(Program(compiler, module, "lavapipe")("k", x), [right])
    assert "multiple of 4 bytes" in compiler(module.replace("?x16", "?x17"), "vulkan").error


@pytest.mark.parametrize(
    ("version", "extension"),
    [("1.3", "SPV_KHR_no_integer_wrap_decoration"), ("1.4", ""), ("1.6", "")],
)
def test_products_that_cannot_wrap_suit_every_environment(compiler, version, extension):
    needs = f"#spirv.vce<v{version}, [Shader], [{extension}]>"
    module = f"""module attributes {{spirv.target_env = #spirv.target_env<{needs}, #spirv.resource_limits<>>}} {{
{reversing("f32", 16, 16)} }}"""
    x = numbers(np.float32, 32)
    right = x.reshape(8, 4)[:, ::-1].ravel()
    assert_same(Program(compiler, module, "lavapipe")("k", x, x * 0), [x, right])
