// RUN: passmill-opt --lower-group-reduce=subgroup-size=32 --split-input-file --verify-diagnostics %s

gpu.module @kernels {
  gpu.func @marked_uniform(%x: f32, %n: index) kernel {
    %t = gpu.thread_id x
    %taken = arith.cmpi ult, %t, %n : index
    scf.if %taken {
      %sum = gpu.all_reduce add %x uniform {} : (f32) -> f32
    }
    gpu.return
  }

  gpu.func @under_a_divergent_branch(%x: f32, %n: index) kernel {
    %t = gpu.thread_id x
    %taken = arith.cmpi ult, %t, %n : index
    scf.if %taken {
      // expected-error @below {{may be reached by only some of the threads; if all reach it or none, mark it 'uniform'}}
      %sum = gpu.all_reduce add %x {} : (f32) -> f32
    }
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @in_a_divergent_loop(%x: f32, %n: index) kernel {
    %t = gpu.thread_id x
    scf.for %i = %t to %n step %n {
      // expected-error @below {{is in a loop that the threads may not all run equally often}}
      %sum = gpu.subgroup_reduce add %x : (f32) -> f32
    }
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @a_cluster_wider_than_a_subgroup(%x: f32) kernel {
    // expected-error @below {{has clusters that span 64 lanes, and the limit is the 32 of a subgroup}}
    %sum = gpu.subgroup_reduce add %x cluster(size = 16, stride = 4) : (f32) -> f32
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @mapped_to_blocks(%n: index) kernel {
    // expected-error @below {{must have one dimension, mapped to threads}}
    scf.parallel (%i) = (%n) to (%n) step (%n) {
    } {passmill.mapping = #gpu.block<x>}
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @divergent_bounds(%n: index) kernel {
    %t = gpu.thread_id x
    // expected-error @below {{they must agree on its bounds}}
    scf.parallel (%i) = (%t) to (%n) step (%n) {
    } {passmill.mapping = #gpu.thread<x>}
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @a_barrier_that_some_threads_miss() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c100 = arith.constant 100 : index
    // expected-error @below {{holds a barrier, so it must have one iteration for each thread}}
    scf.parallel (%i) = (%c0) to (%c100) step (%c1) {
      gpu.barrier
    } {passmill.mapping = #gpu.thread<x>}
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @not_associative(%x: i32, %from: index, %to: index, %step: index) kernel {
    // expected-error @below {{has a combiner that is not associative}}
    %r = scf.parallel (%i) = (%from) to (%to) step (%step) init (%x) -> i32 {
      scf.reduce(%x : i32) {
      ^bb0(%a: i32, %b: i32):
        %c = arith.subi %a, %b : i32
        scf.reduce.return %c : i32
      }
    } {passmill.mapping = #gpu.thread<x>}
    gpu.return
  }
}

// -----

gpu.module @kernels {
  // With one iteration for each thread, the tree keeps their order.
  gpu.func @not_commutative(%x: i32, %n: index) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    %last = scf.parallel (%i) = (%c0) to (%c64) step (%c1) init (%x) -> i32 {
      scf.reduce(%x : i32) {
      ^bb0(%a: i32, %b: i32):
        scf.reduce.return %b : i32
      }
    } {passmill.mapping = #gpu.thread<x>}
    // expected-error @below {{may have more iterations than threads, and has a combiner that is not commutative}}
    %strided = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%x) -> i32 {
      scf.reduce(%x : i32) {
      ^bb0(%a: i32, %b: i32):
        scf.reduce.return %b : i32
      }
    } {passmill.mapping = #gpu.thread<x>}
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @an_identity_of_another_type(%x: i32, %from: index, %to: index, %step: index) kernel {
    // expected-error @below {{must have in passmill.identity one constant for each result, of its type}}
    %r = scf.parallel (%i) = (%from) to (%to) step (%step) init (%x) -> i32 {
      scf.reduce(%x : i32) {
      ^bb0(%a: i32, %b: i32):
        %c = arith.addi %a, %b : i32
        scf.reduce.return %c : i32
      }
    } {passmill.mapping = #gpu.thread<x>, passmill.identity = [0.0 : f32]}
    gpu.return
  }
}
