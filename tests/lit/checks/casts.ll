; A cast between two address spaces that share no pointers.
; RUN: split-file %s %t
; RUN: not passmill-worker %t/direct.ll -t gfx942,sm_90,opencl --options 'emit: EMIT_LLVM' 2>&1 | FileCheck %s
; RUN: passmill-worker %t/generic.ll -t gfx942,sm_90 --options 'emit: EMIT_LLVM'

; CHECK-COUNT-3: error: illegal address space cast from 3 to 1 in 'f'

;--- direct.ll
define ptr addrspace(1) @f(ptr addrspace(3) %p) {
  %q = addrspacecast ptr addrspace(3) %p to ptr addrspace(1)
  ret ptr addrspace(1) %q
}

;--- generic.ll
define ptr @f(ptr addrspace(3) %p) {
  %q = addrspacecast ptr addrspace(3) %p to ptr
  ret ptr %q
}
