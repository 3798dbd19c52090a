// RUN: passmill-opt --fuse-kernels --canonicalize --cse --verify-diagnostics %s | FileCheck %s

!row = memref<256xf32>

module attributes {gpu.container_module} {
  // CHECK-LABEL: func @launches_become_one
  //  CHECK-SAME:   attributes {passmill.disjoint_buffers}
  //       CHECK:   gpu.launch_func @{{.*}}::@launches_become_one
  //  CHECK-SAME:     args(%arg0 : memref<256xf32>, %arg1 : memref<256xf32>, %arg2 : memref<256xf32>)
  //  CHECK-NEXT:   return
  //       CHECK: gpu.func @launches_become_one{{.*}}known_block_size = array<i32: 64, 1, 1>
  //       CHECK:   memref.load %arg0
  //       CHECK:   memref.store %{{.*}}, %arg1
  //   CHECK-NOT:   gpu.barrier
  //       CHECK:   memref.load %arg1
  //       CHECK:   memref.store %{{.*}}, %arg2
  func.func @launches_become_one(%a: !row, %b: !row, %c: !row) attributes {passmill.fuse} {
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %c64 = arith.constant 64 : index
    gpu.launch_func @kernels::@negate blocks in (%c4, %c1, %c1) threads in (%c64, %c1, %c1) args(%a : !row, %b : !row)
    gpu.launch_func @kernels::@negate blocks in (%c4, %c1, %c1) threads in (%c64, %c1, %c1) args(%b : !row, %c : !row)
    return
  }

  // CHECK-LABEL: func @a_barrier_precedes_a_read_of_another_threads_element
  //       CHECK: gpu.func
  //       CHECK:   memref.store %{{.*}}, %arg1
  //  CHECK-NEXT:   gpu.barrier
  //       CHECK:   memref.load %arg1
  func.func @a_barrier_precedes_a_read_of_another_threads_element(%a: !row, %b: !row, %c: !row) attributes {passmill.fuse} {
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %c64 = arith.constant 64 : index
    gpu.launch_func @kernels::@negate blocks in (%c4, %c1, %c1) threads in (%c64, %c1, %c1) args(%a : !row, %b : !row)
    gpu.launch_func @kernels::@mirror blocks in (%c4, %c1, %c1) threads in (%c64, %c1, %c1) args(%b : !row, %c : !row)
    return
  }

  // CHECK-LABEL: func @a_smaller_grid_runs_under_a_guard
  //       CHECK:   %[[C4:.*]] = arith.constant 4 :
  //       CHECK:   gpu.launch_func {{.*}} blocks in (%[[C4]],
  //       CHECK: gpu.func
  //       CHECK:   %[[C2:.*]] = arith.constant 2 :
  //       CHECK:   %[[B:.*]] = gpu.block_id x
  //       CHECK:   %[[INSIDE:.*]] = arith.cmpi slt, %[[B]], %[[C2]]
  //       CHECK:   scf.if %[[INSIDE]]
  //       CHECK:     memref.store %{{.*}}, %arg1
  //  CHECK-NEXT:   }
  //   CHECK-NOT:   scf.if
  //       CHECK:   memref.store %{{.*}}, %arg2
  func.func @a_smaller_grid_runs_under_a_guard(%a: !row, %b: !row, %c: !row) attributes {passmill.fuse} {
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c4 = arith.constant 4 : index
    %c64 = arith.constant 64 : index
    gpu.launch_func @kernels::@negate blocks in (%c2, %c1, %c1) threads in (%c64, %c1, %c1) args(%a : !row, %b : !row)
    gpu.launch_func @kernels::@negate blocks in (%c4, %c1, %c1) threads in (%c64, %c1, %c1) args(%a : !row, %c : !row)
    return
  }

  // CHECK-LABEL: func @a_temporary_of_each_thread_moves_into_registers
  //   CHECK-NOT:   memref.alloc
  //       CHECK:   gpu.launch_func {{.*}} args(%arg0 : memref<256xf32>, %arg1 : memref<256xf32>)
  //       CHECK: gpu.func {{.*}} private(%[[OWN:.*]] : memref<1xf32, #gpu.address_space<private>>)
  //       CHECK:   memref.store %{{.*}}, %[[OWN]]
  //       CHECK:   memref.load %[[OWN]]
  func.func @a_temporary_of_each_thread_moves_into_registers(%a: !row, %c: !row) attributes {passmill.fuse} {
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %c64 = arith.constant 64 : index
    %b = memref.alloc() : !row
    gpu.launch_func @kernels::@negate blocks in (%c4, %c1, %c1) threads in (%c64, %c1, %c1) args(%a : !row, %b : !row)
    gpu.launch_func @kernels::@negate blocks in (%c4, %c1, %c1) threads in (%c64, %c1, %c1) args(%b : !row, %c : !row)
    memref.dealloc %b : !row
    return
  }

  // CHECK-LABEL: func @a_temporary_of_each_block_moves_into_workgroup_memory
  //       CHECK: gpu.func {{.*}} workgroup(%[[TILE:.*]] : memref<64xf32, #gpu.address_space<workgroup>>)
  //       CHECK:   memref.store %{{.*}}, %[[TILE]]
  //       CHECK:   gpu.barrier
  //       CHECK:   memref.load %[[TILE]]
  func.func @a_temporary_of_each_block_moves_into_workgroup_memory(%a: !row, %b: !row {passmill.internal}, %c: !row)
      attributes {passmill.fuse} {
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %c64 = arith.constant 64 : index
    gpu.launch_func @kernels::@negate blocks in (%c4, %c1, %c1) threads in (%c64, %c1, %c1) args(%a : !row, %b : !row)
    gpu.launch_func @kernels::@mirror blocks in (%c4, %c1, %c1) threads in (%c64, %c1, %c1) args(%b : !row, %c : !row)
    return
  }

  // CHECK-LABEL: func @a_temporary_that_is_read_first_stays_in_memory
  //       CHECK: gpu.func
  //       CHECK:   memref.load %arg1
  //       CHECK:   memref.store %{{.*}}, %arg1
  func.func @a_temporary_that_is_read_first_stays_in_memory(%a: !row,
      // expected-remark @below {{argument 1 stays in memory}}
      %b: !row {passmill.internal}) attributes {passmill.fuse} {
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %c64 = arith.constant 64 : index
    gpu.launch_func @kernels::@negate blocks in (%c4, %c1, %c1) threads in (%c64, %c1, %c1) args(%b : !row, %a : !row)
    gpu.launch_func @kernels::@negate blocks in (%c4, %c1, %c1) threads in (%c64, %c1, %c1) args(%a : !row, %b : !row)
    return
  }

  //   CHECK-LABEL: func @a_function_without_the_attribute_stays
  // CHECK-COUNT-2:   gpu.launch_func @kernels::@negate
  func.func @a_function_without_the_attribute_stays(%a: !row, %b: !row) {
    %c1 = arith.constant 1 : index
    gpu.launch_func @kernels::@negate blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1) args(%a : !row, %b : !row)
    gpu.launch_func @kernels::@negate blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1) args(%b : !row, %a : !row)
    return
  }

  // Only a kernel that something still launches is kept.
  // CHECK-LABEL: gpu.module @kernels
  //       CHECK:   gpu.func @negate
  //   CHECK-NOT:   gpu.func @mirror
  gpu.module @kernels {
    gpu.func @negate(%from: !row, %to: !row) kernel {
      %b = gpu.block_id x
      %t = gpu.thread_id x
      %i = affine.apply affine_map<(b, t) -> (b * 64 + t)>(%b, %t)
      %x = memref.load %from[%i] : !row
      %y = arith.negf %x : f32
      memref.store %y, %to[%i] : !row
      gpu.return
    }
    // Reverses each block's 64 elements.
    gpu.func @mirror(%from: !row, %to: !row) kernel {
      %b = gpu.block_id x
      %t = gpu.thread_id x
      %i = affine.apply affine_map<(b, t) -> (b * 64 + t)>(%b, %t)
      %j = affine.apply affine_map<(b, t) -> (b * 64 + 63 - t)>(%b, %t)
      %x = memref.load %from[%j] : !row
      memref.store %x, %to[%i] : !row
      gpu.return
    }
  }
}
