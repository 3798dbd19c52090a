// RUN: passmill-opt --convert-to-spirv=convert-gpu-modules --split-input-file --verify-diagnostics %s

gpu.module @kernels {
  // expected-error @below {{needs known_block_size: Vulkan fixes the block when it compiles}}
  gpu.func @no_block_size() kernel {
    gpu.return
  }
}

// -----

// Upstream would read the buffer as one of f32.
module attributes {spirv.target_env = #spirv.target_env<#spirv.vce<v1.3, [Shader], []>, #spirv.resource_limits<>>} {
  gpu.module @kernels {
    // expected-error @below {{cannot be compiled for this SPIR-V environment: it needs 'memref<4xf16}}
    gpu.func @a_type_that_the_environment_lacks(%data: memref<4xf16>) kernel
        attributes {known_block_size = array<i32: 1, 1, 1>} {
      gpu.return
    }
  }
}

// -----

func.func @a_scalable_vector(%x: f32) {
  // expected-error @below {{it needs 'vector<[4]xf32>'}}
  %v = vector.broadcast %x : f32 to vector<[4]xf32>
  return
}

// -----

gpu.module @kernels {
  gpu.func @a_large_index(%out: memref<index>) kernel attributes {known_block_size = array<i32: 1, 1, 1>} {
    %large = arith.constant 4294967296 : index
    // expected-error @below {{has the index 4294967296, and an index has 32 bits on Vulkan}}
    memref.store %large, %out[] : memref<index>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  memref.global @counter : memref<i32> = dense<0>
  gpu.func @a_variable(%x: i32) kernel attributes {known_block_size = array<i32: 1, 1, 1>} {
    // expected-error @below {{pass 'counter' as an argument}}
    %counter = memref.get_global @counter : memref<i32>
    memref.store %x, %counter[] : memref<i32>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @a_vendors_operation(%out: memref<i32>) kernel attributes {known_block_size = array<i32: 1, 1, 1>} {
    // expected-error @below {{'nvvm.read.ptx.sreg.laneid'}}
    %lane = nvvm.read.ptx.sreg.laneid : i32
    memref.store %lane, %out[] : memref<i32>
    gpu.return
  }
}
