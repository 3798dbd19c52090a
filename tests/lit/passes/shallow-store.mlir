// RUN: passmill-opt --shallow-store --split-input-file --verify-diagnostics %s | FileCheck %s

func.func private @sincos(f32, memref<f32> {passmill.out}, memref<f32> {passmill.out})
    -> (f32 {passmill.placeholder_result})

// CHECK-LABEL: func @stores_of_the_placeholder_go
//  CHECK-NEXT:   call @sincos
//  CHECK-NEXT:   return
func.func @stores_of_the_placeholder_go(%x: f32, %s: memref<f32>, %c: memref<f32>, %out: memref<4xf32>, %i: index) {
  %nothing = func.call @sincos(%x, %s, %c) : (f32, memref<f32>, memref<f32>) -> f32
  memref.store %nothing, %out[%i] : memref<4xf32>
  affine.store %nothing, %out[2] : memref<4xf32>
  return
}

// CHECK-LABEL: func @a_store_in_a_nested_region_goes
//       CHECK:   scf.if
//  CHECK-NEXT:   }
func.func @a_store_in_a_nested_region_goes(%x: f32, %s: memref<f32>, %c: memref<f32>, %when: i1) {
  %nothing = func.call @sincos(%x, %s, %c) : (f32, memref<f32>, memref<f32>) -> f32
  scf.if %when {
    memref.store %nothing, %s[] : memref<f32>
  }
  return
}

// CHECK-LABEL: func @a_store_of_a_value_computed_from_it_stays
//       CHECK:   %[[NOTHING:.*]] = call @sincos
//  CHECK-NEXT:   %[[NEGATED:.*]] = arith.negf %[[NOTHING]]
//  CHECK-NEXT:   memref.store %[[NEGATED]]
func.func @a_store_of_a_value_computed_from_it_stays(%x: f32, %s: memref<f32>, %c: memref<f32>) {
  %nothing = func.call @sincos(%x, %s, %c) : (f32, memref<f32>, memref<f32>) -> f32
  %negated = arith.negf %nothing : f32
  memref.store %negated, %s[] : memref<f32>
  return
}

// -----

func.func private @find(memref<f32> {passmill.out}) -> (index {passmill.placeholder_result})

// CHECK-LABEL: func @a_store_that_is_indexed_by_it_stays
//       CHECK:   %[[I:.*]] = call @find
//  CHECK-NEXT:   memref.store %{{.*}}[%[[I]]]
func.func @a_store_that_is_indexed_by_it_stays(%x: f32, %cell: memref<f32>, %out: memref<4xf32>) {
  %i = func.call @find(%cell) : (memref<f32>) -> index
  memref.store %x, %out[%i] : memref<4xf32>
  return
}

// -----

func.func private @pair(memref<f32> {passmill.out}) -> (f32, f32 {passmill.placeholder_result})

// CHECK-LABEL: func @the_store_of_an_unmarked_result_stays
//       CHECK:   %[[RESULTS:.*]]:2 = call @pair
//  CHECK-NEXT:   memref.store %[[RESULTS]]#0
//  CHECK-NEXT:   return
func.func @the_store_of_an_unmarked_result_stays(%cell: memref<f32>, %a: memref<f32>, %b: memref<f32>) {
  %real, %nothing = func.call @pair(%cell) : (memref<f32>) -> (f32, f32)
  memref.store %real, %a[] : memref<f32>
  memref.store %nothing, %b[] : memref<f32>
  return
}
