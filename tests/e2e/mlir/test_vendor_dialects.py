"""The amdgpu and nvgpu dialects. The emulator lacks their instructions, so upstream is the judge."""

import re

import pytest

from e2e.mlir.vendor_operations import AMDGPU, NVGPU, TILE, WORKGROUP
from harness.binaries import tool
from harness.places import LLVM

OPERATIONS = AMDGPU | NVGPU
COMPILED = [name for name, operation in OPERATIONS.items() if operation.has_it]
LACKED = [name for name, operation in OPERATIONS.items() if operation.lacks_it]
BARE = "use-bare-ptr-memref-call-conv=true"


def upstream_assembly(source, chip):
    if chip.startswith("gfx"):
        passes = f"""gpu.module(amdgpu-emulate-atomics{{chipset={chip}}},convert-vector-to-llvm,
convert-gpu-to-rocdl{{chipset={chip} {BARE}}}),
rocdl-attach-target{{chip={chip} O=3 wave64={chip.startswith("gfx9")}}}"""
    else:
        passes = f"""convert-nvgpu-to-nvvm,convert-vector-to-llvm,convert-scf-to-cf,
gpu.module(convert-gpu-to-nvvm{{{BARE}}}),convert-nvvm-to-llvm,
nvvm-attach-target{{chip={chip} O=3 features=+ptx80}}"""
    passes += ",reconcile-unrealized-casts,gpu-module-to-binary{format=isa}"
    text = tool(LLVM / "mlir-opt", source, f"--pass-pipeline=builtin.module({passes})")
    return re.sub(r"\\([0-9A-F]{2})", lambda escape: chr(int(escape[1], 16)), text)


def uses(instruction, assembly):
    """Its lines, less the numbers of their registers."""
    lines = re.findall(rf"(?m)^.*{re.escape(instruction)}.*$", assembly)
    return {re.sub(r"(%[a-z]+|\b[avs])(\d+|\[\d+:\d+\])", "R", line).strip() for line in lines}


@pytest.mark.parametrize("name", COMPILED)
def test_an_operation_becomes_its_instruction(compiler, name):
    operation = OPERATIONS[name]
    assert compiler(operation.module(), operation.has_it).kernel_names == ["k"]
    assert (
        operation.instruction in compiler(operation.module(), operation.has_it, "--emit=asm").text
    )


@pytest.mark.parametrize(
    "name",
    [
        *["mfma", "mfma fnuz", "mfma fp8", "sparse_mfma", "wmma", "wmma gfx12", "dpp"],
        *["ext_packed_fp8", "packed_trunc_2xfp8", "swizzle_bitmode", "raw_buffer_load"],
        *["mma.sync", "mma.sync tf32", "mma.sync i8", "mma.sp.sync", "ldmatrix"],
    ],
)
def test_the_instruction_has_the_form_that_upstreams_pipeline_gives_it(compiler, name):
    operation = OPERATIONS[name]
    source = compiler.file(operation.module(), ".mlir")
    ours = uses(operation.instruction, compiler(source, operation.has_it, "--emit=asm").text)
    assert ours == uses(operation.instruction, upstream_assembly(source, operation.has_it)) != set()


def test_a_product_of_bf16_has_its_fragments_where_upstream_puts_those_of_f16(compiler):
    """Upstream has no lowering for bf16."""

    def sources(name):
        """Where each register of the product is loaded from, or stored to."""
        text = compiler(OPERATIONS[name].module(), "sm_80", "--emit=asm").text
        places = {
            register: (address, lane)
            for line in re.findall(r"(?:ld|st)\.global.*", text)
            for address in re.findall(r"\[(.*)\]", line)
            for lane, register in enumerate(re.findall(r"%r\d+", line))
        }
        return [places[r] for r in re.findall(r"%r\d+", re.search(r"mma\.sync[^;]*", text)[0])]

    assert sources("mma.sync bf16") == sources("mma.sync") != []


@pytest.mark.parametrize("name", LACKED)
def test_what_the_chip_lacks_is_refused_by_name_and_line(compiler, name):
    operation = OPERATIONS[name]
    result = compiler(operation.module(), operation.lacks_it)
    assert re.search(r"'(amd|nv)gpu\.[\w.]+' op ", result.error)
    assert result.diagnostics[0]["line"] in range(3, 4 + operation.text.count("\n"))


@pytest.mark.parametrize(
    ("name", "target"),
    [("mfma", "sm_90"), ("mfma", "vulkan"), ("mma.sync", "gfx942"), ("mma.sync", "vulkan")],
)
def test_another_vendors_dialect_is_refused(compiler, name, target):
    result = compiler(OPERATIONS[name].module(), target)
    assert f"gpu.{name}' op cannot be compiled for {target}" in result.error


PRODUCT = """%x = memref.load %a[AT] : memref<64xvector<4xf16>>
%z = memref.load %c[AT] : memref<64xvector<4xf32>>
%r = amdgpu.mfma 16x16x16 %x * %x + %z blgp = none : vector<4xf16>, vector<4xf16>, vector<4xf32>
memref.store %r, %c[AT] : memref<64xvector<4xf32>>"""


def test_an_operation_of_a_whole_subgroup_is_never_left_to_one_thread(compiler):
    def function(inside, after):
        return f"""func.func @f(%a: memref<64xvector<4xf16>>, %c: memref<64xvector<4xf32>>, %i: index) {{
scf.forall (%t) in (64) {{ {inside} }} {{mapping = [#gpu.thread<x>]}}
{after}
return }}"""

    mapped, once = PRODUCT.replace("AT", "%t"), PRODUCT.replace("AT", "%i")
    assert "v_mfma" in compiler(function(mapped, ""), "gfx942", "--emit=asm").text
    assert "needs all the lanes" in compiler(function(mapped, once), "gfx942").error


def test_every_thread_waits_for_its_own_copies_before_others_read_them(compiler):
    tile = f"memref<256xf32, {WORKGROUP}>"
    module = f"""func.func @f(%x: memref<256xf32>, %y: memref<64xf32>) {{
%s = memref.alloc() : {tile}
scf.forall (%t) in (64) {{
  %i = affine.apply affine_map<(t) -> (t * 4)>(%t)
  %copy = nvgpu.device_async_copy %x[%i], %s[%i], 4 : memref<256xf32> to {tile}
}} {{mapping = [#gpu.thread<x>]}}
%group = nvgpu.device_async_create_group
nvgpu.device_async_wait %group
scf.forall (%t) in (64) {{
  %v = memref.load %s[%t] : {tile}
  memref.store %v, %y[%t] : memref<64xf32>
}} {{mapping = [#gpu.thread<x>]}}
return }}"""
    text = compiler(module, "sm_80", "--emit=asm").text
    assert re.search(r"(?s)cp\.async\.c.*commit_group.*wait_group.*bar\.sync.*ld\.shared", text)
    assert ".shared .align 16" in text and "bra" not in text


@pytest.mark.parametrize("memory", ["global", "dynamic"])
def test_a_tiled_product_as_upstreams_passes_write_it(compiler, memory):
    tile = f"memref<16x16xbf16, {3 if memory == 'global' else WORKGROUP}>"
    declared = f'memref.global "private" @tile : {tile}' * (memory == "global")
    taken = {
        "global": f"%s = memref.get_global @tile : {tile}",
        "dynamic": f"""%all = gpu.dynamic_shared_memory : memref<?xi8, {WORKGROUP}>
%s = memref.view %all[%c0][] : memref<?xi8, {WORKGROUP}> to {tile}""",
    }
    module = f"""gpu.module @m {{ {declared}
gpu.func @k(%x: memref<?x16xbf16> {{llvm.noalias}}, %y: memref<64x2xf32>, %n: index) kernel {{
%c0 = arith.constant 0 : index %c16 = arith.constant 16 : index %t = gpu.thread_id x
%zeros = arith.constant dense<0.0> : vector<2x2xf32> {taken[memory]}
%row, %half = affine.delinearize_index %t into (16, 2) : index, index
%column = affine.apply affine_map<(h) -> (h * 8)>(%half)
%r = scf.for %k = %c0 to %n step %c16 iter_args(%sums = %zeros) -> vector<2x2xf32> {{
  %from = arith.addi %k, %row : index
  %copy = nvgpu.device_async_copy %x[%from, %column], %s[%row, %column], 8 {{bypassL1}} : memref<?x16xbf16> to {tile}
  %group = nvgpu.device_async_create_group %copy
  nvgpu.device_async_wait %group
  gpu.barrier
  %a = nvgpu.ldmatrix %s[%row, %column] {{transpose = false, numTiles = 4 : i32}} : {tile} -> vector<4x2xbf16>
  %b = vector.load %s[%c0, %column] : {tile}, vector<2x2xbf16>
  %next = nvgpu.mma.sync(%a, %b, %sums) {{mmaShape = [16, 8, 16]}} : (vector<4x2xbf16>, vector<2x2xbf16>, vector<2x2xf32>) -> vector<2x2xf32>
  gpu.barrier
  scf.yield %next : vector<2x2xf32>
}}
%first = arith.addi %t, %t : index
vector.transfer_write %r, %y[%first, %c0] : vector<2x2xf32>, memref<64x2xf32>
gpu.return }} }}"""
    assert compiler(module, "sm_80").kernel_names == ["k"]
    text = compiler(module, "sm_80", "--emit=asm").text
    steps = r"(?s)\.shared \.align 16.*cp\.async\.cg.*wait_group.*bar\.sync.*ldmatrix.*mma\.sync"
    assert re.search(steps, text)


def test_a_product_between_two_branches_on_one_condition_is_not_copied_into_them(compiler):
    operation = OPERATIONS["mma.sp.sync"]
    before = """%n = arith.index_cast %i : i32 to index %some = arith.cmpi ult, %t, %n : index
scf.if %some { %one = arith.constant 1.0 : f32 memref.store %one, %x[%t] : memref<256xf32> }"""
    module = operation._replace(text=f"{before}\n{operation.text}").module()
    module = re.sub(r"memref.store %r.*", r"scf.if %some { \g<0> }", module)
    assert compiler(module, "sm_80", "--emit=asm").text.count("mma.sp.sync") == 1


def test_dynamic_memory_is_aligned_for_a_tensor_map(compiler):
    operation = OPERATIONS["tma.async.load"]
    before = f"""%all = gpu.dynamic_shared_memory : memref<?xi8, {WORKGROUP}>
%view = memref.view %all[%c0][] : memref<?xi8, {WORKGROUP}> to {TILE} """
    module = operation._replace(text=before + operation.text.replace("%tile", "%view")).module()
    assert ".extern .shared .align 1024" in compiler(module, "sm_90", "--emit=asm").text


@pytest.mark.parametrize("layout", ["", "{transposeA, transposeB}"])
def test_a_warpgroups_product_is_refused_where_upstream_would_misread_its_tiles(compiler, layout):
    module = OPERATIONS["warpgroup.mma"].module().replace("{transposeB}", layout)
    assert "transposeB and no transposeA" in compiler(module, "sm_90a").error
