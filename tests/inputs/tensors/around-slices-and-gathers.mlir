func.func @depthwise(%x: tensor<2x8x12x12xf32>, %w: tensor<8x3x3xf32>) -> (tensor<2x8x12x12xf32>) {
  %zc = arith.constant 0.0 : f32
  %ze = tensor.empty() : tensor<2x8x12x12xf32>
  %z = linalg.fill ins(%zc : f32) outs(%ze : tensor<2x8x12x12xf32>) -> tensor<2x8x12x12xf32>
  %cp = arith.constant 0.0 : f32
  %p = tensor.pad %x low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%i: index, %j: index, %k: index, %l: index):
    tensor.yield %cp : f32
  } : tensor<2x8x12x12xf32> to tensor<2x8x14x14xf32>
  %r = linalg.depthwise_conv_2d_nchw_chw ins(%p, %w : tensor<2x8x14x14xf32>, tensor<8x3x3xf32>) outs(%z : tensor<2x8x12x12xf32>) -> tensor<2x8x12x12xf32>
  return %r : tensor<2x8x12x12xf32>
}

func.func @residual(%x: tensor<2x8x12x12xf32>, %w: tensor<8x8x3x3xf32>, %m: tensor<8xf32>) -> (tensor<2x8x12x12xf32>) {
  %zc = arith.constant 0.0 : f32
  %ze = tensor.empty() : tensor<2x8x12x12xf32>
  %z = linalg.fill ins(%zc : f32) outs(%ze : tensor<2x8x12x12xf32>) -> tensor<2x8x12x12xf32>
  %cp = arith.constant 0.0 : f32
  %p = tensor.pad %x low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%i: index, %j: index, %k: index, %l: index):
    tensor.yield %cp : f32
  } : tensor<2x8x12x12xf32> to tensor<2x8x14x14xf32>
  %y = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%p, %w : tensor<2x8x14x14xf32>, tensor<8x8x3x3xf32>) outs(%z : tensor<2x8x12x12xf32>) -> tensor<2x8x12x12xf32>
  %n = linalg.generic {indexing_maps = [affine_map<(i, j, k, l) -> (i, j, k, l)>, affine_map<(i, j, k, l) -> (j)>, affine_map<(i, j, k, l) -> (i, j, k, l)>], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%y, %m : tensor<2x8x12x12xf32>, tensor<8xf32>) outs(%y : tensor<2x8x12x12xf32>) {
  ^bb0(%a0: f32, %a1: f32, %o0: f32):
    %b = math.absf %a1 : f32
    %q = math.sqrt %b : f32
    %s = arith.mulf %a0, %q : f32
    linalg.yield %s : f32
  } -> (tensor<2x8x12x12xf32>)
  %cp2 = arith.constant 0.0 : f32
  %p2 = tensor.pad %n low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%i: index, %j: index, %k: index, %l: index):
    tensor.yield %cp2 : f32
  } : tensor<2x8x12x12xf32> to tensor<2x8x14x14xf32>
  %y2 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%p2, %w : tensor<2x8x14x14xf32>, tensor<8x8x3x3xf32>) outs(%z : tensor<2x8x12x12xf32>) -> tensor<2x8x12x12xf32>
  %r = arith.addf %y2, %x : tensor<2x8x12x12xf32>
  return %r : tensor<2x8x12x12xf32>
}

func.func @rotated(%x: tensor<40x64xf32>, %c: tensor<40x64xf32>) -> (tensor<40x64xf32>) {
  %a = tensor.extract_slice %x[0, 0] [40, 32] [1, 1] : tensor<40x64xf32> to tensor<40x32xf32>
  %b = tensor.extract_slice %x[0, 32] [40, 32] [1, 1] : tensor<40x64xf32> to tensor<40x32xf32>
  %n = arith.negf %b : tensor<40x32xf32>
  %k = tensor.concat dim(1) %n, %a : (tensor<40x32xf32>, tensor<40x32xf32>) -> tensor<40x64xf32>
  %m = arith.mulf %k, %c : tensor<40x64xf32>
  %r = arith.addf %m, %x : tensor<40x64xf32>
  return %r : tensor<40x64xf32>
}

func.func @stacked(%x: tensor<?x20xf32>, %y: tensor<?x20xf32>, %w: tensor<20x30xf32>, %z: tensor<?x30xf32>) -> (tensor<?x30xf32>) {
  %k = tensor.concat dim(0) %x, %y : (tensor<?x20xf32>, tensor<?x20xf32>) -> tensor<?x20xf32>
  %r = linalg.matmul ins(%k, %w : tensor<?x20xf32>, tensor<20x30xf32>) outs(%z : tensor<?x30xf32>) -> tensor<?x30xf32>
  return %r : tensor<?x30xf32>
}

func.func @padded(%x: tensor<?x?xf32>) -> (tensor<?x?xf32>) {
  %c = arith.constant -2.0 : f32
  %p = tensor.pad %x low[1, 2] high[0, 3] {
  ^bb0(%i: index, %j: index):
    tensor.yield %c : f32
  } : tensor<?x?xf32> to tensor<?x?xf32>
  %r = math.absf %p : tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

// A sum of the rows that the indices pick.
func.func @bag(%w: tensor<50x64xf32>, %i: tensor<30x200xi32>) -> (tensor<30x64xf32>) {
  %zc = arith.constant 0.0 : f32
  %ze = tensor.empty() : tensor<30x64xf32>
  %z = linalg.fill ins(%zc : f32) outs(%ze : tensor<30x64xf32>) -> tensor<30x64xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, j)>], iterator_types = ["parallel", "parallel", "reduction"]} ins(%i : tensor<30x200xi32>) outs(%z : tensor<30x64xf32>) {
  ^bb0(%a0: i32, %o0: f32):
    %n = arith.index_cast %a0 : i32 to index
    %j = linalg.index 1 : index
    %v = tensor.extract %w[%n, %j] : tensor<50x64xf32>
    %s = arith.addf %v, %o0 : f32
    linalg.yield %s : f32
  } -> (tensor<30x64xf32>)
  return %r : tensor<30x64xf32>
}

// z gets the transpose of what x held, and x is updated in place.
func.func @overwritten(%x: memref<20x40x50xf32>, %z: memref<20x50x40xf32>, %w: memref<20x64xf32>) {
  %t = memref.alloc() : memref<20xf32>
  %c = arith.constant 0.0 : f32
  linalg.fill ins(%c : f32) outs(%t : memref<20xf32>)
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]} ins(%w : memref<20x64xf32>) outs(%t : memref<20xf32>) {
  ^bb0(%a0: f32, %o0: f32):
    %s = arith.addf %a0, %o0 : f32
    linalg.yield %s : f32
  }
  linalg.generic {indexing_maps = [affine_map<(i, j, k) -> (i)>, affine_map<(i, j, k) -> (i, j, k)>, affine_map<(i, j, k) -> (i, k, j)>], iterator_types = ["parallel", "parallel", "parallel"]} ins(%t : memref<20xf32>) outs(%x, %z : memref<20x40x50xf32>, memref<20x50x40xf32>) {
  ^bb0(%a0: f32, %o0: f32, %o1: f32):
    %s = arith.addf %a0, %o0 : f32
    linalg.yield %s, %o0 : f32, f32
  }
  return
}

func.func @softmax_in_place(%x: memref<70x300xf32>) {
  linalg.softmax dimension(1) ins(%x : memref<70x300xf32>) outs(%x : memref<70x300xf32>)
  return
}

func.func @shifted(%x: tensor<10xf32>) -> tensor<9xf32> {
  %c = arith.constant -2.0 : f32
  %p = tensor.pad %x low[1] high[0] {
  ^bb0(%i: index):
    tensor.yield %c : f32
  } : tensor<10xf32> to tensor<11xf32>
  %s = tensor.extract_slice %p[0] [9] [1] : tensor<11xf32> to tensor<9xf32>
  %r = arith.negf %s : tensor<9xf32>
  return %r : tensor<9xf32>
}

func.func @batched(%x: tensor<?x?x16xf32>, %w: tensor<16x24xf32>) -> tensor<?x?x24xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %b = tensor.dim %x, %c0 : tensor<?x?x16xf32>
  %t = tensor.dim %x, %c1 : tensor<?x?x16xf32>
  %f = tensor.collapse_shape %x [[0, 1], [2]] : tensor<?x?x16xf32> into tensor<?x16xf32>
  %n = tensor.dim %f, %c0 : tensor<?x16xf32>
  %e = tensor.empty(%n) : tensor<?x24xf32>
  %z = linalg.fill ins(%zero : f32) outs(%e : tensor<?x24xf32>) -> tensor<?x24xf32>
  %m = linalg.matmul ins(%f, %w : tensor<?x16xf32>, tensor<16x24xf32>) outs(%z : tensor<?x24xf32>) -> tensor<?x24xf32>
  %u = tensor.expand_shape %m [[0, 1], [2]] output_shape [%b, %t, 24] : tensor<?x24xf32> into tensor<?x?x24xf32>
  %r = math.absf %u : tensor<?x?x24xf32>
  return %r : tensor<?x?x24xf32>
}
