// RUN: passmill-opt --lower-reductions --canonicalize --cse --split-input-file --verify-diagnostics %s \
// RUN:   | FileCheck %s --implicit-check-not=gpu.launch_func

// Four blocks each reduce 1,024 elements into the scratch buffer. One block then reduces those four
// results with the initial value, and its first thread runs what follows the loop.
// CHECK-LABEL: func @sum
//   CHECK-DAG:   %[[C1:.*]] = arith.constant 1 :
//   CHECK-DAG:   %[[C4:.*]] = arith.constant 4 :
//       CHECK:   %[[SCRATCH:.*]] = memref.alloc() : memref<4xi32>
//       CHECK:   gpu.launch_func @{{.*}}::@sum blocks in (%[[C4]], {{.*}} %[[SCRATCH]] :
//  CHECK-NEXT:   gpu.launch_func @{{.*}}::@sum_finish blocks in (%[[C1]], {{.*}} %[[SCRATCH]] :
//  CHECK-NEXT:   return
func.func @sum(%x: memref<4096xi32>, %initial: i32, %total: memref<i32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 4096 : index
  %r = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%initial) -> i32 {
    %v = memref.load %x[%i] : memref<4096xi32>
    scf.reduce(%v : i32) {
    ^bb0(%a: i32, %b: i32):
      %s = arith.addi %a, %b : i32
      scf.reduce.return %s : i32
    }
  }
  memref.store %r, %total[] : memref<i32>
  return
}
//       CHECK: gpu.func @sum_finish(
//       CHECK:   %[[TOTAL:.*]] = scf.parallel {{.*}} init (%arg1)
//  CHECK-NEXT:     memref.load %arg3
//       CHECK:   } {passmill.mapping = #gpu.thread<x>}
//       CHECK:   scf.if
//  CHECK-NEXT:     memref.store %[[TOTAL]], %arg2
//       CHECK: gpu.func @sum(
//       CHECK:   %[[B:.*]] = gpu.block_id x
//       CHECK:   %[[PARTIAL:.*]] = scf.parallel
//       CHECK:     memref.load %arg0
//       CHECK:   } {passmill.mapping = #gpu.thread<x>, passmill.no_initial}
//       CHECK:   scf.if
//  CHECK-NEXT:     memref.store %[[PARTIAL]], %arg3[%[[B]]]

// -----

// CHECK-LABEL: func @a_loop_without_results_is_one_launch
//   CHECK-NOT:   memref.alloc
//       CHECK:   gpu.launch_func
func.func @a_loop_without_results_is_one_launch(%x: f32, %n: index, %out: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {
    memref.store %x, %out[%i] : memref<?xf32>
  }
  return
}

// -----

// The host cannot read the buffer, so a kernel of one thread does, before the loops.
// CHECK-LABEL: func @two_loops
//       CHECK:   gpu.launch_func @{{.*}}::@two_loops_start blocks in (%[[C1:[^,]*]], {{.*}} threads in (%[[C1]],
//       CHECK:   gpu.launch_func @{{.*}}::@two_loops blocks
//       CHECK:   gpu.launch_func @{{.*}}::@two_loops_2 blocks
func.func @two_loops(%cell: memref<f32>, %n: index, %a: memref<?xf32>, %b: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %x = memref.load %cell[] : memref<f32>
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {
    memref.store %x, %a[%i] : memref<?xf32>
  }
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {
    memref.store %x, %b[%i] : memref<?xf32>
  }
  return
}

// -----

// Atomic sums of floats would depend on the order, so each of the 256 threads gets its own 16 bins,
// of a value and a flag.
// CHECK-LABEL: func @float_bins
//  CHECK-SAME:   passmill.disjoint_buffers
//       CHECK:   memref.alloc() : memref<8192xi32>
//       CHECK:   gpu.launch_func @{{.*}}::@float_bins blocks
//       CHECK:   gpu.launch_func @{{.*}}::@float_bins_merge blocks
//   CHECK-NOT:   atomic_rmw
func.func @float_bins(%x: f32, %keys: memref<1024xindex>, %bins: memref<16xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 1024 : index
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {
    %key = memref.load %keys[%i] : memref<1024xindex>
    %old = memref.atomic_rmw addf %x, %bins[%key] {passmill.reduce} : (f32, memref<16xf32>) -> f32
  }
  return
}

// -----

// CHECK-LABEL: func @sums_of_i32_stay_atomic
//       CHECK:   gpu.launch_func
//       CHECK: gpu.func
//       CHECK:   memref.atomic_rmw addi
func.func @sums_of_i32_stay_atomic(%x: i32, %n: index, %bins: memref<16xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {
    %old = memref.atomic_rmw addi %x, %bins[%i] {passmill.reduce} : (i32, memref<16xi32>) -> i32
  }
  return
}

// -----

// CHECK-LABEL: func @an_update_whose_order_matters_stays_atomic
//       CHECK:   gpu.launch_func
//       CHECK: gpu.func
//       CHECK:   memref.generic_atomic_rmw
func.func @an_update_whose_order_matters_stays_atomic(%x: f32, %n: index, %bins: memref<16xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {
    // expected-remark @below {{this stays an atomic operation}}
    %old = memref.generic_atomic_rmw %bins[%i] : memref<16xf32> {
    ^bb0(%element: f32):
      %new = arith.subf %x, %element : f32
      memref.atomic_yield %new : f32
    } {passmill.reduce}
  }
  return
}

// -----

// CHECK-LABEL: func @differences
//       CHECK:   gpu.launch_func @{{.*}}::@differences_start
//       CHECK: gpu.func {{.*}}known_block_size = array<i32: 1, 1, 1>
//       CHECK:   scf.parallel
//   CHECK-NOT:   passmill.mapping
func.func @differences(%x: i32, %n: index, %out: memref<i32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // expected-warning @below {{this loop runs on one thread, because a combiner is not associative}}
  %r = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%x) -> i32 {
    scf.reduce(%x : i32) {
    ^bb0(%a: i32, %b: i32):
      %c = arith.subi %a, %b : i32
      scf.reduce.return %c : i32
    }
  }
  // expected-warning @below {{this loop runs on one thread, because a combiner is not commutative}}
  %last = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%r) -> i32 {
    scf.reduce(%x : i32) {
    ^bb0(%a: i32, %b: i32):
      scf.reduce.return %b : i32
    }
  }
  memref.store %last, %out[] : memref<i32>
  return
}

// -----

// CHECK-LABEL: func @a_function_that_is_called_stays
//       CHECK:   scf.parallel
func.func @a_function_that_is_called_stays(%n: index, %step: index, %out: memref<?xindex>) {
  scf.parallel (%i) = (%step) to (%n) step (%step) {
    memref.store %i, %out[%i] : memref<?xindex>
  }
  return
}

// CHECK-LABEL: func private @a_private_function_stays
//       CHECK:   scf.parallel
func.func private @a_private_function_stays(%n: index, %step: index, %out: memref<?xindex>) {
  scf.parallel (%i) = (%step) to (%n) step (%step) {
    func.call @a_function_that_is_called_stays(%i, %step, %out) : (index, index, memref<?xindex>) -> ()
  }
  return
}

// CHECK-LABEL: func @a_mapped_loop_stays
//       CHECK:   scf.parallel
func.func @a_mapped_loop_stays(%n: index, %step: index, %out: memref<?xindex>) {
  scf.parallel (%i) = (%step) to (%n) step (%step) {
    memref.store %i, %out[%i] : memref<?xindex>
  } {passmill.mapping = #gpu.thread<x>}
  return
}
