// RUN: passmill-opt --bufferize-tensors --split-input-file --verify-diagnostics %s | FileCheck %s

// CHECK-LABEL: func @an_argument_is_never_written(
//  CHECK-SAME:     %[[X:.*]]: memref<4xf32>, %[[V:.*]]: f32, %[[OUT:.*]]: memref<4xf32>)
//  CHECK-SAME:     passmill.disjoint_buffers
//       CHECK:   memref.copy %[[X]], %[[OUT]]
//       CHECK:   memref.store %[[V]], %[[OUT]]
func.func @an_argument_is_never_written(%x: tensor<4xf32>, %v: f32) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %y = tensor.insert %v into %x[%c0] : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// CHECK-LABEL: func @a_value_that_is_returned_twice_reaches_both_buffers(
//  CHECK-SAME:     %{{.*}}: memref<4xf32>, %[[A:.*]]: memref<4xf32>, %[[B:.*]]: memref<4xf32>)
//       CHECK:   linalg.generic {{.*}} outs(%[[A]]
//       CHECK:   memref.copy %[[A]], %[[B]]
func.func @a_value_that_is_returned_twice_reaches_both_buffers(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %y = arith.negf %x : tensor<4xf32>
  return %y, %y : tensor<4xf32>, tensor<4xf32>
}

// -----

//   CHECK-NOT: @helper
// CHECK-LABEL: func @a_private_function_is_inlined(
//   CHECK-NOT:   call
//       CHECK:   arith.negf
func.func private @helper(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.negf %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
func.func @a_private_function_is_inlined(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = call @helper(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// expected-error @+1 {{takes or returns tensors, and has no body}}
func.func private @elsewhere(tensor<4xf32>) -> tensor<4xf32>
func.func @caller(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = call @elsewhere(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// expected-error @+1 {{needs ranked, dense tensors of floats or integers}}
func.func @complex(%x: tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>> {
  return %x : tensor<4xcomplex<f32>>
}
