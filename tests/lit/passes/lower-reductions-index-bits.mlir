// RUN: passmill-opt --lower-reductions --canonicalize %s | FileCheck %s --check-prefixes=CHECK,WIDE
// RUN: passmill-opt --lower-reductions=index-bits=32 --canonicalize %s | FileCheck %s --check-prefixes=CHECK,NARROW

// RUN: not passmill-opt --lower-reductions=index-bits=16 %s 2>&1 | FileCheck %s --check-prefix=BAD
// BAD: error: index-bits must be 32 or 64

// Rows times columns may not fit 32 bits. Then only one tile is numbered, and loops visit the others.
//    CHECK-LABEL: gpu.func @fill
//          CHECK:   scf.parallel
//       WIDE-NOT:     scf.for
// NARROW-COUNT-2:     scf.for
//          CHECK:     memref.store
func.func @fill(%x: f32, %rows: index, %columns: index, %out: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.parallel (%i, %j) = (%c0, %c0) to (%rows, %columns) step (%c1, %c1) {
    memref.store %x, %out[%i, %j] : memref<?x?xf32>
  }
  return
}
