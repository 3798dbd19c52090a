// RUN: passmill-opt --bind-gpu-loops --split-input-file --verify-diagnostics %s

// expected-error @below {{must be one block and return nothing}}
func.func @returns_a_value(%x: f32, %out: memref<8xf32>) -> f32 {
  scf.forall (%t) in (8) {
    memref.store %x, %out[%t] : memref<8xf32>
  } {mapping = [#gpu.thread<x>]}
  return %x : f32
}

// -----

func.func @mapped_to_warps(%x: f32, %out: memref<8xf32>) {
  // expected-error @below {{must be an scf loop with a different #gpu.block or #gpu.thread}}
  scf.forall (%t) in (8) {
    memref.store %x, %out[%t] : memref<8xf32>
  } {mapping = [#gpu.warp<x>]}
  return
}

// -----

func.func @one_id_twice(%x: f32, %out: memref<8x8xf32>) {
  scf.forall (%i) in (8) {
    // expected-error @below {{a loop around it has the same mapping}}
    scf.forall (%j) in (8) {
      memref.store %x, %out[%i, %j] : memref<8x8xf32>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.thread<x>]}
  return
}

// -----

func.func @carries_a_value(%x: f32, %n: index, %out: memref<f32>) {
  // expected-error @below {{its iterations pass values to each other}}
  %sum = scf.for %t = %n to %n step %n iter_args(%so_far = %x) -> f32 {
    %next = arith.addf %so_far, %x : f32
    scf.yield %next : f32
  } {passmill.mapping = #gpu.thread<x>}
  memref.store %sum, %out[] : memref<f32>
  return
}

// -----

func.func @unsigned_bounds(%x: f32, %from: index, %to: index, %step: index, %out: memref<?xf32>) {
  // expected-error @below {{its bounds are unsigned}}
  scf.for unsigned %t = %from to %to step %step {
    memref.store %x, %out[%t] : memref<?xf32>
  } {passmill.mapping = #gpu.thread<x>}
  return
}

// -----

func.func @grid_from_memory(%x: f32, %count: memref<index>, %out: memref<?xf32>) {
  %n = memref.load %count[] : memref<index>
  // expected-error @below {{the number of its blocks is not known before the launch}}
  scf.forall (%b) in (%n) {
    memref.store %x, %out[%b] : memref<?xf32>
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

func.func @blocks_depend_on_each_other(%x: f32, %data: memref<8xf32>, %out: memref<8xf32>) {
  scf.forall (%b) in (8) {
    // expected-note @below {{the other use}}
    memref.store %x, %data[%b] : memref<8xf32>
  } {mapping = [#gpu.block<x>]}
  scf.forall (%b) in (8) {
    %mirror = affine.apply affine_map<(b) -> (7 - b)>(%b)
    // expected-error @below {{that another block uses, and no barrier spans blocks}}
    %y = memref.load %data[%mirror] : memref<8xf32>
    memref.store %y, %out[%b] : memref<8xf32>
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

func.func @one_result_for_all_blocks(%x: i32, %count: memref<i32>, %out: memref<8xi32>) {
  // expected-error @below {{must happen once, and its result cannot reach all the threads that use it}}
  %old = memref.atomic_rmw addi %x, %count[] : (i32, memref<i32>) -> i32
  scf.forall (%b) in (8) {
    memref.store %old, %out[%b] : memref<8xi32>
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

func.func @dynamic_buffer_in_a_kernel(%x: f32, %n: index) {
  scf.forall (%t) in (8) {
    // expected-error @below {{its shape must be static and its layout plain}}
    %own = memref.alloca(%n) : memref<?xf32>
    memref.store %x, %own[%t] : memref<?xf32>
  } {mapping = [#gpu.thread<x>]}
  return
}

// -----

func.func @scratch_size_from_memory(%x: f32, %count: memref<index>) {
  %n = memref.load %count[] : memref<index>
  // expected-error @below {{has a size that is not known before the launch}}
  %scratch = memref.alloc(%n) : memref<?xf32>
  scf.forall (%t) in (8) {
    memref.store %x, %scratch[%t] : memref<?xf32>
  } {mapping = [#gpu.thread<x>]}
  return
}

// -----

gpu.module @kernels {
  gpu.func @already_a_kernel(%x: f32, %out: memref<8xf32>) kernel {
    // expected-error @below {{it is mapped, but not in a public func.func}}
    scf.forall (%t) in (8) {
      memref.store %x, %out[%t] : memref<8xf32>
    } {mapping = [#gpu.thread<x>]}
    gpu.return
  }
}
