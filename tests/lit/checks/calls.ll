; A call that disagrees with its callee is undefined behaviour, which the optimizer would delete.
; RUN: split-file %s %t
; RUN: not passmill-worker %t/convention.ll -t gfx942 2>&1 | FileCheck %s --check-prefix=CONVENTION
; RUN: not passmill-worker %t/signature.ll -t gfx942 2>&1 | FileCheck %s --check-prefix=SIGNATURE
; RUN: passmill-worker %t/pointer-as-integer.ll -t gfx942 2>&1 | FileCheck %s --check-prefix=OK

; CONVENTION: error: function 'k' calls 'helper' with the calling convention 'ccc', but it has 'fastcc'
; SIGNATURE: error: function 'k' calls 'helper' with the signature 'void (float)', but it has 'void (i32)'
; OK: gfx942: ok

;--- convention.ll
define fastcc void @helper() {
  ret void
}
define amdgpu_kernel void @k() {
  call void @helper()
  ret void
}

;--- signature.ll
define void @helper(i32 %x) {
  ret void
}
define amdgpu_kernel void @k() {
  call void @helper(float 1.0)
  ret void
}

;--- pointer-as-integer.ll
define void @helper(ptr %p) {
  store i32 1, ptr %p
  ret void
}
define amdgpu_kernel void @k(i64 %address) {
  call void @helper(i64 %address)
  ret void
}
