// The least of 256 pairs, each packed in an i64, for every thread: by a tree, and by gpu.all_reduce.
!pairs = memref<256xi64>
!tree = memref<256xi64, #gpu.address_space<workgroup>>
gpu.module @kernels {
  gpu.func @tree(%x: !pairs) workgroup(%tree: !tree) kernel
      attributes {known_block_size = array<i32: 256, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %c128 = arith.constant 128 : index
    %t = gpu.thread_id x
    %own = memref.load %x[%t] : !pairs
    memref.store %own, %tree[%t] : !tree
    gpu.barrier
    scf.for %level = %c0 to %c8 step %c1 {
      %half = arith.shrui %c128, %level : index
      %active = arith.cmpi ult, %t, %half : index
      scf.if %active {
        %partner = arith.addi %t, %half : index
        %a = memref.load %tree[%t] : !tree
        %b = memref.load %tree[%partner] : !tree
        %less = arith.minui %a, %b : i64
        memref.store %less, %tree[%t] : !tree
      }
      gpu.barrier
    }
    %least = memref.load %tree[%c0] : !tree
    memref.store %least, %x[%t] : !pairs
    gpu.return
  }

  gpu.func @shuffles(%x: !pairs) kernel attributes {known_block_size = array<i32: 256, 1, 1>} {
    %t = gpu.thread_id x
    %own = memref.load %x[%t] : !pairs
    %least = gpu.all_reduce %own uniform {
    ^bb0(%a: i64, %b: i64):
      %less = arith.minui %a, %b : i64
      gpu.yield %less : i64
    } : (i64) -> i64
    memref.store %least, %x[%t] : !pairs
    gpu.return
  }
}
