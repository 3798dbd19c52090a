; What nothing defines, and kernels of which the optimizer leaves nothing.
; RUN: split-file %s %t
; RUN: not passmill-worker %t/function.ll -t gfx942 2>&1 | FileCheck %s --check-prefix=FUNCTION
; RUN: not passmill-worker %t/misspelt.ll -t gfx942 2>&1 | FileCheck %s --check-prefix=MISSPELT
; RUN: not passmill-worker %t/vanishes.ll -t gfx942 2>&1 | FileCheck %s --check-prefix=VANISHES
; RUN: passmill-worker %t/dead.ll -t gfx942
; RUN: passmill-worker %t/driver.ll -t sm_90 --options 'emit: EMIT_ASM' -o - | FileCheck %s --check-prefix=DRIVER

; FUNCTION: error: undefined symbol 'missing', used by function 'k': {{.*}} --link adds a library
; MISSPELT: error: function 'k' calls 'llvm.amdgcn.workitem.id.q', which is not an intrinsic that LLVM knows
; VANISHES: error: kernel 'k' has undefined behaviour on every path
; DRIVER: .extern .func {{.*}} malloc

;--- function.ll
declare void @missing()
define amdgpu_kernel void @k() {
  call void @missing()
  ret void
}

;--- misspelt.ll
declare i32 @llvm.amdgcn.workitem.id.q()
define amdgpu_kernel void @k(ptr %p) {
  %id = call i32 @llvm.amdgcn.workitem.id.q()
  store i32 %id, ptr %p
  ret void
}

;--- vanishes.ll
define amdgpu_kernel void @k() {
  store i32 1, ptr poison
  ret void
}

;--- dead.ll
declare void @missing()
define amdgpu_kernel void @k() {
  br i1 false, label %never, label %done
never:
  call void @missing()
  br label %done
done:
  ret void
}

;--- driver.ll
declare ptr @malloc(i64)
define ptx_kernel void @k(ptr %out) {
  %p = call ptr @malloc(i64 16)
  store ptr %p, ptr %out
  ret void
}
