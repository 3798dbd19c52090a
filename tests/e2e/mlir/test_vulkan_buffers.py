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
