"""Each operation of the amdgpu and nvgpu dialects, in a kernel of its own."""

import re
from typing import NamedTuple

WORKGROUP = "#gpu.address_space<workgroup>"


class Operation(NamedTuple):
    """In `text`, <<T>> is a value of type T that is loaded, and %r is stored."""

    text: str
    result: str
    has_it: str
    instruction: str
    lacks_it: str = ""
    parameters: str = ""

    def module(self):
        """The text starts on line 3."""
        inputs = re.findall(r"<<(.+?>?)>>", self.text)
        names = iter(range(len(inputs)))
        body = re.sub(r"<<(.+?>?)>>", lambda _: f"%v{next(names)}", self.text)
        parameters = [f"%x: {GLOBAL}", "%i: i32", *filter(None, [self.parameters])]
        parameters += [f"%in{n}: memref<64x{kind}>" for n, kind in enumerate(inputs)]
        loads = [f"%v{n} = memref.load %in{n}[%t] : memref<64x{t}>" for n, t in enumerate(inputs)]
        if self.result:
            parameters.append(f"%out: memref<64x{self.result}>")
            body += f"\nmemref.store %r, %out[%t] : memref<64x{self.result}>"
        return f"""gpu.module @m {{ gpu.func @k({", ".join(parameters)}) workgroup(%s: {SHARED}, %tile: {TILE}) kernel {{
%t = gpu.thread_id x %c0 = arith.constant 0 : index {" ".join(loads)}
{body}
gpu.return }} }}"""


GLOBAL, SHARED = "memref<256xf32>", f"memref<256xf32, {WORKGROUP}>"
TILE = f"memref<64x64xf16, {WORKGROUP}>"
FAT = "memref<256xf32, #amdgpu.address_space<fat_raw_buffer>>"


def product(name, shape, a, c, *facts, after="", b=None):
    a, b, c = (f"vector<{kind}>" for kind in (a, b or a, c))
    text = f"%r = amdgpu.{name} {shape} <<{a}>> * <<{b}>> + <<{c}>> {after} : {a}, {b}, {c}"
    return Operation(text, c, *facts)


def mfma(*arguments):
    return product("mfma", *arguments, after="blgp = none")


def atomic(name, kind, *facts):
    text = f"amdgpu.raw_buffer_atomic_{name} <<{kind}>> -> %y[%i] : {kind} -> memref<8x{kind}>, i32"
    return Operation(text, "", *facts, parameters=f"%y: memref<8x{kind}>")


DMA = f"""%b = amdgpu.make_dma_base %x[%c0], %s[%c0] : {GLOBAL}, {SHARED} -> !amdgpu.tdm_base<f32> \
%d = amdgpu.make_dma_descriptor %b globalSize [16, 16] globalStride [16, 1] sharedSize [16, 16] : !amdgpu.tdm_base<f32> -> !amdgpu.tdm_descriptor """
AMDGPU = {
    "mfma": mfma("16x16x16", "4xf16", "4xf32", "gfx942", "v_mfma_f32_16x16x16_f16", "gfx1100"),
    "mfma bf16": mfma("16x16x16", "4xbf16", "4xf32", "gfx9-4-generic", "v_mfma_f32_16x16x16_bf16", "gfx908"),
    "mfma fnuz": mfma("16x16x32", "8xf8E4M3FNUZ", "4xf32", "gfx942", "v_mfma_f32_16x16x32_fp8_fp8", "gfx950"),
    "mfma fp8": mfma("16x16x32", "8xf8E5M2", "4xf32", "gfx950", "v_mfma_f32_16x16x32_bf8_bf8", "gfx942"),
    "sparse_mfma": product("sparse_mfma", "16x16x32", "4xf16", "4xf32", "gfx942", "v_smfmac_f32_16x16x32_f16", "gfx90a", b="8xf16", after="sparse(<<vector<4xi8>>> : vector<4xi8>)"),
    "scaled_mfma": Operation("%r = amdgpu.scaled_mfma 16x16x128 (<<f8E8M0FNU>>[0] * <<vector<32xf8E4M3FN>>>) * (<<f8E8M0FNU>>[0] * <<vector<32xf8E4M3FN>>>) + <<vector<4xf32>>> : f8E8M0FNU, vector<32xf8E4M3FN>, f8E8M0FNU, vector<32xf8E4M3FN>, vector<4xf32>", "vector<4xf32>", "gfx950", "v_mfma_scale_f32_16x16x128", "gfx942"),
    "wmma": product("wmma", "16x16x16", "16xf16", "8xf32", "gfx1100", "v_wmma_f32_16x16x16_f16", "gfx942"),
    "wmma gfx12": product("wmma", "16x16x16", "8xbf16", "8xf32", "gfx1201", "v_wmma_f32_16x16x16_bf16", "gfx1100"),
    "wmma of 64 lanes": product("wmma", "16x16x16", "16xf16", "4xf32", "", "", "gfx1100"),
    "scaled_wmma": Operation("%r = amdgpu.scaled_wmma 16x16x128 (<<vector<4xf8E8M0FNU>>> * <<vector<64xf8E4M3FN>>>) * (<<vector<4xf8E8M0FNU>>> * <<vector<64xf8E4M3FN>>>) + <<vector<8xf32>>> {a_first_scale_lane = 0 : i32, b_first_scale_lane = 0 : i32} : vector<4xf8E8M0FNU>, vector<64xf8E4M3FN>, vector<4xf8E8M0FNU>, vector<64xf8E4M3FN>, vector<8xf32>", "vector<8xf32>", "gfx1250", "v_wmma_scale_f32_16x16x128", "gfx1201"),
    "ext_packed_fp8": Operation("%r = amdgpu.ext_packed_fp8 <<vector<4xf8E4M3FNUZ>>>[1] : vector<4xf8E4M3FNUZ> to f32", "f32", "gfx942", "v_cvt_f32_fp8", "gfx950"),
    "packed_trunc_2xfp8": Operation("%r = amdgpu.packed_trunc_2xfp8 <<f32>>, <<f32>> into undef[word 0] : f32 to vector<4xf8E4M3FN>", "vector<4xf8E4M3FN>", "gfx1201", "v_cvt_pk_fp8_f32", "gfx942"),
    "packed_stoch_round_fp8": Operation("%r = amdgpu.packed_stoch_round_fp8 <<f32>> + %i into undef[0] : f32 to vector<4xf8E5M2FNUZ>", "vector<4xf8E5M2FNUZ>", "gfx942", "v_cvt_sr_bf8_f32", "gfx90a"),
    "scaled_ext_packed": Operation("%r = amdgpu.scaled_ext_packed <<vector<4xf8E4M3FN>>>[0], <<f32>> : vector<4xf8E4M3FN> to vector<2xf32>", "vector<2xf32>", "gfx950", "v_cvt_scalef32_pk_f32_fp8", "gfx942"),
    "packed_scaled_trunc": Operation("%r = amdgpu.packed_scaled_trunc <<vector<2xf32>>> into undef[0], <<f32>> : vector<2xf32> to vector<4xf8E4M3FN>", "vector<4xf8E4M3FN>", "gfx950", "v_cvt_scalef32_pk_fp8_f32", "gfx1201"),
    "raw_buffer_load": Operation(f"%r = amdgpu.raw_buffer_load %x[%i] : {GLOBAL}, i32 -> vector<4xf32>", "vector<4xf32>", "gfx1030", "buffer_load_dwordx4"),
    "raw_buffer_load of workgroup memory": Operation(f"%r = amdgpu.raw_buffer_load %s[%i] : {SHARED}, i32 -> f32", "f32", "", "", "gfx942"),
    "raw_buffer_load of 4 GiB": Operation("%r = amdgpu.raw_buffer_load %y[%i] : memref<1073741824xf32>, i32 -> f32", "f32", "", "", "gfx942", "%y: memref<1073741824xf32>"),
    "gather_to_lds of private memory": Operation(f"%y = memref.alloca() : {GLOBAL} amdgpu.gather_to_lds %y[%t], %s[%c0] : f32, {GLOBAL}, {SHARED}", "", "", "", "gfx942"),
    "raw_buffer_load of i4": Operation("%r = amdgpu.raw_buffer_load %y[%i] : memref<8xi4>, i32 -> vector<8xi4>", "vector<8xi4>", "", "", "gfx942", "%y: memref<8xi4>"),
    "transpose_load of indices": Operation(f"%y = memref.alloc() : memref<8xindex, {WORKGROUP}> %r = amdgpu.transpose_load %y[%t] : memref<8xindex, {WORKGROUP}> -> vector<4xindex>", "vector<4xindex>", "", "", "gfx950"),
    "raw_buffer_store": Operation("amdgpu.raw_buffer_store <<bf16>> -> %y[%i, %i] : bf16 -> memref<?x?xbf16>, i32, i32", "", "gfx942", "buffer_store_short", parameters="%y: memref<?x?xbf16>"),
    "raw_buffer_atomic_fadd": atomic("fadd", "f32", "gfx942", "buffer_atomic_add_f32"),
    "raw_buffer_atomic_fadd in a loop": atomic("fadd", "f32", "gfx1030", "buffer_atomic_cmpswap"),
    "raw_buffer_atomic_fmax": atomic("fmax", "f32", "gfx1100", "buffer_atomic_max_f32"),
    "raw_buffer_atomic_smax": atomic("smax", "i32", "gfx90a", "buffer_atomic_smax"),
    "raw_buffer_atomic_umin": atomic("umin", "i32", "gfx90a", "buffer_atomic_umin"),
    "raw_buffer_atomic_cmpswap": Operation(f"%r = amdgpu.raw_buffer_atomic_cmpswap <<f32>>, <<f32>> -> %x[%i] : f32 -> {GLOBAL}, i32", "f32", "gfx942", "buffer_atomic_cmpswap"),
    "fat_raw_buffer_cast": Operation(f"%f = amdgpu.fat_raw_buffer_cast %x : {GLOBAL} to {FAT}\n%r = vector.load %f[%t] : {FAT}, vector<2xf32>", "vector<2xf32>", "gfx942", "buffer_load_dword"),
    "dpp": Operation("%r = amdgpu.dpp <<f32>> <<f32>> row_shl(1 : i32) : f32", "f32", "gfx1100", "row_shl:1"),
    "dpp across rows": Operation("%r = amdgpu.dpp <<f64>> <<f64>> row_bcast_15 : f64", "f64", "gfx942", "row_bcast:15", "gfx1100"),
    "dpp of a vector": Operation("%r = amdgpu.dpp <<vector<2xf16>>> <<vector<2xf16>>> row_mirror : vector<2xf16>", "vector<2xf16>", "", "", "gfx942"),
    "swizzle_bitmode": Operation("%r = amdgpu.swizzle_bitmode <<f16>> 31 0 1 : f16", "f16", "gfx942", "ds_swizzle_b32"),
    "permlane_swap": Operation("%r = amdgpu.permlane_swap <<f32>> 16 : f32", "f32", "gfx950", "v_permlane16_swap", "gfx1100"),
    "lds_barrier": Operation("amdgpu.lds_barrier", "", "gfx1201", "s_barrier_wait"),
    "sched_barrier": Operation("amdgpu.sched_barrier allow = <valu>", "", "gfx942", "s_endpgm"),
    "memory_counter_wait": Operation("amdgpu.memory_counter_wait load(3)", "", "gfx942", "s_endpgm"),
    "gather_to_lds": Operation(f"amdgpu.gather_to_lds %x[%t], %s[%c0] : f32, {GLOBAL}, {SHARED}\n%r = memref.load %s[%t] : {SHARED}", "f32", "gfx942", "global_load_lds_dword", "gfx1100"),
    "transpose_load": Operation(f"%r = amdgpu.transpose_load %tile[%t, %c0] : {TILE} -> vector<4xf16>", "vector<4xf16>", "gfx950", "ds_read_b64_tr_b16", "gfx942"),
    "tensor_load_to_lds": Operation(DMA + "amdgpu.tensor_load_to_lds %d : !amdgpu.tdm_descriptor", "", "gfx1250", "tensor_load_to_lds", "gfx1201"),
}  # fmt: skip


def mma(shape, a, b, c, *facts, flags=""):
    a, b, c = (f"vector<{kind}>" for kind in (a, b, c))
    text = f"%r = nvgpu.mma.sync(<<{a}>>, <<{b}>>, <<{c}>>) {{mmaShape = {shape}{flags}}} : ({a}, {b}, {c}) -> {c}"
    return Operation(text, c, *facts)


GROUP, TOKEN = f"!nvgpu.mbarrier.group<memorySpace = {WORKGROUP}>", "!nvgpu.mbarrier.token"
BARRIER = f"%b = nvgpu.mbarrier.create -> {GROUP} "
MAP = f"!nvgpu.tensormap.descriptor<tensor = {TILE}, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>"
MATRIX = f"!nvgpu.warpgroup.descriptor<tensor = {TILE}>"
SUMS = "!nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>"
RESULTS = f"memref<64x64xf32, {WORKGROUP}>"
COPY = f"nvgpu.device_async_copy %x[%t], %s[%t], 1 : {GLOBAL} to {SHARED}"
NVGPU = {
    "mma.sync": mma([16, 8, 16], "4x2xf16", "2x2xf16", "2x2xf32", "sm_80", "m16n8k16.row.col.f32.f16.f16.f32", "sm_75"),
    "mma.sync bf16": mma([16, 8, 16], "4x2xbf16", "2x2xbf16", "2x2xf32", "sm_80", "f32.bf16.bf16.f32", "sm_75"),
    "mma.sync tf32": mma([16, 8, 8], "4x1xf32", "2x1xf32", "2x2xf32", "sm_80", "f32.tf32.tf32.f32", "sm_70", flags=", tf32Enabled"),
    "mma.sync f32": mma([16, 8, 8], "4x1xf32", "2x1xf32", "2x2xf32", "", "", "sm_90"),
    "mma.sync i8": mma([16, 8, 32], "4x4xi8", "2x4xi8", "2x2xi32", "sm_80", "s32.s8.s8.s32", "sm_75"),
    "mma.sync f64": mma([8, 8, 4], "1x1xf64", "1x1xf64", "1x2xf64", "sm_80", "f64.f64.f64.f64", "sm_75"),
    "mma.sp.sync": Operation("%r = nvgpu.mma.sp.sync(<<vector<4x2xf16>>>, <<vector<4x2xf16>>>, <<vector<2x2xf16>>>) metadata(<<vector<2xi16>>>) {mmaShape = [16, 8, 32]} : (vector<4x2xf16>, vector<4x2xf16>, vector<2x2xf16>) -> vector<2x2xf16>", "vector<2x2xf16>", "sm_80", "mma.sp.sync", "sm_75"),
    "ldmatrix": Operation(f"%r = nvgpu.ldmatrix %tile[%t, %c0] {{transpose = true, numTiles = 4 : i32}} : {TILE} -> vector<4x2xf16>", "vector<4x2xf16>", "sm_75", "ldmatrix.sync.aligned.m8n8.x4.trans", "sm_70"),
    "device_async_copy": Operation(f"%a = {COPY}\n%g = nvgpu.device_async_create_group %a\nnvgpu.device_async_wait %g\n%r = memref.load %s[%t] : {SHARED}", "f32", "sm_80", "cp.async.ca.shared.global", "sm_75"),
    "device_async_copy of private memory": Operation(f"%y = memref.alloca() : {GLOBAL} %a = {COPY.replace('%x', '%y')}", "", "", "", "sm_80"),
    "device_async_copy in a loop": Operation(f"%a = {COPY} %c1 = arith.constant 1 : index %g, %r = scf.for %n = %c0 to %t step %c1 iter_args(%before = %a, %sum = <<f32>>) -> (!nvgpu.device.async.token, f32) {{\nnvgpu.device_async_wait %before\n%e = memref.load %s[%n] : {SHARED} %more = arith.addf %sum, %e : f32 %next = {COPY} scf.yield %next, %more : !nvgpu.device.async.token, f32 }}", "f32", "sm_80", "cp.async.wait_group"),
    "mbarrier.arrive": Operation(f"{BARRIER} nvgpu.mbarrier.init %b[%c0], %t : {GROUP}\n%k = nvgpu.mbarrier.arrive %b[%c0] : {GROUP} -> {TOKEN}\n%r = nvgpu.mbarrier.test.wait %b[%c0], %k : {GROUP}, {TOKEN}", "i1", "sm_80", "mbarrier.test_wait"),
    "mbarrier.init": Operation(f"{BARRIER} nvgpu.mbarrier.init %b[%c0], %t : {GROUP}", "", "sm_80", "mbarrier.init", "sm_75"),
    "mbarrier.arrive.expect_tx": Operation(f"{BARRIER} nvgpu.mbarrier.arrive.expect_tx %b[%c0], %t : {GROUP}", "", "sm_90", "mbarrier.arrive.expect_tx", "sm_80"),
    "mbarrier.try_wait.parity": Operation(f"{BARRIER} nvgpu.mbarrier.try_wait.parity %b[%c0], <<i1>>, %t : {GROUP}", "", "sm_90", "mbarrier.try_wait.parity", "sm_80"),
    "tma.async.load": Operation(f"{BARRIER} nvgpu.tma.async.load %map[%c0, %t], %b[%c0] to %tile : {MAP}, {GROUP} -> {TILE}", "", "sm_90", "cp.async.bulk.tensor.2d", "sm_80", f"%map: {MAP}"),
    "tma.async.store": Operation(f"nvgpu.tma.async.store %tile to %map[%c0, %t] : {TILE} -> {MAP}", "", "sm_90", "cp.async.bulk.tensor.2d.global", "sm_80", f"%map: {MAP}"),
    "tma.prefetch.descriptor": Operation(f"nvgpu.tma.prefetch.descriptor %map : {MAP}", "", "sm_90", "prefetch.tensormap", "sm_80", f"%map: {MAP}"),
    "tma.fence.descriptor": Operation(f"nvgpu.tma.fence.descriptor %map : {MAP}", "", "sm_90", "fence.proxy.tensormap", "sm_80", f"%map: {MAP}"),
    "tma.create.descriptor": Operation(f"%u = memref.cast %x : {GLOBAL} to memref<*xf32> %map = nvgpu.tma.create.descriptor %u box[%t, %t] : memref<*xf32> -> {MAP}", "", "", "", "sm_90"),
    "warpgroup.mma": Operation(f"%d = nvgpu.warpgroup.generate.descriptor %tile, %map : {TILE}, {MAP} -> {MATRIX} %z = nvgpu.warpgroup.mma.init.accumulator -> {SUMS} %p = nvgpu.warpgroup.mma %d, %d, %z {{transposeB}} : {MATRIX}, {MATRIX}, {SUMS} -> {SUMS}\n%all = memref.alloc() : {RESULTS} nvgpu.warpgroup.mma.store %p, %all : {SUMS} to {RESULTS} %r = memref.load %all[%t, %t] : {RESULTS}", "f32", "sm_90a", "wgmma.mma_async", "sm_90", f"%map: {MAP}"),
    "rcp": Operation("%r = nvgpu.rcp <<vector<2x2xf32>>> {rounding = approx, ftz} : vector<2x2xf32>", "vector<2x2xf32>", "sm_75", "rcp.approx.ftz.f32"),
}  # fmt: skip
