// RUN: passmill-opt --shrink-gpu-buffers --split-input-file %s | FileCheck %s

!tiles = memref<8x32xf32, #gpu.address_space<workgroup>>

// CHECK-LABEL: func @a_workgroup_buffer_loses_the_block_index
//  CHECK-NEXT:   scf.forall (%{{.*}}) in (8)
//  CHECK-NEXT:     %[[TILE:.*]] = memref.alloc() : memref<32xf32, #gpu.address_space<workgroup>>
//  CHECK-NEXT:     scf.forall (%[[T:.*]]) in (32)
//       CHECK:       memref.store %arg0, %[[TILE]][%[[T]]]
//   CHECK-NOT:   memref.dealloc
func.func @a_workgroup_buffer_loses_the_block_index(%x: f32) {
  %tiles = memref.alloc() : !tiles
  scf.forall (%b) in (8) {
    scf.forall (%t) in (32) {
      memref.store %x, %tiles[%b, %t] : !tiles
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  memref.dealloc %tiles : !tiles
  return
}

// Each block would have a buffer of its own, and the second loop would not find the values.
// CHECK-LABEL: func @a_buffer_that_two_block_loops_use_stays
//  CHECK-NEXT:   memref.alloc() : memref<8xf32,
func.func @a_buffer_that_two_block_loops_use_stays(%x: f32) {
  %cells = memref.alloc() : memref<8xf32, #gpu.address_space<workgroup>>
  scf.forall (%b) in (8) {
    memref.store %x, %cells[%b] : memref<8xf32, #gpu.address_space<workgroup>>
  } {mapping = [#gpu.block<x>]}
  scf.forall (%b) in (8) {
    %y = memref.load %cells[%b] : memref<8xf32, #gpu.address_space<workgroup>>
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @an_index_that_one_access_does_not_share_stays
//  CHECK-NEXT:   memref.alloc() : memref<8x32xf32,
func.func @an_index_that_one_access_does_not_share_stays(%x: f32, %other: index) {
  %tiles = memref.alloc() : !tiles
  scf.forall (%b) in (8) {
    scf.forall (%t) in (32) {
      memref.store %x, %tiles[%b, %t] : !tiles
      %y = memref.load %tiles[%other, %t] : !tiles
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

func.func private @use(!tiles)

// CHECK-LABEL: func @a_buffer_that_escapes_stays
//  CHECK-NEXT:   memref.alloc() : memref<8x32xf32,
func.func @a_buffer_that_escapes_stays(%x: f32) {
  %tiles = memref.alloc() : !tiles
  scf.forall (%b) in (8) {
    scf.forall (%t) in (32) {
      memref.store %x, %tiles[%b, %t] : !tiles
      func.call @use(%tiles) : (!tiles) -> ()
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// CHECK-LABEL: func @a_buffer_in_global_memory_stays
//  CHECK-NEXT:   memref.alloc() : memref<8x32xf32>
func.func @a_buffer_in_global_memory_stays(%x: f32) {
  %tiles = memref.alloc() : memref<8x32xf32>
  scf.forall (%b) in (8) {
    scf.forall (%t) in (32) {
      memref.store %x, %tiles[%b, %t] : memref<8x32xf32>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

!cells = memref<8x32x4xf32, #gpu.address_space<private>>

// CHECK-LABEL: func @a_private_buffer_loses_the_thread_index_too
//       CHECK:   scf.forall (%{{.*}}) in (32)
//  CHECK-NEXT:     %[[OWN:.*]] = memref.alloca() : memref<4xf32, #gpu.address_space<private>>
//  CHECK-NEXT:     scf.forall (%[[I:.*]]) in (4)
//       CHECK:       memref.store %arg0, %[[OWN]][%[[I]]]
func.func @a_private_buffer_loses_the_thread_index_too(%x: f32) {
  %cells = memref.alloca() : !cells
  scf.forall (%b) in (8) {
    scf.forall (%t) in (32) {
      scf.forall (%i) in (4) {
        memref.store %x, %cells[%b, %t, %i] : !cells
      }
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

!flat = memref<256xf32, #gpu.address_space<workgroup>>
#place = affine_map<(b, t) -> (b * 32 + t)>

gpu.module @kernels {
  // CHECK-LABEL: gpu.func @a_dimension_shrinks_to_the_range_of_the_rest
  //  CHECK-SAME:   workgroup(%[[TILE:.*]] : memref<32xf32,
  //       CHECK:   affine.apply
  //       CHECK:   %[[T:.*]] = gpu.thread_id x
  //       CHECK:   memref.store %arg0, %[[TILE]][%[[T]]]
  gpu.func @a_dimension_shrinks_to_the_range_of_the_rest(%x: f32) workgroup(%tile: !flat) kernel
      attributes {known_block_size = array<i32: 32, 1, 1>} {
    %b = gpu.block_id x
    %t = gpu.thread_id x
    %i = affine.apply #place(%b, %t)
    memref.store %x, %tile[%i] : !flat
    gpu.return
  }

  // CHECK-LABEL: gpu.func @a_rest_without_a_bound_stays
  //  CHECK-SAME:   memref<256xf32,
  gpu.func @a_rest_without_a_bound_stays(%x: f32) workgroup(%tile: !flat) kernel {
    %b = gpu.block_id x
    %t = gpu.thread_id x
    %i = affine.apply #place(%b, %t)
    memref.store %x, %tile[%i] : !flat
    gpu.return
  }

  // CHECK-LABEL: gpu.func @a_kernels_argument_is_the_same_for_all_threads
  //  CHECK-SAME:   workgroup(%{{.*}} : memref<f32,
  gpu.func @a_kernels_argument_is_the_same_for_all_threads(%x: f32, %i: index) workgroup(%tile: !flat) kernel {
    memref.store %x, %tile[%i] : !flat
    gpu.return
  }

  // CHECK-LABEL: gpu.func @a_helpers_argument_is_not
  //  CHECK-SAME:   memref<256xf32,
  gpu.func @a_helpers_argument_is_not(%x: f32, %i: index) workgroup(%tile: !flat) {
    memref.store %x, %tile[%i] : !flat
    gpu.return
  }
}
