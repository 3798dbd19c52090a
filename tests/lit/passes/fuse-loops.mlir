// RUN: passmill-opt --fuse-loops='vendor=nvidia subgroup-size=32' --split-input-file --verify-diagnostics %s \
// RUN:   | FileCheck %s

// CHECK-LABEL: func.func @a_temporary_is_fused_away
//   CHECK-NOT:   memref.alloc
//       CHECK:   gpu.launch_func
//   CHECK-NOT:   gpu.launch_func
//       CHECK:   return
func.func @a_temporary_is_fused_away(%x: memref<4096xf32>, %out: memref<4096xf32>) {
  %t = memref.alloc() : memref<4096xf32>
  linalg.exp ins(%x : memref<4096xf32>) outs(%t : memref<4096xf32>)
  linalg.negf ins(%t : memref<4096xf32>) outs(%out : memref<4096xf32>)
  return
}

// -----

// One kernel would store elements that other threads have yet to load.
// CHECK-LABEL: func.func @a_transpose_in_place_keeps_its_temporary
//       CHECK:   memref.alloc
// CHECK-COUNT-2: gpu.launch_func
func.func @a_transpose_in_place_keeps_its_temporary(%x: memref<64x64xf32>) {
  %t = memref.alloc() : memref<64x64xf32>
  linalg.transpose ins(%x : memref<64x64xf32>) outs(%t : memref<64x64xf32>) permutation = [1, 0]
  memref.copy %t, %x : memref<64x64xf32> to memref<64x64xf32>
  return
}

// -----

// CHECK-LABEL: func.func @dynamic_sizes_are_checked_on_the_host
//       CHECK:   cf.assert
//       CHECK:   gpu.launch_func
//       CHECK: gpu.func
//   CHECK-NOT:   cf.assert
func.func @dynamic_sizes_are_checked_on_the_host(%x: memref<?xf32>, %out: memref<?xf32>) {
  linalg.exp ins(%x : memref<?xf32>) outs(%out : memref<?xf32>)
  return
}

// -----

// CHECK-LABEL: func.func @mapped_loops_are_left_alone
//  CHECK-NEXT:   scf.forall
//   CHECK-NOT: gpu.func
func.func @mapped_loops_are_left_alone(%x: memref<64xf32>, %v: f32) {
  scf.forall (%i) in (64) {
    memref.store %v, %x[%i] : memref<64xf32>
  } {mapping = [#gpu.thread<x>]}
  return
}

// -----

// expected-error @+1 {{becomes kernels, so it must store its results, and return nothing}}
func.func @returns_a_buffer(%v: f32) -> memref<64xf32> {
  %x = memref.alloc() : memref<64xf32>
  linalg.fill ins(%v : f32) outs(%x : memref<64xf32>)
  return %x : memref<64xf32>
}
