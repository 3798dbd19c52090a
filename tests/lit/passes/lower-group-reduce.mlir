// RUN: passmill-opt --lower-group-reduce=subgroup-size=4 --canonicalize --cse %s \
// RUN:   | FileCheck %s --implicit-check-not=gpu.shuffle --implicit-check-not=gpu.barrier \
// RUN:       --implicit-check-not=_reduce

// Subgroups of 4 keep the output short: a tree over one has two steps. Every shuffle and every
// barrier of the output is listed here.

gpu.module @kernels {
  // The third shuffle gives lane 0's result to the others.
  // CHECK-LABEL: gpu.func @one_subgroup_needs_no_memory
  //   CHECK-NOT:   memref<{{.*}}workgroup>>
  //       CHECK:   gpu.shuffle idx %arg0
  //       CHECK:   arith.maxsi
  //       CHECK:   gpu.shuffle idx
  //       CHECK:   arith.maxsi
  //       CHECK:   %[[ALL:[^,]*]], %{{.*}} = gpu.shuffle idx
  //  CHECK-NEXT:   memref.store %[[ALL]], %arg1
  gpu.func @one_subgroup_needs_no_memory(%x: i32, %out: memref<i32>) kernel attributes {known_block_size = array<i32: 4, 1, 1>} {
    %most = gpu.all_reduce maxsi %x {} : (i32) -> i32
    memref.store %most, %out[] : memref<i32>
    gpu.return
  }

  // Ten threads are three subgroups, and an i64 is two words.
  //   CHECK-LABEL: gpu.func @subgroups_meet_in_workgroup_memory
  //    CHECK-SAME:   workgroup(%[[SLOTS:.*]] : memref<3x2xi32, #gpu.address_space<workgroup>>)
  // CHECK-COUNT-4:   gpu.shuffle idx {{.*}} : i32
  // CHECK-COUNT-2:   memref.store %{{.*}}, %[[SLOTS]]
  //         CHECK:   gpu.barrier
  //         CHECK:   scf.for
  //         CHECK:     memref.load %[[SLOTS]]
  //         CHECK:     arith.muli {{.*}} : i64
  gpu.func @subgroups_meet_in_workgroup_memory(%x: i64, %out: memref<i64>) kernel attributes {known_block_size = array<i32: 10, 1, 1>} {
    %product = gpu.all_reduce mul %x {} : (i64) -> i64
    memref.store %product, %out[] : memref<i64>
    gpu.return
  }

  // The next iteration writes the slots again.
  //   CHECK-LABEL: gpu.func @a_loop_needs_a_second_barrier
  // CHECK-COUNT-2:   gpu.shuffle
  //         CHECK:   gpu.barrier
  //         CHECK:   memref.load {{.*}}workgroup
  //         CHECK:   gpu.barrier
  gpu.func @a_loop_needs_a_second_barrier(%x: i32, %n: index, %out: memref<i32>) kernel attributes {known_block_size = array<i32: 8, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    scf.for %i = %c0 to %n step %c1 {
      %sum = gpu.all_reduce add %x {} : (i32) -> i32
      memref.store %sum, %out[] : memref<i32>
    }
    gpu.return
  }

  // CHECK-LABEL: gpu.func @a_region_is_the_combiner
  //       CHECK:   gpu.shuffle
  //       CHECK:   math.copysign
  //       CHECK:   gpu.shuffle
  gpu.func @a_region_is_the_combiner(%x: f32, %out: memref<f32>) kernel attributes {known_block_size = array<i32: 2, 1, 1>} {
    %all = gpu.all_reduce %x {
    ^bb0(%a: f32, %b: f32):
      %c = math.copysign %a, %b : f32
      gpu.yield %c : f32
    } : (f32) -> f32
    memref.store %all, %out[] : memref<f32>
    gpu.return
  }

  // Thread j has iterations j, j + 4 and so on. The initial value is folded in once, at the end.
  // The two buffers may be one, so the store waits for the other threads' loads.
  //   CHECK-LABEL: gpu.func @a_mapped_loop_strides_through_the_block
  //     CHECK-DAG:   %[[C4:.*]] = arith.constant 4 : index
  //     CHECK-DAG:   %[[C100:.*]] = arith.constant 100 : index
  //         CHECK:   %[[T:.*]] = gpu.thread_id x
  //         CHECK:   %[[HEAD:.*]] = memref.load %arg0[%[[T]]]
  //         CHECK:   scf.for {{.*}} to %[[C100]] step %[[C4]] iter_args(%{{.*}} = %[[HEAD]])
  // CHECK-COUNT-3:   gpu.shuffle
  //    CHECK-NEXT:   %[[TOTAL:.*]] = arith.addi %arg1,
  //    CHECK-NEXT:   gpu.barrier
  //    CHECK-NEXT:   memref.store %[[TOTAL]], %arg2
  gpu.func @a_mapped_loop_strides_through_the_block(%data: memref<100xi32>, %initial: i32, %out: memref<i32>) kernel
      attributes {known_block_size = array<i32: 4, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c100 = arith.constant 100 : index
    %sum = scf.parallel (%i) = (%c0) to (%c100) step (%c1) init (%initial) -> i32 {
      %x = memref.load %data[%i] : memref<100xi32>
      scf.reduce(%x : i32) {
      ^bb0(%a: i32, %b: i32):
        %c = arith.addi %a, %b : i32
        scf.reduce.return %c : i32
      }
    } {passmill.mapping = #gpu.thread<x>}
    memref.store %sum, %out[] : memref<i32>
    gpu.return
  }

  // CHECK-LABEL: gpu.func @a_cluster_is_a_butterfly
  //       CHECK:   %[[C2:.*]] = arith.constant 2 : index
  //       CHECK:   arith.xori %{{.*}}, %[[C2]]
  //       CHECK:   %[[OTHER:[^,]*]], %{{.*}} = gpu.shuffle idx %arg0
  //  CHECK-NEXT:   arith.addi %arg0, %[[OTHER]]
  gpu.func @a_cluster_is_a_butterfly(%x: i32, %out: memref<i32>) kernel attributes {known_block_size = array<i32: 8, 1, 1>} {
    %sum = gpu.subgroup_reduce add %x cluster(size = 2, stride = 2) : (i32) -> i32
    memref.store %sum, %out[] : memref<i32>
    gpu.return
  }

  // All lanes must run the shuffles: of the value, of a flag that says whether the lane took the
  // branch, and of the result.
  //   CHECK-LABEL: gpu.func @a_reduction_under_a_branch_moves_out_of_it
  //         CHECK:   %[[TAKEN:.*]] = arith.cmpi ult, %{{.*}}, %arg1
  // CHECK-COUNT-3:   gpu.shuffle
  //    CHECK-NEXT:   scf.if %[[TAKEN]]
  //    CHECK-NEXT:     memref.store
  gpu.func @a_reduction_under_a_branch_moves_out_of_it(%x: i32, %n: index, %out: memref<i32>) kernel
      attributes {known_block_size = array<i32: 2, 1, 1>} {
    %t = gpu.thread_id x
    %taken = arith.cmpi ult, %t, %n : index
    scf.if %taken {
      %sum = gpu.subgroup_reduce add %x : (i32) -> i32
      memref.store %sum, %out[] : memref<i32>
    }
    gpu.return
  }
}
