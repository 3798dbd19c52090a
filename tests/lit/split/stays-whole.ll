; What keeps a module in one piece. Each case is kernels.ll with one more thing in it.
; RUN: split-file %s %t
; DEFINE: %{parts} = passmill-worker -t gfx942 --print-parts
; DEFINE: %{kernels} = %{parts} --options 'emit: EMIT_KERNELS'
; RUN: %{kernels} %t/kernels.ll | FileCheck %s --check-prefix=SPLIT

; Two tiny kernels do not pay for two jobs.
; RUN: %{parts} %t/kernels.ll | FileCheck %s
; RUN: %{parts} --options 'backend_options: "split-every-kernel"' %t/kernels.ll | FileCheck %s --check-prefix=SPLIT

; The request asks about the module as a whole.
; RUN: %{parts} --options 'emit: EMIT_KERNELS passes: "sroa"' %t/kernels.ll | FileCheck %s

; The module has something that the IR does not show all uses of.
; RUN: cat %t/kernels.ll %t/module-asm.ll > %t/1.ll && %{kernels} %t/1.ll | FileCheck %s
; RUN: cat %t/kernels.ll %t/symbol-in-asm.ll > %t/2.ll && %{kernels} %t/2.ll | FileCheck %s
; RUN: cat %t/kernels.ll %t/constructors.ll > %t/3.ll && %{kernels} %t/3.ll | FileCheck %s

; AMD's buffered printf numbers its formats across the module.
; RUN: cat %t/kernels.ll %t/printf.ll > %t/4.ll && %{kernels} %t/4.ll | FileCheck %s

; Assembly that names no symbol changes nothing.
; RUN: cat %t/kernels.ll %t/plain-asm.ll > %t/5.ll && %{kernels} %t/5.ll | FileCheck %s --check-prefix=SPLIT

; CHECK: ; the module stays whole
; SPLIT: ; part first
; SPLIT: ; part second

;--- kernels.ll
define amdgpu_kernel void @first(ptr %out) {
  store i32 1, ptr %out
  ret void
}
define amdgpu_kernel void @second(ptr %out) {
  store i32 2, ptr %out
  ret void
}

;--- module-asm.ll
module asm ".set answer, 42"

;--- symbol-in-asm.ll
define amdgpu_kernel void @third() {
  call void asm sideeffect "; see first", ""()
  ret void
}

;--- constructors.ll
@llvm.global_ctors = appending addrspace(1) global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 1, ptr @start, ptr null }]
define internal void @start() {
  ret void
}

;--- printf.ll
!llvm.printf.fmts = !{!0}
!0 = !{!"1:0:hello"}

;--- plain-asm.ll
define amdgpu_kernel void @third() {
  call void asm sideeffect "s_nop 0", ""()
  ret void
}
