"""MLIR for AMD and NVIDIA, beyond the sweep of operations."""

import re

import numpy as np
import pytest

from e2e.mlir.small_floats import SMALL_FLOATS, values_of
from harness.devices import EMULATED, Program
from harness.requirements import require_rocm

DEVICES = [*EMULATED, "cuda", "hip"]
VENDORS = ["gfx942", "sm_90"]


def kernel(parameters, body, block=32, target="", others=""):
    """The body starts on line 3, and has the thread's number in %t."""
    known = f"attributes {{known_block_size = array<i32: {block}, 1, 1>}}" if block else ""
    return f"""gpu.module @m {target} {{
gpu.func @k({parameters}) kernel {known} {{ %t = gpu.thread_id x
{body}
gpu.return
}}
{others}
}}"""


# By type: numpy's, and how many of those.
EXCHANGED = {"f16": (np.float16, 1), "i64": (np.int64, 1), "vector<3xi8>": (np.int8, 3)}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("kind", "width"), [("f16", 16), ("i64", 24), ("vector<3xi8>", 32)])
def test_lanes_exchange_values_of_any_type(compiler, device, kind, width):
    dtype, count = EXCHANGED[kind]
    element = re.search(r"[if]\d+", kind)[0]
    lanes = np.arange(width)
    sources = {"xor": lanes ^ 9, "up": lanes - 9, "down": lanes + 9, "idx": lanes * 0 + 9}
    moves = {f"%r#, %ok# = gpu.shuffle {mode} %x, %nine, %w": to for mode, to in sources.items()}
    if width != 24:
        moves[f"%r#, %ok# = gpu.rotate %x, 9, {width}"] = (lanes + 9) % width
    if width == 32:
        for how, lane in [("specific_lane %nine", 9), ("first_active_lane", 0)]:
            moves[f"%ok# = arith.constant true %r# = gpu.subgroup_broadcast %x, {how}"] = (
                lanes * 0 + lane
            )
    x, y = f"memref<{width}x{count}x{element}>", f"memref<{len(moves)}x{width}x{count}x{element}>"
    valid = f"memref<{len(moves)}x{width}xi1>"
    dialect, vector = ("vector", f", {kind}") if count > 1 else ("memref", "")
    body = f"""%z = arith.constant 0 : index %nine = arith.constant 9 : i32
%w = arith.constant {width} : i32 %x = {dialect}.load %X[%t, %z] : {x}{vector}"""
    for row, move in enumerate(moves):
        body += f"""
{move} : {kind} %row# = arith.constant # : index
{dialect}.store %r#, %Y[%row#, %t, %z] : {y}{vector}
memref.store %ok#, %V[%row#, %t] : {valid}""".replace("#", str(row))
    program = Program(compiler, kernel(f"%X: {x}, %Y: {y}, %V: {valid}", body, width), device)

    values = (np.arange(width * count).reshape(width, count) * -0x100000003).astype(np.int64)
    values = (values % 1000 if dtype is np.float16 else values).astype(dtype)
    results = np.zeros((len(moves), width, count), dtype)
    _, got, flags = program("k", values, results, np.zeros((len(moves), width), np.uint8))
    for row, (move, source) in enumerate(moves.items()):
        exists = (source >= 0) & (source < width)
        assert (flags[row] & 1).tolist() == exists.tolist(), move
        assert got[row][exists].tolist() == values[source[exists]].tolist(), move


@pytest.mark.parametrize("device", DEVICES)
def test_copies_of_any_layout_and_a_function_with_a_stack(compiler, device):
    row, spread = "memref<4xf32, strided<[1], offset: ?>>", "memref<4xf32, strided<[2], offset: ?>>"
    whole = "memref<32x8xf32>"
    body = f"""%from = memref.subview %a[%t, 1] [1, 4] [1, 2] : {whole} to {spread}
%to = memref.subview %o[%t, 0] [1, 4] [1, 1] : {whole} to {row}
memref.copy %from, %to : {spread} to {row}
%last = arith.constant 7 : index
%v = func.call @kept(%t) : (index) -> f32
memref.store %v, %o[%t, %last] : {whole}"""
    kept = """func.func @kept(%i: index) -> f32 {
%stack = memref.alloca() : memref<32xf32>
%two = arith.constant 2.0 : f32
memref.store %two, %stack[%i] : memref<32xf32>
%zero = arith.constant 0 : index
%first = arith.cmpi eq, %i, %zero : index
cf.cond_br %first, ^none, ^some
^some: %r = memref.load %stack[%i] : memref<32xf32>
return %r : f32
^none: return %two : f32
}"""
    program = Program(compiler, kernel(f"%a: {whole}, %o: {whole}", body, others=kept), device)
    a = np.arange(256, dtype=np.float32).reshape(32, 8)
    got = program("k", a, np.zeros_like(a))[1]
    assert got[:, :4].tolist() == a[:, 1::2].tolist() and (got[:, 7] == 2).all()


@pytest.mark.parametrize("kind", SMALL_FLOATS)
@pytest.mark.parametrize("device", ["64 lanes", "lavapipe", "cuda"])
def test_small_floats_extend_exactly_and_truncate_to_the_nearest(compiler, device, kind):
    values = values_of(kind)
    count = len(values)
    codes = np.arange(count).astype(np.uint8)
    small, wide = f"memref<{count}x{kind}>", f"memref<{count}xf32>"
    body = f"""%s = memref.load %S[%t] : {small} %w = memref.load %W[%t] : {wide}
%e = arith.extf %s : {kind} to f32 %n = arith.truncf %w : f32 to {kind}
memref.store %n, %S[%t] : {small} memref.store %e, %W[%t] : {wide}"""
    program = Program(compiler, kernel(f"%S: {small}, %W: {wide}", body, count), device)
    np.testing.assert_array_equal(program("k", codes, values)[1], values)

    def truncated(inputs):
        got = program("k", codes, np.resize(np.float32(inputs), count))[0]
        return values[got[: len(inputs)].astype(int) % count]

    np.testing.assert_array_equal(truncated(values), values)
    low = np.flatnonzero(np.isfinite(values[1:]) & (abs(values[1:]) > abs(values[:-1])))
    below, above = values[low], values[low + 1]
    middle = below / 2 + above / 2
    even = np.where((low % 2 == 0) & (kind != "f8E8M0FNU"), below, above)
    np.testing.assert_array_equal(truncated(middle), even)
    np.testing.assert_array_equal(truncated(np.nextafter(middle, below)), below)
    np.testing.assert_array_equal(truncated(np.nextafter(middle, above)), above)
    beyond = next(iter(SMALL_FLOATS[kind][3].values()), values.max())
    np.testing.assert_array_equal(truncated([3e38]), [beyond])


@pytest.mark.parametrize("device", DEVICES)
def test_arithmetic_on_small_floats_and_llvms_own_math(compiler, device):
    body = """%x = memref.load %X[%t] : memref<4xf32>
%s = arith.truncf %x : f32 to f8E4M3FN
%p = arith.mulf %s, %s : f8E4M3FN
%two = arith.constant 2.0 : f32
%y = arith.scaling_extf %p, %two : f8E4M3FN, f32 to f32
%r = llvm.intr.pow(%y, %two) : (f32, f32) -> f32
memref.store %r, %X[%t] : memref<4xf32>"""
    program = Program(compiler, kernel("%X: memref<4xf32>", body, 4), device)
    (got,) = program("k", np.array([1.5, -3, 5, 30], np.float32))
    # 25 rounds to 24, and 900 is out of range.
    np.testing.assert_array_equal(got, [4.5**2, 18**2, 48**2, np.nan])


@pytest.mark.parametrize("device", DEVICES)
def test_a_reduction_of_small_floats(compiler, device):
    body = """%x = vector.load %X[%t] : memref<4xf32>, vector<3xf32>
%s = arith.truncf %x : vector<3xf32> to vector<3xf8E5M2> %half = arith.constant 0.5 : f8E5M2
%p = vector.reduction <mul>, %s, %half : vector<3xf8E5M2> into f8E5M2
%r = arith.extf %p : f8E5M2 to f32 memref.store %r, %X[%t] : memref<4xf32>"""
    program = Program(compiler, kernel("%X: memref<4xf32>", body, 1), device)
    assert program("k", np.float32([3, -4, 8, 0]))[0][0] == -48


@pytest.mark.parametrize(("target", "stop"), [("gfx942", "s_trap"), ("sm_90", "__assertfail")])
def test_a_failed_assertion_stops_the_kernel(compiler, target, stop):
    module = kernel("%ok: i1", 'cf.assert %ok, "no"')
    assert stop in compiler(module, target, "--emit=asm").text


def test_a_kernel_that_does_not_know_its_block_takes_any(compiler):
    module = kernel("%o: memref<?xindex>", "memref.store %t, %o[%t] : memref<?xindex>", block=None)
    assert ".max_flat_workgroup_size: 1024" in compiler(module, "gfx942", "--emit=asm").text


@pytest.mark.parametrize("target", VENDORS)
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("arith.addf", "%a = memref.load %q[] : memref<f128> %r = arith.addf %a, %a : f128 memref.store %r, %q[] : memref<f128>"),
        ("vector.print", "vector.print %t : index"),
        ("vector.vscale", "%n = vector.vscale memref.store %n, %i[] : memref<index>"),
        ("memref.atomic_rmw", "%a = memref.load %s[] : memref<i4> %r = memref.atomic_rmw addi %a, %s[] : (i4, memref<i4>) -> i4"),
        ("llvm.fmul", "%a = memref.load %q[] : memref<f128> %r = llvm.fmul %a, %a : f128 memref.store %r, %q[] : memref<f128>"),
    ],
)  # fmt: skip
def test_what_cannot_be_compiled_is_named_with_its_line(compiler, target, name, text):
    result = compiler(kernel("%q: memref<f128>, %i: memref<index>, %s: memref<i4>", text), target)
    assert f"'{name}' op cannot be compiled for {target}" in result.error
    assert result.diagnostics[0]["line"] == 3


@pytest.mark.parametrize(
    ("target", "name", "text"),
    [
        ("sm_75", "nvvm.redux.sync", "%r = nvvm.redux.sync add %x, %x : i32 -> i32 memref.store %r, %o[] : memref<i32>"),
        ("sm_80", "gpu.cluster_id", "%c = gpu.cluster_id x %r = arith.index_cast %c : index to i32 memref.store %r, %o[] : memref<i32>"),
        ("sm_80", "nvvm.mbarrier.try_wait.parity", "%p = llvm.inttoptr %x : i32 to !llvm.ptr<3> nvvm.mbarrier.try_wait.parity %p, %x, %x : !llvm.ptr<3>, i32, i32"),
        ("gfx942", "rocdl.cluster.id.x", "%r = rocdl.cluster.id.x : i32 memref.store %r, %o[] : memref<i32>"),
        ("gfx1030", "rocdl.s.wait.dscnt", "rocdl.s.wait.dscnt 0"),
        ("gfx1030", "llvm.call_intrinsic", '%r = llvm.call_intrinsic "llvm.amdgcn.rsq.legacy"(%y) : (f32) -> f32 %b = arith.bitcast %r : f32 to i32 memref.store %b, %o[] : memref<i32>'),
        ("gfx942", "llvm.inline_asm", 'llvm.inline_asm has_side_effects "v_nonsense", "" : () -> ()'),
    ],
)  # fmt: skip
@pytest.mark.parametrize("kernels", [1, 3])
def test_what_the_chip_lacks_is_named_with_its_line(compiler, target, name, text, kernels):
    others = "\n".join(
        f"gpu.func @other{i}(%x: i32, %o: memref<i32>) kernel {{ memref.store %x, %o[] : memref<i32> gpu.return }}"
        for i in range(kernels - 1)
    )
    module = kernel("%x: i32, %y: f32, %o: memref<i32>", text, others=others)
    result = compiler(module, target, "--emit=kernels")
    assert f"'{name}' op cannot be compiled for {target}" in result.error
    assert "Cannot select" not in result.error
    assert (result.diagnostics[0]["line"], result.diagnostics[0].get("file", "")) == (3, "")


@pytest.mark.parametrize("target", ["gfx942", "sm_90"])
def test_a_call_of_an_undefined_function_has_its_line(compiler, target):
    others = "func.func private @missing(i32)"
    module = kernel("%x: i32", "func.call @missing(%x) : (i32) -> ()", others=others)
    result = compiler(module, target)
    assert "undefined symbol 'missing'" in result.error
    assert result.diagnostics[0]["line"] == 3


@pytest.mark.parametrize(
    ("target", "text"), [("gfx942", "rocdl.s.setprio 1"), ("sm_90", "nvvm.fence.sc.cluster")]
)
def test_a_vendors_operation_adds_no_debug_information(compiler, target, text):
    assert not re.search(r"\.loc|\.debug", compiler(kernel("", text), target, "--emit=asm").text)


@pytest.mark.parametrize("device", DEVICES)
def test_atomic_products_and_sums_of_small_floats(compiler, device):
    body = """%two = arith.constant 2.0 : f32 %three = arith.constant 3 : i32
%one = arith.constant 1.0 : f8E4M3FN %z = arith.constant 0 : index
%a = memref.atomic_rmw mulf %two, %F[%z] : (f32, memref<1xf32>) -> f32
%b = memref.atomic_rmw muli %three, %I[%z] : (i32, memref<1xi32>) -> i32
%c = memref.atomic_rmw addf %one, %S[%z] : (f8E4M3FN, memref<4xf8E4M3FN>) -> f8E4M3FN"""
    parameters = "%F: memref<1xf32>, %I: memref<1xi32>, %S: memref<4xf8E4M3FN>"
    program = Program(compiler, kernel(parameters, body, 8), device)
    real, whole, small = program("k", np.float32([5]), np.int32([-1]), np.zeros(4, np.uint8))
    assert (real[0], whole[0], values_of("f8E4M3FN")[small[0]]) == (5 * 2**8, -(3**8), 8)


@pytest.mark.parametrize("device", DEVICES)
def test_approximate_powers_and_powers_of_wide_integers(compiler, device):
    body = """%x = memref.load %X[%t] : memref<6xf32> %y = memref.load %Y[%t] : memref<6xf32>
%p = math.powf %x, %y fastmath<afn> : f32
memref.store %p, %X[%t] : memref<6xf32>
%a = arith.fptosi %x : f32 to i128 %b = arith.fptosi %y : f32 to i128
%q = math.ipowi %a, %b : i128 %r = arith.sitofp %q : i128 to f32
memref.store %r, %Y[%t] : memref<6xf32>"""
    program = Program(compiler, kernel("%X: memref<6xf32>, %Y: memref<6xf32>", body, 6), device)
    x, y = np.float32([[-2, -3, 0, -1, 4, -2], [3, 2, 0, -3, -1, 101]])
    real, whole = program("k", x, y)
    np.testing.assert_allclose(real, x**y, rtol=1e-4)
    assert whole.tolist() == np.trunc(x**y).tolist()


def summing(attribute):
    body = """%x = memref.load %X[%t] : memref<64xf32>
%s = gpu.subgroup_reduce add %x : (f32) -> f32
%r = math.sqrt %s : f32
memref.store %r, %X[%t] : memref<64xf32>"""
    return kernel("%X: memref<64xf32>", body, 64, f"[{attribute}]")


@pytest.mark.parametrize(
    ("attribute", "flags", "shown"),
    [
        ('#rocdl.target<chip = "gfx90a", abi = "500">', [], ".amdhsa_code_object_version 5"),
        ('#rocdl.target<chip = "gfx90a", abi = "500">', ["--code-object-version=6"], ".amdhsa_code_object_version 6"),
        ('#rocdl.target<chip = "gfx90a", features = "+xnack">', [], "gfx90a:xnack+"),
        ('#rocdl.target<chip = "gfx1100", flags = {wave64}>', [], ".wavefront_size: 64"),
        ('#rocdl.target<chip = "gfx1100", features = "+cumode">', [], ".amdhsa_workgroup_processor_mode 0"),
        ('#rocdl.target<chip = "gfx90a", flags = {daz}>', [], ".amdhsa_float_denorm_mode_32 0"),
        ('#nvvm.target<chip = "sm_80", features = "+ptx78">', [], ".version 7.8"),
        ('#nvvm.target<chip = "sm_80", flags = {ftz}>', [], "sqrt.rn.ftz.f32"),
        ('#nvvm.target<chip = "sm_80", flags = {fast}>', [], "sqrt.approx.ftz.f32"),
    ],
)  # fmt: skip
def test_a_target_attribute_is_honoured(compiler, attribute, flags, shown):
    require_rocm()
    assert shown in compiler(summing(attribute), None, "--emit=asm", *flags).text


def test_a_subgroup_has_the_wave_size_of_the_attribute(compiler, monkeypatch):
    monkeypatch.setitem(EMULATED, "64 lanes", "gfx1100")
    module = summing('#rocdl.target<chip = "gfx1100", features = "+wavefrontsize64">')
    assert (Program(compiler, module, "64 lanes")("k", np.ones(64, np.float32))[0] == 8).all()


def test_a_shuffle_crosses_the_halves_of_a_wave_where_the_permutation_does_not(
    compiler, monkeypatch
):
    monkeypatch.setitem(EMULATED, "64 lanes", "gfx1100")
    body = """%x = memref.load %X[%t] : memref<64xi32> %w = arith.constant 64 : i32
%o = arith.constant 35 : i32 %r, %ok = gpu.shuffle xor %x, %o, %w : i32
memref.store %r, %X[%t] : memref<64xi32>"""
    attribute = '[#rocdl.target<chip = "gfx1100", flags = {wave64}>]'
    module = kernel("%X: memref<64xi32>", body, 64, attribute)
    assert "ds_bpermute" not in compiler(module, "gfx1100", "--emit=asm").text
    assert "ds_bpermute" in compiler(module.replace("35", "3"), "gfx1100", "--emit=asm").text
    lanes = np.arange(64, dtype=np.int32)
    assert Program(compiler, module, "64 lanes")("k", lanes)[0].tolist() == (lanes ^ 35).tolist()


@pytest.mark.parametrize(
    ("attribute", "named"),
    [
        ('#rocdl.target<chip = "gfx90a", triple = "amdgcn-amd-amdpal">', "amdgcn-amd-amdpal"),
        ('#rocdl.target<chip = "gfx90a", flags = {no_wave64}>', "wave size of 32"),
        ('#nvvm.target<chip = "sm_80", flags = {"ptxas-cmd-options" = "-O0"}>', "--ptxas-option"),
    ],
)
def test_a_target_attribute_that_cannot_be_honoured_is_refused(compiler, attribute, named):
    require_rocm()
    assert named in compiler(summing(attribute), None).error


def test_dynamic_workgroup_memory_is_one_piece_after_the_static(compiler):
    space = "#gpu.address_space<workgroup>"
    row, empty = f"memref<32xf32, {space}>", f"memref<0xf32, {space}>"
    body = f"""%c0 = arith.constant 0 : index %one = arith.constant 1.0 : f32
%static = memref.alloc() : {row} %all = gpu.dynamic_shared_memory : memref<?xi8, {space}>
%dynamic = memref.view %all[%c0][] : memref<?xi8, {space}> to {row}
%global = memref.get_global @empty : {empty}
%same = memref.reinterpret_cast %global to offset: [0], sizes: [32], strides: [1] : {empty} to {row}
%v = memref.load %x[%t] : memref<32xf32>
memref.store %v, %dynamic[%t] : {row} memref.store %one, %static[%t] : {row}
gpu.barrier
%a = memref.load %same[%i] : {row} %b = memref.load %static[%i] : {row}
%r = arith.addf %a, %b : f32 memref.store %r, %x[%t] : memref<32xf32>"""
    others = f'memref.global "private" @empty : {empty}'
    module = kernel("%x: memref<32xf32>, %i: index", body, others=others)
    for target in VENDORS:
        assert compiler(module, target).kernel_names == ["k"]
        text = compiler(module, target, "--emit=llvm").text
        assert re.findall(r"= (\w+) .*global \[0 x .*align (\d+)", text) == [("external", "16")]
    assert ".extern .shared" in compiler(module, "sm_90", "--emit=asm").text


@pytest.mark.parametrize(
    ("wait", "kept"),
    [
        ("", 2),
        ("%f = llvm.load %flag atomic acquire {alignment = 4} : !llvm.ptr -> i32", 1),
        ("nvvm.griddepcontrol wait", 0),
    ],
)
def test_noalias_does_not_let_accesses_pass_a_wait_for_another_writer(compiler, wait, kept):
    row = "memref<32xf32>"
    parameters = f"%x: {row} {{llvm.noalias}}, %y: {row} {{llvm.noalias}}, %flag: !llvm.ptr"
    body = f"{wait} %v = memref.load %x[%t] : {row} memref.store %v, %y[%t] : {row}"
    text = compiler(kernel(parameters, body), "sm_90", "--emit=llvm").text
    assert re.search(r"define .*@k.*", text)[0].count("noalias") == kept
