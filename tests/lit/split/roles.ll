; Who goes with whom. EMIT_KERNELS splits a module whether that pays or not.
; RUN: passmill-worker %s -t gfx942 --options 'emit: EMIT_KERNELS' --print-parts > %t
; RUN: grep -E '^(; part|define|@)' %t | FileCheck %s --implicit-check-not=define --implicit-check-not='; part'

; A helper that is only called is copied into each part that reaches it.
; CHECK: ; part calls_a
; CHECK-DAG: define {{.*}}amdgpu_kernel void @calls_a(
; CHECK-DAG: define internal i32 @
; CHECK: ; part calls_b
; CHECK-DAG: define {{.*}}amdgpu_kernel void @calls_b(
; CHECK-DAG: define internal i32 @

; Kernels that share a variable stay together.
; CHECK: ; part reads
; CHECK: global i32 0
; CHECK-DAG: define {{.*}}amdgpu_kernel void @reads(
; CHECK-DAG: define {{.*}}amdgpu_kernel void @writes(

; Workgroup memory exists once for each block, so sharing its declaration binds nothing.
; CHECK: ; part tile_a
; CHECK: addrspace(3) global [64 x i32]
; CHECK: define {{.*}}amdgpu_kernel void @tile_a(
; CHECK: ; part tile_b
; CHECK: addrspace(3) global [64 x i32]
; CHECK: define {{.*}}amdgpu_kernel void @tile_b(

; A kernel's registers must cover whatever it may call indirectly.
; CHECK: ; part calls_pointer
; CHECK-DAG: define {{.*}}amdgpu_kernel void @calls_pointer(
; CHECK-DAG: define {{.*}}amdgpu_kernel void @stores_pointer(
; CHECK-DAG: define internal void @

@counter = internal addrspace(1) global i32 0
@tile = internal addrspace(3) global [64 x i32] poison

define internal i32 @twice(i32 %x) {
  %y = shl i32 %x, 1
  ret i32 %y
}
define amdgpu_kernel void @calls_a(ptr %out) {
  %y = call i32 @twice(i32 1)
  store i32 %y, ptr %out
  ret void
}
define amdgpu_kernel void @calls_b(ptr %out) {
  %y = call i32 @twice(i32 2)
  store i32 %y, ptr %out
  ret void
}

define amdgpu_kernel void @reads(ptr %out) {
  %x = load i32, ptr addrspace(1) @counter
  store i32 %x, ptr %out
  ret void
}
define amdgpu_kernel void @writes(i32 %x) {
  store i32 %x, ptr addrspace(1) @counter
  ret void
}

define amdgpu_kernel void @tile_a(i32 %x) {
  store volatile i32 %x, ptr addrspace(3) @tile
  ret void
}
define amdgpu_kernel void @tile_b(i32 %x) {
  store volatile i32 %x, ptr addrspace(3) @tile
  ret void
}

define internal void @callee() {
  ret void
}
define amdgpu_kernel void @stores_pointer(ptr %slot) {
  store ptr @callee, ptr %slot
  ret void
}
define amdgpu_kernel void @calls_pointer(ptr %function) {
  call void %function()
  ret void
}
