// RUN: passmill-opt --bind-gpu-loops --canonicalize --split-input-file %s | FileCheck %s

// CHECK-LABEL: func @loops_become_ids
//   CHECK-DAG:   %[[C1:.*]] = arith.constant 1 :
//   CHECK-DAG:   %[[C8:.*]] = arith.constant 8 :
//   CHECK-DAG:   %[[C32:.*]] = arith.constant 32 :
//       CHECK:   gpu.launch_func @{{.*}}::@loops_become_ids
//  CHECK-SAME:     blocks in (%[[C8]], %[[C1]], %[[C1]]) threads in (%[[C32]], %[[C1]], %[[C1]])
//  CHECK-SAME:     args(%arg0 : f32, %arg1 : memref<8x32xf32>)
//       CHECK: gpu.func @loops_become_ids{{.*}}known_block_size = array<i32: 32, 1, 1>
//  CHECK-NEXT:   %[[B:.*]] = gpu.block_id x
//  CHECK-NEXT:   %[[T:.*]] = gpu.thread_id x
//  CHECK-NEXT:   memref.store %arg0, %arg1[%[[B]], %[[T]]]
//  CHECK-NEXT:   gpu.return
func.func @loops_become_ids(%x: f32, %out: memref<8x32xf32>) {
  scf.forall (%b) in (8) {
    scf.forall (%t) in (32) {
      memref.store %x, %out[%b, %t] : memref<8x32xf32>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

// CHECK-LABEL: func @scf_for_and_scf_parallel_are_mapped_by_an_attribute
//       CHECK: gpu.func {{.*}}known_block_size = array<i32: 16, 4, 1>
//  CHECK-NEXT:   %[[B:.*]] = gpu.block_id z
//  CHECK-NEXT:   %[[ROW:.*]] = gpu.thread_id y
//  CHECK-NEXT:   %[[COLUMN:.*]] = gpu.thread_id x
//  CHECK-NEXT:   memref.store %arg0, %arg1[%[[B]], %[[ROW]], %[[COLUMN]]]
func.func @scf_for_and_scf_parallel_are_mapped_by_an_attribute(%x: f32, %out: memref<4x4x16xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c16 = arith.constant 16 : index
  scf.for %b = %c0 to %c4 step %c1 {
    scf.parallel (%row, %column) = (%c0, %c0) to (%c4, %c16) step (%c1, %c1) {
      memref.store %x, %out[%b, %row, %column] : memref<4x4x16xf32>
    } {passmill.mapping = [#gpu.thread<y>, #gpu.thread<x>]}
  } {passmill.mapping = #gpu.block<z>}
  return
}

// -----

// CHECK-LABEL: func @a_shorter_loop_is_guarded_and_waits_for_other_threads
//       CHECK: gpu.func {{.*}}known_block_size = array<i32: 64, 1, 1>
//       CHECK:   %[[C40:.*]] = arith.constant 40 :
//   CHECK-NOT:   scf.if
//       CHECK:   memref.store %arg0, %arg1
//  CHECK-NEXT:   gpu.barrier
//       CHECK:   %[[INSIDE:.*]] = arith.cmpi ult, %{{.*}}, %[[C40]]
//  CHECK-NEXT:   scf.if %[[INSIDE]]
//       CHECK:     memref.load %arg1
func.func @a_shorter_loop_is_guarded_and_waits_for_other_threads(%x: f32, %data: memref<64xf32>, %out: memref<40xf32>) {
  scf.forall (%t) in (64) {
    memref.store %x, %data[%t] : memref<64xf32>
  } {mapping = [#gpu.thread<x>]}
  scf.forall (%t) in (40) {
    %other = affine.apply affine_map<(t) -> (63 - t)>(%t)
    %y = memref.load %data[%other] : memref<64xf32>
    memref.store %y, %out[%t] : memref<40xf32>
  } {mapping = [#gpu.thread<x>]}
  return
}

// -----

// CHECK-LABEL: func @a_thread_that_reads_its_own_element_needs_no_barrier
//       CHECK: gpu.func
//   CHECK-NOT:   gpu.barrier
//       CHECK:   gpu.return
func.func @a_thread_that_reads_its_own_element_needs_no_barrier(%x: f32, %data: memref<64xf32>) {
  scf.forall (%t) in (64) {
    memref.store %x, %data[%t] : memref<64xf32>
  } {mapping = [#gpu.thread<x>]}
  scf.forall (%t) in (64) {
    %y = memref.load %data[%t] : memref<64xf32>
    %z = arith.negf %y : f32
    memref.store %z, %data[%t] : memref<64xf32>
  } {mapping = [#gpu.thread<x>]}
  return
}

// -----

// CHECK-LABEL: func @a_side_effect_outside_the_thread_loops_happens_once
//       CHECK: gpu.func
//       CHECK:   %[[C0:.*]] = arith.constant 0 :
//       CHECK:   %[[T:.*]] = gpu.thread_id x
//       CHECK:   %[[FIRST:.*]] = arith.cmpi eq, %[[T]], %[[C0]]
//       CHECK:   scf.if %[[FIRST]]
//  CHECK-NEXT:     memref.atomic_rmw
//  CHECK-NEXT:   }
func.func @a_side_effect_outside_the_thread_loops_happens_once(%x: i32, %count: memref<i32>, %out: memref<64xi32>) {
  %old = memref.atomic_rmw addi %x, %count[] : (i32, memref<i32>) -> i32
  scf.forall (%t) in (64) {
    memref.store %x, %out[%t] : memref<64xi32>
  } {mapping = [#gpu.thread<x>]}
  return
}

// -----

// CHECK-LABEL: func @a_loop_of_over_1024_threads_strides
//       CHECK: gpu.func {{.*}}known_block_size = array<i32: 256, 1, 1>
//   CHECK-DAG:   %[[END:.*]] = arith.constant 5000 :
//   CHECK-DAG:   %[[WIDTH:.*]] = arith.constant 256 :
//       CHECK:   %[[T:.*]] = gpu.thread_id x
//       CHECK:   scf.for %[[I:.*]] = %[[T]] to %[[END]] step %[[WIDTH]]
//  CHECK-NEXT:     memref.store %arg0, %arg1[%[[I]]]
func.func @a_loop_of_over_1024_threads_strides(%x: f32, %out: memref<5000xf32>) {
  scf.forall (%t) in (5000) {
    memref.store %x, %out[%t] : memref<5000xf32>
  } {mapping = [#gpu.thread<x>]}
  return
}

// -----

// Only the threads of the guard use the buffer, but all must reach the barrier.
// CHECK-LABEL: func @a_barrier_climbs_out_of_a_guard
//       CHECK: gpu.func
//       CHECK:   scf.if %[[INSIDE:.*]] {
//       CHECK:     memref.store %arg0, %arg1
//  CHECK-NEXT:   }
//  CHECK-NEXT:   gpu.barrier
//  CHECK-NEXT:   scf.if %[[INSIDE]] {
//       CHECK:     memref.load %arg1
func.func @a_barrier_climbs_out_of_a_guard(%x: f32, %data: memref<4x8xf32>, %out: memref<4x8xf32>, %other: memref<4xf32>) {
  scf.forall (%row) in (3) {
    scf.forall (%t) in (8) {
      memref.store %x, %data[%row, %t] : memref<4x8xf32>
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%t) in (8) {
      %mirror = affine.apply affine_map<(t) -> (7 - t)>(%t)
      %y = memref.load %data[%row, %mirror] : memref<4x8xf32>
      memref.store %y, %out[%row, %t] : memref<4x8xf32>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.thread<y>]}
  scf.forall (%row) in (4) {
    memref.store %x, %other[%row] : memref<4xf32>
  } {mapping = [#gpu.thread<y>]}
  return
}

// -----

// CHECK-LABEL: func @an_allocation_goes_to_the_memory_that_its_users_share
//       CHECK: gpu.func
//  CHECK-SAME:   workgroup(%{{.*}} : memref<32xf32, #gpu.address_space<workgroup>>)
//  CHECK-SAME:   private(%{{.*}} : memref<2xf32, #gpu.address_space<private>>)
//   CHECK-NOT:   memref.alloc
//       CHECK:   gpu.return
func.func @an_allocation_goes_to_the_memory_that_its_users_share(%x: f32, %i: index, %out: memref<8x32xf32>) {
  scf.forall (%b) in (8) {
    %shared = memref.alloc() : memref<32xf32>
    scf.forall (%t) in (32) {
      %own = memref.alloca() : memref<2xf32>
      memref.store %x, %own[%i] : memref<2xf32>
      %y = memref.load %own[%i] : memref<2xf32>
      memref.store %y, %shared[%t] : memref<32xf32>
    } {mapping = [#gpu.thread<x>]}
    scf.forall (%t) in (32) {
      %y = memref.load %shared[%i] : memref<32xf32>
      memref.store %y, %out[%b, %t] : memref<8x32xf32>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

// CHECK-LABEL: func @an_allocation_at_the_top_is_the_hosts
//       CHECK:   %[[SCRATCH:.*]] = memref.alloc(%arg1) : memref<?xf32>
//       CHECK:   gpu.launch_func {{.*}} %[[SCRATCH]] : memref<?xf32>)
//       CHECK: gpu.func {{.*}}(%arg0: f32, %arg1: index, %arg2: memref<?xf32>)
//       CHECK:   memref.store %arg0, %arg2
func.func @an_allocation_at_the_top_is_the_hosts(%x: f32, %n: index) {
  %scratch = memref.alloc(%n) : memref<?xf32>
  scf.forall (%b) in (%n) {
    memref.store %x, %scratch[%b] : memref<?xf32>
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

// Block 0 would read what block 7 writes, if the two arguments were one buffer.
// CHECK-LABEL: func @blocks_may_rely_on_separate_arguments
//  CHECK-SAME:   passmill.disjoint_buffers
func.func @blocks_may_rely_on_separate_arguments(%in: memref<8xf32>, %out: memref<8xf32>, %x: f32) {
  scf.forall (%b) in (8) {
    memref.store %x, %out[%b] : memref<8xf32>
  } {mapping = [#gpu.block<x>]}
  scf.forall (%b) in (8) {
    %mirror = affine.apply affine_map<(b) -> (7 - b)>(%b)
    %y = memref.load %in[%mirror] : memref<8xf32>
    memref.store %y, %out[%b] : memref<8xf32>
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

// CHECK-LABEL: func @a_loop_without_a_mapping_stays
//  CHECK-NEXT:   scf.forall
//   CHECK-NOT: gpu.
func.func @a_loop_without_a_mapping_stays(%x: f32, %out: memref<64xf32>) {
  scf.forall (%i) in (64) {
    memref.store %x, %out[%i] : memref<64xf32>
  }
  return
}
