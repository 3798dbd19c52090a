// RUN: passmill-opt --convert-to-spirv=convert-gpu-modules %s | FileCheck %s --check-prefixes=CHECK,BESIDE
// RUN: passmill-opt --convert-to-spirv='convert-gpu-modules nest-in-gpu-module' %s \
// RUN:   | FileCheck %s --check-prefixes=CHECK,NESTED

// The host's code and the gpu.module stay, for launches to refer to.
//       CHECK: func.func @host
//  CHECK-NEXT:   arith.addi
func.func @host(%x: i32) -> i32 {
  %y = arith.addi %x, %x : i32
  return %y : i32
}

//      NESTED: gpu.module @kernels
//       CHECK: spirv.module @{{.*}} Logical GLSL450
//       CHECK:   spirv.GlobalVariable @[[TILE:[^ ]*]] : !spirv.ptr<{{.*}}64 x f32{{.*}}, Workgroup>
//       CHECK:   spirv.func @stage(%arg0: !spirv.ptr<{{.*}}, StorageBuffer>
//  CHECK-SAME:     #spirv.entry_point_abi<workgroup_size = [64, 1, 1]>
//       CHECK:     spirv.mlir.addressof @[[TILE]]
//       CHECK:     spirv.Load "StorageBuffer"
//       CHECK:     spirv.Store "Workgroup"
//       CHECK:     spirv.ControlBarrier <Workgroup>, <Workgroup>, <AcquireRelease|UniformMemory|WorkgroupMemory>
//      BESIDE: gpu.module @kernels
//       CHECK:   gpu.func @stage
gpu.module @kernels {
  gpu.func @stage(%data: memref<64xf32>) workgroup(%tile: memref<64xf32, #gpu.address_space<workgroup>>) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %t = gpu.thread_id x
    %x = memref.load %data[%t] : memref<64xf32>
    memref.store %x, %tile[%t] : memref<64xf32, #gpu.address_space<workgroup>>
    gpu.barrier
    gpu.return
  }
}
