// The grid is never larger than the vendor allows. A longer loop strides.

// RUN: passmill-opt --bind-gpu-loops=vendor=nvidia --canonicalize %s | FileCheck %s -D#MOST=2147483647
// RUN: passmill-opt --bind-gpu-loops=vendor=vulkan --canonicalize %s | FileCheck %s -D#MOST=65535
// RUN: passmill-opt --bind-gpu-loops --canonicalize %s | FileCheck %s -D#MOST=65535
// AMD counts threads, in 32 bits, and a block has 64 here.
// RUN: passmill-opt --bind-gpu-loops=vendor=amd --canonicalize %s | FileCheck %s -D#MOST=67108863

// RUN: not passmill-opt --bind-gpu-loops=vendor=intel %s 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: error: vendor must be any, amd, nvidia or vulkan

// CHECK-LABEL: func @rows
//       CHECK:   %[[LIMIT:.*]] = arith.constant [[#MOST]] :
//       CHECK:   %[[GRID:.*]] = arith.minui %{{.*}}, %[[LIMIT]]
//       CHECK:   gpu.launch_func {{.*}} blocks in (%[[GRID]],
//       CHECK: gpu.func @rows
//       CHECK:   %[[STRIDE:.*]] = arith.constant [[#MOST]] :
//       CHECK:   %[[B:.*]] = gpu.block_id x
//       CHECK:   scf.for unsigned %{{.*}} = %[[B]] to %{{.*}} step %[[STRIDE]]
func.func @rows(%x: f32, %n: index, %out: memref<?x64xf32>) {
  scf.forall (%b) in (%n) {
    scf.forall (%t) in (64) {
      memref.store %x, %out[%b, %t] : memref<?x64xf32>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}
