; A module that was made for another machine than the target.
; RUN: split-file %s %t
; RUN: not passmill-worker %t/triple.ll -t gfx942 2>&1 | FileCheck %s --check-prefix=TRIPLE
; RUN: not passmill-worker %t/layout.ll -t gfx942 2>&1 | FileCheck %s --check-prefix=LAYOUT
; RUN: not passmill-worker %t/convention.ll -t gfx942 2>&1 | FileCheck %s --check-prefix=CONVENTION
; RUN: not passmill-worker %t/intrinsic.ll -t gfx942 2>&1 | FileCheck %s --check-prefix=INTRINSIC
; RUN: not passmill-worker %t/chip.ll -t gfx942 2>&1 | FileCheck %s --check-prefix=CHIP
; RUN: not passmill-worker %t/wave.ll -t gfx90a 2>&1 | FileCheck %s --check-prefix=WAVE
; RUN: not passmill-worker %t/xnack.ll -t gfx90a:xnack- 2>&1 | FileCheck %s --check-prefix=XNACK
; RUN: not passmill-worker %t/newer.ll -t sm_80 --options 'emit: EMIT_ASM' 2>&1 | FileCheck %s --check-prefix=NEWER

; Each is right for some target.
; RUN: passmill-worker %t/chip.ll -t gfx90a
; RUN: passmill-worker %t/wave.ll -t gfx1100
; RUN: passmill-worker %t/xnack.ll -t gfx90a:xnack+
; RUN: passmill-worker %t/newer.ll -t sm_100 --options 'emit: EMIT_ASM'

; TRIPLE: error: the module's triple is 'x86_64-unknown-linux-gnu', and gfx942 needs 'amdgcn-amd-amdhsa'
; LAYOUT: error: the module's data layout conflicts with the target's: 'ptr' in 'k' has size 4
; CONVENTION: error: function 'k' has the calling convention ptx_kernel, which is not that of a kernel for gfx942
; INTRINSIC: error: function 'k' calls 'llvm.nvvm.read.ptx.sreg.tid.x', an intrinsic that gfx942 does not have
; CHIP: error: function 'k' was built for gfx90a (its "target-cpu"), not for gfx942
; WAVE: error: function 'k' asks for a wave size of 32, which gfx90a does not have
; XNACK: error: function 'k' was built with +xnack, which conflicts with gfx90a:xnack-
; NEWER: error: function 'k' was built for sm_90 (its "target-cpu"), and sm_80 cannot run that

;--- triple.ll
target triple = "x86_64-unknown-linux-gnu"
define void @k() {
  ret void
}

;--- layout.ll
target datalayout = "e-p:32:32"
define amdgpu_kernel void @k(ptr %p) {
  store ptr %p, ptr %p
  ret void
}

;--- convention.ll
define ptx_kernel void @k() {
  ret void
}

;--- intrinsic.ll
define amdgpu_kernel void @k(ptr %p) {
  %id = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  store i32 %id, ptr %p
  ret void
}

;--- chip.ll
define amdgpu_kernel void @k() "target-cpu"="gfx90a" {
  ret void
}

;--- wave.ll
define amdgpu_kernel void @k() "target-features"="+wavefrontsize32" {
  ret void
}

;--- xnack.ll
define amdgpu_kernel void @k() "target-features"="+xnack" {
  ret void
}

;--- newer.ll
define ptx_kernel void @k() "target-cpu"="sm_90" {
  ret void
}
