// RUN: passmill-opt --results-to-out-params --split-input-file --verify-diagnostics %s | FileCheck %s

// Each result becomes a trailing argument, in order.
// CHECK-LABEL: func private @mixed
//  CHECK-SAME:   (i32, memref<f32, {{.*}}> {passmill.out}, memref<vector<2xi16>, {{.*}}> {passmill.out}){{$}}
func.func private @mixed(i32) -> (f32, vector<2xi16>)

// CHECK-LABEL: func @a_result_that_is_used_comes_from_a_temporary
//       CHECK:   %[[FIRST:.*]] = memref.alloca() : memref<f32>
//       CHECK:   %[[FIRST_CELL:.*]] = memref.cast %[[FIRST]]
//       CHECK:   %[[SECOND:.*]] = memref.alloca() : memref<vector<2xi16>>
//       CHECK:   %[[SECOND_CELL:.*]] = memref.cast %[[SECOND]]
//       CHECK:   call @mixed(%arg0, %[[FIRST_CELL]], %[[SECOND_CELL]])
//       CHECK:   %[[A:.*]] = memref.load %[[FIRST]][]
//       CHECK:   %[[B:.*]] = memref.load %[[SECOND]][]
//       CHECK:   return %[[A]], %[[B]]
func.func @a_result_that_is_used_comes_from_a_temporary(%x: i32) -> (f32, vector<2xi16>) {
  %a, %b = func.call @mixed(%x) : (i32) -> (f32, vector<2xi16>)
  return %a, %b : f32, vector<2xi16>
}

// -----

func.func private @divmod(i32, i32) -> (i32, i32)

// The callee writes both arguments at once, so they must not overlap.
// CHECK-LABEL: func @stored_results_are_written_in_place
//  CHECK-SAME:   passmill.disjoint_buffers
//       CHECK:   %[[NEXT:.*]] = arith.addi
//       CHECK:   %[[Q:.*]] = memref.subview %arg2[%arg1]
//       CHECK:   %[[R:.*]] = memref.subview %arg3[%[[NEXT]]]
//  CHECK-NEXT:   call @divmod(%arg0, %arg0, %[[Q]], %[[R]])
//  CHECK-NEXT:   return
func.func @stored_results_are_written_in_place(%x: i32, %i: index, %qs: memref<8xi32>, %rs: memref<8xi32>) {
  %q, %r = func.call @divmod(%x, %x) : (i32, i32) -> (i32, i32)
  memref.store %q, %qs[%i] : memref<8xi32>
  %next = arith.addi %i, %i : index
  memref.store %r, %rs[%next] : memref<8xi32>
  return
}

// The two elements may be one, and then the second store must win.
// CHECK-LABEL: func @a_second_store_to_the_same_buffer_stays
//       CHECK:   memref.subview %arg3[%arg1]
//       CHECK:   %[[TEMPORARY:.*]] = memref.alloca
//       CHECK:   call @divmod
//  CHECK-NEXT:   %[[R:.*]] = memref.load %[[TEMPORARY]]
//  CHECK-NEXT:   memref.store %[[R]], %arg3[%arg2]
func.func @a_second_store_to_the_same_buffer_stays(%x: i32, %i: index, %j: index, %out: memref<8xi32>) {
  %q, %r = func.call @divmod(%x, %x) : (i32, i32) -> (i32, i32)
  memref.store %q, %out[%i] : memref<8xi32>
  memref.store %r, %out[%j] : memref<8xi32>
  return
}

// CHECK-LABEL: func @a_store_does_not_move_above_a_load
//       CHECK:   call @divmod
//       CHECK:   memref.load %arg1
//  CHECK-NEXT:   memref.store %{{.*}}, %arg1
func.func @a_store_does_not_move_above_a_load(%x: i32, %out: memref<i32>) -> i32 {
  %q, %r = func.call @divmod(%x, %x) : (i32, i32) -> (i32, i32)
  %old = memref.load %out[] : memref<i32>
  memref.store %q, %out[] : memref<i32>
  return %old : i32
}

// CHECK-LABEL: func @a_store_whose_index_is_a_result_stays
//   CHECK-NOT:   memref.subview
//       CHECK:   call @divmod
//       CHECK:   memref.store
func.func @a_store_whose_index_is_a_result_stays(%x: i32, %out: memref<8xi32>) {
  %q, %r = func.call @divmod(%x, %x) : (i32, i32) -> (i32, i32)
  %i = arith.index_cast %r : i32 to index
  memref.store %q, %out[%i] : memref<8xi32>
  return
}

// Only a public function has a launch plan that can ask for separate buffers.
// CHECK-LABEL: func private @a_helper_does_not_assume_separate_buffers
//   CHECK-NOT:   passmill.disjoint_buffers
//       CHECK:   call @divmod
//       CHECK:   memref.store %{{.*}}, %arg2
func.func private @a_helper_does_not_assume_separate_buffers(%x: i32, %qs: memref<i32>, %rs: memref<i32>) {
  %q, %r = func.call @divmod(%x, %x) : (i32, i32) -> (i32, i32)
  memref.store %q, %qs[] : memref<i32>
  memref.store %r, %rs[] : memref<i32>
  return
}

// -----

// CHECK-LABEL: func private @__ocml_sincos_f32
//  CHECK-SAME:   (f32, memref<f32, #gpu.address_space<private>> {passmill.out}) -> f32
func.func private @__ocml_sincos_f32(f32) -> (f32, f32)

// CHECK-LABEL: func @ocml_returns_its_first_result
//       CHECK:   %[[CELL:.*]] = memref.alloca() : memref<f32, #gpu.address_space<private>>
//       CHECK:   %[[SIN:.*]] = call @__ocml_sincos_f32(%arg0, %[[CELL]])
//       CHECK:   %[[COS:.*]] = memref.load %[[CELL]]
//       CHECK:   memref.store %[[SIN]], %arg1
//       CHECK:   memref.store %[[COS]], %arg2
func.func @ocml_returns_its_first_result(%x: f32, %s: memref<f32>, %c: memref<f32>) {
  %sin, %cos = func.call @__ocml_sincos_f32(%x) : (f32) -> (f32, f32)
  memref.store %sin, %s[] : memref<f32>
  memref.store %cos, %c[] : memref<f32>
  return
}

// -----

// CHECK-LABEL: func private @one_result_stays(f32) -> f32
func.func private @one_result_stays(f32) -> f32

// CHECK-LABEL: func @a_function_with_a_body_stays(%arg0: f32) -> (f32, f32)
func.func @a_function_with_a_body_stays(%x: f32) -> (f32, f32) {
  return %x, %x : f32, f32
}

// -----

// expected-error @below {{has a result that cannot be an output argument: 'memref<4xf32>'}}
func.func private @returns_a_buffer() -> (i32, memref<4xf32>)

// -----

func.func private @pair() -> (i32, i32)

func.func @takes_its_address() {
  // expected-error @below {{takes a function of several results as a value}}
  %f = func.constant @pair : () -> (i32, i32)
  return
}
