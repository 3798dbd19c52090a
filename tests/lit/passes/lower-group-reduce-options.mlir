// RUN: passmill-opt --lower-group-reduce --canonicalize %s | FileCheck %s --check-prefix=ANY
// RUN: passmill-opt --lower-group-reduce='subgroup-size=64 index-bits=32' --canonicalize %s \
// RUN:   | FileCheck %s --check-prefix=FIXED

// RUN: not passmill-opt --lower-group-reduce=subgroup-size=48 %s 2>&1 | FileCheck %s --check-prefix=BAD
// RUN: not passmill-opt --lower-group-reduce=subgroup-size=256 %s 2>&1 | FileCheck %s --check-prefix=BAD
// RUN: not passmill-opt --lower-group-reduce=index-bits=16 %s 2>&1 | FileCheck %s --check-prefix=BAD
// BAD: error: subgroup-size must be 0 or a power of 2 up to 128, and index-bits 32 or 64

gpu.module @kernels {
  // There is a slot for each subgroup, of 8 if the width is not known, and a word for each 32 bits.
  //   ANY-LABEL: gpu.func @slots
  //    ANY-SAME:   memref<16x2xi32, #gpu.address_space<workgroup>>
  //         ANY:   gpu.subgroup_size
  // FIXED-LABEL: gpu.func @slots
  //  FIXED-SAME:   memref<2x1xi32, #gpu.address_space<workgroup>>
  //   FIXED-NOT:   gpu.subgroup_size
  gpu.func @slots(%out: memref<index>) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c128 = arith.constant 128 : index
    %sum = scf.parallel (%i) = (%c0) to (%c128) step (%c1) init (%c0) -> index {
      scf.reduce(%i : index) {
      ^bb0(%a: index, %b: index):
        %c = arith.addi %a, %b : index
        scf.reduce.return %c : index
      }
    } {passmill.mapping = #gpu.thread<x>}
    memref.store %sum, %out[] : memref<index>
    gpu.return
  }

  //   ANY-LABEL: gpu.func @subgroup_operations
  //    ANY-NEXT:   gpu.subgroup_size
  //    ANY-NEXT:   gpu.num_subgroups
  //    ANY-NEXT:   gpu.subgroup_reduce add %arg0
  // FIXED-LABEL: gpu.func @subgroup_operations
  //   FIXED-DAG:   %[[WIDTH:.*]] = arith.constant 64 : index
  //   FIXED-DAG:   %[[COUNT:.*]] = arith.constant 3 : index
  //       FIXED:   gpu.shuffle
  //       FIXED:   gpu.printf "%d %d %f", %[[WIDTH]], %[[COUNT]],
  gpu.func @subgroup_operations(%x: f32) kernel attributes {known_block_size = array<i32: 130, 1, 1>} {
    %width = gpu.subgroup_size : index
    %count = gpu.num_subgroups : index
    %sum = gpu.subgroup_reduce add %x : (f32) -> f32
    gpu.printf "%d %d %f", %width, %count, %sum : index, index, f32
    gpu.return
  }
}
