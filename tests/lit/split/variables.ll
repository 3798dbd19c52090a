; A variable that the host can look up is defined by one part, and imported by the others.
; DEFINE: %{parts} = passmill-worker -t sm_90 --options 'backend_options: "split-every-kernel"' --print-parts
; RUN: %{parts} %s > %t.parts
; RUN: FileCheck %s < %t.parts

; CHECK: ; part variables
; CHECK: @scale = {{.*}}global float 2.0
; CHECK-NOT: define
; CHECK: ; part k0
; CHECK: @scale = external {{.*}}global float
; CHECK-COUNT-7: ; part k
; CHECK-NOT: ; part

; A part depends on its own content alone, so an edit of one kernel changes one part.
; RUN: sed 's/float 3.0/float 30.0/' %s > %t.edited.ll
; RUN: %{parts} %t.edited.ll > %t.edited.parts
; RUN: not diff -u %t.parts %t.edited.parts | FileCheck %s --check-prefix=EDIT --implicit-check-not='{{^[-+] }}'

; EDIT: {{^-}} {{.*}}(float 3.000000e+00)
; EDIT: {{^\+}} {{.*}}(float 3.000000e+01)

@scale = addrspace(1) externally_initialized global float 2.0

declare float @__nv_sinf(float)

define internal float @work(float %x) {
  %scale = load float, ptr addrspace(1) @scale
  %scaled = fmul float %x, %scale
  %sine = call float @__nv_sinf(float %scaled)
  ret float %sine
}

define ptx_kernel void @k0(ptr %out) {
  %x = call float @work(float 0.0)
  store float %x, ptr %out
  ret void
}
define ptx_kernel void @k1(ptr %out) {
  %x = call float @work(float 1.0)
  store float %x, ptr %out
  ret void
}
define ptx_kernel void @k2(ptr %out) {
  %x = call float @work(float 2.0)
  store float %x, ptr %out
  ret void
}
define ptx_kernel void @k3(ptr %out) {
  %x = call float @work(float 3.0)
  store float %x, ptr %out
  ret void
}
define ptx_kernel void @k4(ptr %out) {
  %x = call float @work(float 4.0)
  store float %x, ptr %out
  ret void
}
define ptx_kernel void @k5(ptr %out) {
  %x = call float @work(float 5.0)
  store float %x, ptr %out
  ret void
}
define ptx_kernel void @k6(ptr %out) {
  %x = call float @work(float 6.0)
  store float %x, ptr %out
  ret void
}
define ptx_kernel void @k7(ptr %out) {
  %x = call float @work(float 7.0)
  store float %x, ptr %out
  ret void
}
