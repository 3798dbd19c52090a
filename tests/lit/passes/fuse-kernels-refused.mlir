// What cannot be fused gets a remark, and keeps its launches. No kernel is added.

// RUN: passmill-opt --fuse-kernels --verify-diagnostics %s | FileCheck %s --implicit-check-not=gpu.func

module attributes {gpu.container_module} {
  // CHECK-LABEL: func @blocks_depend_on_each_other
  //       CHECK:   gpu.launch_func @kernels::@write_own
  //       CHECK:   gpu.launch_func @kernels::@read_first
  func.func @blocks_depend_on_each_other(%data: memref<4xindex>, %out: memref<4xindex>) attributes {passmill.fuse} {
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    gpu.launch_func @kernels::@write_own blocks in (%c4, %c1, %c1) threads in (%c1, %c1, %c1) args(%data : memref<4xindex>)
    gpu.launch_func @kernels::@read_first blocks in (%c4, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%data : memref<4xindex>, %out : memref<4xindex>)
    return
  }

  func.func @different_blocks() attributes {passmill.fuse} {
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    gpu.launch_func @kernels::@empty blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
    // expected-remark @below {{the launches of 'different_blocks' are not fused: their blocks are not of one constant size}}
    gpu.launch_func @kernels::@empty blocks in (%c1, %c1, %c1) threads in (%c2, %c1, %c1)
    return
  }

  func.func @a_block_that_is_not_constant(%n: index) attributes {passmill.fuse} {
    // expected-remark @below {{their blocks are not of one constant size}}
    gpu.launch_func @kernels::@empty blocks in (%n, %n, %n) threads in (%n, %n, %n)
    return
  }

  func.func @different_attributes() attributes {passmill.fuse} {
    %c1 = arith.constant 1 : index
    gpu.launch_func @kernels::@empty blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
    // expected-remark @below {{their kernels have different attributes for the back end}}
    gpu.launch_func @kernels::@few_registers blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
    return
  }

  func.func @a_store_between_launches(%cell: memref<index>) attributes {passmill.fuse} {
    %c1 = arith.constant 1 : index
    gpu.launch_func @kernels::@empty blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
    // expected-remark @below {{the host also runs 'memref.store'}}
    memref.store %c1, %cell[] : memref<index>
    gpu.launch_func @kernels::@empty blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
    return
  }

  // The fused kernel may have another grid, which such an operation could observe.
  func.func @a_vendors_operation() attributes {passmill.fuse} {
    %c1 = arith.constant 1 : index
    // expected-remark @below {{this kernel has branches, calls or a vendor's operations}}
    gpu.launch_func @kernels::@reads_its_grid blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
    return
  }

  func.func @dynamic_workgroup_memory(%bytes: i32) attributes {passmill.fuse} {
    %c1 = arith.constant 1 : index
    // expected-remark @below {{dynamic workgroup memory}}
    gpu.launch_func @kernels::@empty blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
        dynamic_shared_memory_size %bytes
    return
  }

  // expected-remark @below {{together they need more than 32 KiB of workgroup memory}}
  func.func @too_much_workgroup_memory() attributes {passmill.fuse} {
    %c1 = arith.constant 1 : index
    gpu.launch_func @kernels::@twenty_kib blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
    gpu.launch_func @kernels::@twenty_kib blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
    return
  }

  //   CHECK-LABEL: gpu.module @kernels
  // CHECK-COUNT-6:   gpu.func
  gpu.module @kernels {
    gpu.func @write_own(%data: memref<4xindex>) kernel {
      %b = gpu.block_id x
      memref.store %b, %data[%b] : memref<4xindex>
      gpu.return
    }
    gpu.func @read_first(%data: memref<4xindex>, %out: memref<4xindex>) kernel {
      %c0 = arith.constant 0 : index
      %b = gpu.block_id x
      // expected-remark @below {{may use an element of argument 0 that another block uses in an earlier launch}}
      %x = memref.load %data[%c0] : memref<4xindex>
      memref.store %x, %out[%b] : memref<4xindex>
      gpu.return
    }
    gpu.func @empty() kernel {
      gpu.return
    }
    gpu.func @few_registers() kernel attributes {nvvm.maxnreg = 32 : i32} {
      gpu.return
    }
    gpu.func @reads_its_grid() kernel {
      %blocks = nvvm.read.ptx.sreg.nctaid.x : i32
      gpu.return
    }
    gpu.func @twenty_kib() workgroup(%tile: memref<5120xf32, #gpu.address_space<workgroup>>) kernel {
      gpu.return
    }
  }
}
