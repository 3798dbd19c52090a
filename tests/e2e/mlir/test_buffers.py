"""Buffers that alias, outlive an iteration or belong to a module, and what is said of them."""

import re

import numpy as np
import pytest

from harness.devices import EMULATED, EVERYWHERE, Program, Sequential, assert_same, numbers

I = np.int32  # noqa: E741
ROW = "memref<64xi32>"
THREADS = "{mapping = [#gpu.thread<x>]}"
CONSTANTS = " ".join(f"%c{i} = arith.constant {i} : index" for i in (0, 1, 3, 32))


def step(source, destination, index="t", count=64, kinds=(ROW, ROW)):
    """destination[t] = source[index] + t"""
    return f"""scf.forall (%t) in ({count}) {{
  %j = affine.apply affine_map<(t) -> ({index})>(%t)
  %v = memref.load {source}[%j] : {kinds[0]}
  %k = arith.index_cast %t : index to i32
  %w = arith.addi %v, %k : i32
  memref.store %w, {destination}[%t] : {kinds[1]}
}} {THREADS}
"""


def function(name, body):
    return (
        f"func.func @{name}(%n: index, %x: {ROW}, %y: {ROW}) {{\n{CONSTANTS}\n{body}\nreturn\n}}\n"
    )


TURN = "(t * 5 + 1) mod 64"
HALF = "memref<?xi32, strided<[1], offset: ?>>"
OWN = "memref<64xi32, #gpu.address_space<private>>"
HALVES = {"index": "31 - t", "count": 32, "kinds": (HALF, HALF)}
CARRIED = {
    "swapped": f"""%a = memref.alloca() : {ROW}
%b = memref.alloca() : {ROW}
{step("%x", "%a")}
%last:2 = scf.for %i = %c0 to %n step %c1 iter_args(%p = %a, %q = %b) -> ({ROW}, {ROW}) {{
  {step("%p", "%q", TURN)}
  scf.yield %q, %p : {ROW}, {ROW}
}}
{step("%last#0", "%y")}""",
    "renewed": f"""%last = scf.for %i = %c0 to %n step %c1 iter_args(%old = %x) -> {ROW} {{
  %new = memref.alloc() : {ROW}
  {step("%old", "%new", TURN)}
  scf.yield %new : {ROW}
}}
{step("%last", "%y")}""",
    "views": f"""%a = memref.subview %x[%c0] [%c32] [1] : {ROW} to {HALF}
%b = memref.subview %y[%c3] [%c32] [1] : {ROW} to {HALF}
%last:2 = scf.for %i = %c0 to %n step %c1 iter_args(%p = %a, %q = %b) -> ({HALF}, {HALF}) {{
  {step("%p", "%q", **HALVES)}
  scf.yield %q, %p : {HALF}, {HALF}
}}""",
    "sliding": f"""%a = memref.subview %x[%c0] [%c32] [1] : {ROW} to {HALF}
%last = scf.for %i = %c0 to %n step %c1 iter_args(%p = %a) -> {HALF} {{
  {step("%p", "%p", count=16, kinds=(HALF, HALF))}
  %size = memref.dim %p, %c0 : {HALF}
  %less = arith.subi %size, %c1 : index
  %next = memref.subview %p[1] [%less] [1] : {HALF} to {HALF}
  scf.yield %next : {HALF}
}}""",
    "one_shared": f"""%a = memref.alloca() : {OWN}
%b = memref.alloca() : {OWN}
{step("%x", "%a", kinds=(ROW, OWN))}
%last:2 = scf.for %i = %c0 to %n step %c1 iter_args(%p = %a, %q = %b) -> ({OWN}, {OWN}) {{
  scf.yield %q, %p : {OWN}, {OWN}
}}
{step("%a", "%y", TURN, kinds=(OWN, ROW))}
%seven = arith.constant 7 : i32
memref.store %seven, %b[%c0] : {OWN}
%found = memref.load %last#0[%c0] : {OWN}
memref.store %found, %x[%c0] : {ROW}""",
    "freed": f"""%a = memref.alloc() : {ROW}
%b = memref.alloc() : {ROW}
%first = arith.cmpi eq, %n, %c0 : index
%either = arith.select %first, %a, %b : {ROW}
{step("%x", "%either")}
{step("%either", "%y", TURN)}
memref.dealloc %either : {ROW}""",
}


@pytest.mark.parametrize("device", EVERYWHERE)
def test_selected_and_carried_buffers_keep_their_sequential_meaning(compiler, folder, device):
    module = "".join(function(name, body) for name, body in CARRIED.items())
    program, expected = Program(compiler, module, device), Sequential(module, folder)
    for name in CARRIED:
        for n in (0, 5):
            arguments = n, numbers(I, 64), numbers(I, 64, seed=1)
            assert_same(program(name, *arguments), expected(name, *arguments))


def test_a_buffer_that_may_outlive_any_number_of_iterations_is_an_error(compiler):
    body = CARRIED["renewed"].replace(
        "scf.yield %new",
        f"%odd = arith.index_cast %i : index to i1\n%kept = arith.select %odd, %new, %old : {ROW}\nscf.yield %kept",
    )
    result = compiler(function("f", body), "sm_90")
    assert "later iterations may still use" in result.error and result.diagnostics[0]["line"] == 4


def test_a_buffer_escapes_through_memory(compiler, folder):
    body = f"""%a = memref.alloca() : {ROW}
{step("%x", "%a")}
%table = memref.alloca() : memref<1x{ROW}>
memref.store %a, %table[%c0] : memref<1x{ROW}>
%found = memref.load %table[%c0] : memref<1x{ROW}>
{step("%found", "%y", TURN)}"""
    module, arguments = function("f", body), (0, numbers(I, 64), numbers(I, 64, seed=1))
    got = Program(compiler, module, "32 lanes")("f", *arguments)
    assert_same(got, Sequential(module, folder)("f", *arguments))
    assert "buffer of buffers" in compiler(module, "vulkan").error


COUNTER = 'memref.global "private" @count : memref<i32> = dense<0>\n'
COUNT = f"""%one = arith.constant 1 : i32
%g = memref.get_global @count : memref<i32>
%v = memref.load %g[] : memref<i32>
%w = arith.addi %v, %one : i32
memref.store %w, %g[] : memref<i32>
memref.store %w, %y[%at] : {ROW}
"""


@pytest.mark.parametrize("device", EMULATED)
def test_each_module_keeps_its_globals_and_all_share_the_hosts(compiler, device):
    own = "".join(
        f"gpu.module @m{k} {{\n{COUNTER}gpu.func @k(%y: {ROW}, %at: index) kernel {{\n{COUNT}gpu.return\n}}\n}}\n"
        for k in range(2)
    )
    launches = "".join(
        f"gpu.launch_func @m{k}::@k blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1) args(%y : {ROW}, %c{k} : index)\n"
        for k in range(2)
    )
    for at in (2, 3):
        launches += f"""gpu.launch blocks(%a, %b, %c) in (%d = %c1, %e = %c1, %f = %c1) threads(%h, %i, %j) in (%k = %c1, %l = %c1, %m = %c1) {{
%at = arith.constant {at} : index\n{COUNT}gpu.terminator\n}}\n"""
    stages = (
        f"%at = arith.constant 0 : index\n{COUNT}scf.parallel (%i) = (%c0) to (%c1) step (%c1) {{\n"
    )
    stages += f"%u = memref.load %g[] : memref<i32>\nmemref.store %u, %y[%c1] : {ROW}\n}}"
    module = own + COUNTER + function("f", launches) + function("stages", stages)
    program = Program(
        compiler, f"module attributes {{gpu.container_module}} {{\n{module}}}", device
    )
    zeros = np.zeros(64, I)
    assert list(program("f", 0, zeros, zeros)[2][:4]) == [1, 1, 1, 2]
    assert list(program("stages", 0, zeros, zeros)[2][:2]) == [1, 1]


TILE = "memref<64xi32, #gpu.address_space<workgroup>>"
ALIGNED = function(
    "f",
    f"%tile = memref.alloc() {{alignment = 1024}} : {TILE}\n"
    + step("%x", "%tile", kinds=(ROW, TILE))
    + step("%tile", "%y", TURN, kinds=(TILE, ROW)),
).replace(") {\n", ") attributes {nvvm.maxnreg = 40 : i32} {\n", 1)


def test_alignment_and_settings_reach_the_binary_also_through_fusion(compiler):
    bound = compiler(ALIGNED, "sm_90", "--emit=mlir").text
    fused = bound.replace("attributes {nvvm.maxnreg = 40 : i32}", "attributes {passmill.fuse}")
    assert "passmill.fuse" in fused
    for module in (ALIGNED, fused):
        text = compiler(module, "sm_90", "--emit=asm").text
        assert ".shared .align 1024" in text and ".maxnreg 40" in text
    assert compiler(ALIGNED, "vulkan").status == 0


def test_a_scratch_buffer_cannot_promise_any_alignment(compiler):
    body = f"""%big = memref.alloc() {{alignment = 4096}} : {ROW}
scf.forall (%t) in (64) {{
  %p = memref.extract_aligned_pointer_as_index %big : {ROW} -> index
  %v = arith.index_cast %p : index to i32
  memref.store %v, %y[%t] : {ROW}
}} {THREADS}"""
    assert "alignment is 256" in compiler(function("f", body), "sm_90").error


def test_noalias_is_kept_unless_threads_pass_values(compiler):
    def promises(body):
        module = function("f", body).replace(f"%y: {ROW}", "%y: memref<?xi32> {llvm.noalias}")
        module = re.sub(r"(%y\[%\w+\]) : " + ROW, r"\1 : memref<?xi32>", module)
        return "noalias" in compiler(module, "sm_90", "--emit=llvm", "-O0").text

    assert promises(step("%x", "%y"))
    assert not promises(step("%x", "%y") + step("%y", "%x", TURN))


@pytest.mark.parametrize(
    ("target", "wait"),
    [
        ("sm_90", "nvvm.barrier0"),
        ("gfx942", "rocdl.barrier"),
        ("sm_90", "func.call @wait() : () -> ()"),
        ("gfx942", "amdgpu.lds_barrier"),
        ("sm_90", "llvm.fence seq_cst"),
        ("sm_90", 'llvm.inline_asm has_side_effects "bar.sync 0;", "" : () -> ()'),
        ("gfx942", "%old = memref.atomic_rmw addi %v, %x[%t] : (i32, memref<64xi32>) -> i32"),
    ],
)
def test_noalias_is_dropped_for_any_kind_of_barrier(compiler, target, wait):
    module = f"""gpu.module @m {{
func.func @wait() {{
  cf.br ^next
^next:
  gpu.barrier
  return
}}
gpu.func @f(%x: memref<64xi32> {{llvm.noalias}}, %v: i32) kernel {{
  %t = gpu.thread_id x
  memref.store %v, %x[%t] : memref<64xi32>
  {wait}
  gpu.return
}}
}}"""
    assert "noalias" not in compiler(module, target, "--emit=llvm", "-O0").text


@pytest.mark.parametrize("device", EVERYWHERE)
def test_vectors_go_through_memory_of_any_named_space(compiler, device):
    whole, own = ROW[:-1] + ", #gpu.address_space<global>>", OWN.replace("64", "4")
    module = f"""gpu.module @m {{ gpu.func @k(%x: {whole}) workgroup(%tile: {TILE}) private(%own: {own}) kernel
attributes {{known_block_size = array<i32: 16, 1, 1>}} {{ {CONSTANTS} %t = gpu.thread_id x
%i = affine.apply affine_map<(t) -> (t * 4)>(%t) %j = affine.apply affine_map<(t) -> (60 - t * 4)>(%t)
%a = vector.load %x[%i] : {whole}, vector<4xi32> vector.store %a, %tile[%i] : {TILE}, vector<4xi32>
gpu.barrier
%pad = arith.constant 0 : i32 %b = vector.transfer_read %tile[%j], %pad : {TILE}, vector<4xi32>
vector.store %b, %own[%c0] : {own}, vector<4xi32> %c = vector.load %own[%c0] : {own}, vector<4xi32>
vector.transfer_write %c, %x[%i] : vector<4xi32>, {whole}
gpu.return }} }}"""
    x = numbers(I, 16, 4)
    assert_same(Program(compiler, module, device)("k", x), [x[::-1]])


PROMISED = f"%x: {ROW} {{llvm.noalias}}, %y: {ROW} {{llvm.noalias}}"


@pytest.mark.parametrize("device", EVERYWHERE)
def test_only_the_buffer_that_is_just_read_keeps_noalias_across_a_barrier(compiler, folder, device):
    body = step("%x", "%y") + step("%y", "%z", TURN) + step("%z", "%y", TURN)
    module = f"func.func @f({PROMISED}, %z: {ROW} {{llvm.noalias}}) {{\n{body}return\n}}"
    arguments = [numbers(I, 64, seed=seed) for seed in range(3)]
    program = Program(compiler, module, device)
    assert_same(program("f", *arguments), Sequential(module, folder)("f", *arguments))
    if device in EMULATED:
        parameters = re.search(r"define .*@f\((.*)", program.compiled.text)[1].split(", ptr")
        assert ["noalias" in parameter for parameter in parameters] == [True, False, False]


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
@pytest.mark.parametrize(("signature", "stores"), [(PROMISED, 1), (f"%x: {ROW}, %y: {ROW}", 4)])
def test_a_hosts_noalias_keeps_a_sum_in_a_register(compiler, target, signature, stores):
    module = f"""func.func @f({signature}) {{ {CONSTANTS}
gpu.launch blocks(%a, %b, %c) in (%d = %c1, %e = %c1, %f = %c1) threads(%t, %u, %v) in (%k = %c32, %l = %c1, %m = %c1) {{
affine.for %i = 0 to 4 {{
  %term = memref.load %x[%i] : {ROW} %sum = memref.load %y[%t] : {ROW}
  %more = arith.addi %sum, %term : i32 memref.store %more, %y[%t] : {ROW}
}}
gpu.terminator }}
return }}"""
    assert compiler(module, target, "--emit=llvm").text.count("store i32") == stores


def test_an_output_argument_never_overlaps_another_unless_the_plan_says_so(compiler):
    def rewritten(second):
        module = "func.func private @two() -> (i32, i32)\n" + function(
            "f",
            f"""%c = arith.cmpi eq, %n, %c0 : index
%either = arith.select %c, %x, %y : {ROW}
%r:2 = func.call @two() : () -> (i32, i32)
memref.store %r#0, %x[%n] : {ROW}
memref.store %r#1, {second}[%n] : {ROW}""",
        )
        text = compiler(module, None, "--emit=mlir", "--passes=results-to-out-params").text
        return text.count("memref.store"), "disjoint_buffers" in text

    assert (rewritten("%y"), rewritten("%either")) == ((0, True), (1, False))
