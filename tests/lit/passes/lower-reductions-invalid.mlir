// RUN: passmill-opt --lower-reductions --split-input-file --verify-diagnostics %s

// expected-error @below {{must store its results, and return nothing}}
func.func @returns_a_value(%n: index) -> index {
  scf.parallel (%i) = (%n) to (%n) step (%n) {
  }
  return %n : index
}

// -----

func.func @workgroup_memory_from_outside(%n: index) {
  // expected-note @below {{this buffer lasts only as long as a block}}
  %tile = memref.alloc() : memref<8xindex, #gpu.address_space<workgroup>>
  // expected-error @below {{cannot use workgroup or private memory from outside it}}
  scf.parallel (%i) = (%n) to (%n) step (%n) {
    memref.store %i, %tile[%i] : memref<8xindex, #gpu.address_space<workgroup>>
  }
  return
}

// -----

func.func @a_combiner_that_uses_the_iteration(%n: index) {
  // expected-error @below {{has a combiner that depends on the iteration}}
  %r = scf.parallel (%i) = (%n) to (%n) step (%n) init (%n) -> index {
    scf.reduce(%n : index) {
    ^bb0(%a: index, %b: index):
      %c = arith.addi %a, %i : index
      scf.reduce.return %c : index
    }
  }
  return
}

// -----

func.func @reduces_buffers(%n: index, %buffer: memref<f32>) {
  // expected-error @below {{must reduce numbers or vectors of them}}
  %r = scf.parallel (%i) = (%n) to (%n) step (%n) init (%buffer) -> memref<f32> {
    scf.reduce(%buffer : memref<f32>) {
    ^bb0(%a: memref<f32>, %b: memref<f32>):
      scf.reduce.return %a : memref<f32>
    }
  }
  return
}

// -----

func.func @a_store_as_a_reduction(%n: index, %out: memref<8xindex>) {
  scf.parallel (%i) = (%n) to (%n) step (%n) {
    // expected-error @below {{cannot be a reduction}}
    memref.store %i, %out[%i] {passmill.reduce} : memref<8xindex>
  }
  return
}

// -----

func.func @too_many_bins(%x: f32, %n: index, %bins: memref<16385xf32>) {
  scf.parallel (%i) = (%n) to (%n) step (%n) {
    // expected-error @below {{with a static shape of 1 to 16384 elements}}
    %old = memref.atomic_rmw addf %x, %bins[%i] {passmill.reduce} : (f32, memref<16385xf32>) -> f32
  }
  return
}

// -----

func.func @reads_its_bins(%n: index, %bins: memref<16xf32>) {
  scf.parallel (%i) = (%n) to (%n) step (%n) {
    %x = memref.load %bins[%i] : memref<16xf32>
    // expected-error @below {{nothing else in the loop may use its result or its array}}
    %old = memref.atomic_rmw addf %x, %bins[%i] {passmill.reduce} : (f32, memref<16xf32>) -> f32
  }
  return
}

// -----

func.func @a_buffer_whose_size_is_in_memory(%n: index, %size: memref<index>) {
  %count = memref.load %size[] : memref<index>
  // expected-error @below {{has a size that is not known before the launch}}
  %buffer = memref.alloc(%count) : memref<?xindex>
  scf.parallel (%i) = (%n) to (%n) step (%n) {
    memref.store %i, %buffer[%i] : memref<?xindex>
  }
  return
}
