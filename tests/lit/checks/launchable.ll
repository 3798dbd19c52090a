; A binary that no device could launch.
; RUN: split-file %s %t
; RUN: not passmill-worker %t/threads.ll -t gfx942 2>&1 | FileCheck %s --check-prefix=THREADS
; RUN: not passmill-worker %t/depth.ll -t sm_90 --options 'emit: EMIT_ASM' 2>&1 | FileCheck %s --check-prefix=DEPTH
; RUN: not passmill-worker %t/library.ll -t gfx942 2>&1 | FileCheck %s --check-prefix=NO-KERNEL
; RUN: passmill-worker %t/library.ll -t gfx942 --options 'allow_no_kernels: true'

; THREADS: error: function 'k' asks for workgroups of 2048 threads; the limit of gfx942 is 1024
; DEPTH: error: kernel 'k' cannot be launched: it needs 128 threads along a block's z, and the limit of sm_90 is 64
; NO-KERNEL: error: the module has no kernel for gfx942

;--- threads.ll
define amdgpu_kernel void @k() "amdgpu-flat-work-group-size"="1,2048" {
  ret void
}

;--- depth.ll
define ptx_kernel void @k() "nvvm.reqntid"="1,1,128" {
  ret void
}

;--- library.ll
define void @f() {
  ret void
}
