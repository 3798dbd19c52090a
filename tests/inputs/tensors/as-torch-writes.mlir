// Functions in the manner of torch-mlir's and StableHLO's lowerings to linalg.
#all = affine_map<(d0, d1) -> (d0, d1)>
#row = affine_map<(d0, d1) -> (d0)>
#kept = affine_map<(d0, d1) -> (d0, 0)>
module attributes {torch.debug_module_name = "Model"} {
  ml_program.global private mutable @global_seed(dense<0> : tensor<i64>) : tensor<i64>

  // The maximum comes with its index, which nothing uses.
  func.func @softmax(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %zero = arith.constant 0.0 : f32
    %rows = tensor.dim %x, %c0 : tensor<?x?xf32>
    %columns = tensor.dim %x, %c1 : tensor<?x?xf32>
    %max:2 = func.call @largest(%x) : (tensor<?x?xf32>) -> (tensor<?xf32>, tensor<?xi64>)
    %kept = tensor.expand_shape %max#0 [[0, 1]] output_shape [%rows, 1] : tensor<?xf32> into tensor<?x1xf32>
    %kept_rows = tensor.dim %kept, %c0 : tensor<?x1xf32>
    %same = arith.cmpi eq, %rows, %kept_rows : index
    cf.assert %same, "mismatched size for broadcast"
    %empty = tensor.empty(%rows, %columns) : tensor<?x?xf32>
    %powers = linalg.generic {indexing_maps = [#all, #kept, #all], iterator_types = ["parallel", "parallel"]}
        ins(%x, %kept : tensor<?x?xf32>, tensor<?x1xf32>) outs(%empty : tensor<?x?xf32>) {
    ^bb0(%in: f32, %top: f32, %out: f32):
      %less = arith.subf %in, %top : f32
      %power = math.exp %less : f32
      linalg.yield %power : f32
    } -> tensor<?x?xf32>
    %column = tensor.empty(%rows) : tensor<?x1xf32>
    %zeros = linalg.fill ins(%zero : f32) outs(%column : tensor<?x1xf32>) -> tensor<?x1xf32>
    %sums = linalg.generic {indexing_maps = [#all, #kept], iterator_types = ["parallel", "reduction"]}
        ins(%powers : tensor<?x?xf32>) outs(%zeros : tensor<?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %sum = arith.addf %in, %out : f32
      linalg.yield %sum : f32
    } -> tensor<?x1xf32>
    %y = linalg.generic {indexing_maps = [#all, #kept, #all], iterator_types = ["parallel", "parallel"]}
        ins(%powers, %sums : tensor<?x?xf32>, tensor<?x1xf32>) outs(%empty : tensor<?x?xf32>) {
    ^bb0(%in: f32, %sum: f32, %out: f32):
      %share = arith.divf %in, %sum : f32
      linalg.yield %share : f32
    } -> tensor<?x?xf32>
    return %y : tensor<?x?xf32>
  }

  func.func private @largest(%x: tensor<?x?xf32>) -> (tensor<?xf32>, tensor<?xi64>) {
    %c0 = arith.constant 0 : index
    %none = arith.constant 0 : i64
    %least = arith.constant 0xFF800000 : f32
    %rows = tensor.dim %x, %c0 : tensor<?x?xf32>
    %0 = tensor.empty(%rows) : tensor<?xi64>
    %1 = linalg.fill ins(%none : i64) outs(%0 : tensor<?xi64>) -> tensor<?xi64>
    %2 = tensor.empty(%rows) : tensor<?xf32>
    %3 = linalg.fill ins(%least : f32) outs(%2 : tensor<?xf32>) -> tensor<?xf32>
    %max:2 = linalg.generic {indexing_maps = [#all, #row, #row], iterator_types = ["parallel", "reduction"]}
        ins(%x : tensor<?x?xf32>) outs(%3, %1 : tensor<?xf32>, tensor<?xi64>) {
    ^bb0(%in: f32, %top: f32, %where: i64):
      %j = linalg.index 1 : index
      %here = arith.index_cast %j : index to i64
      %larger = arith.maximumf %in, %top : f32
      %wins = arith.cmpf ogt, %in, %top : f32
      %place = arith.select %wins, %here, %where : i64
      linalg.yield %larger, %place : f32, i64
    } -> (tensor<?xf32>, tensor<?xi64>)
    return %max#0, %max#1 : tensor<?xf32>, tensor<?xi64>
  }

  func.func @argmax(%x: tensor<?x?xf32>) -> tensor<?xi64> {
    %max:2 = func.call @largest(%x) : (tensor<?x?xf32>) -> (tensor<?xf32>, tensor<?xi64>)
    return %max#1 : tensor<?xi64>
  }

  // Sizes go through i64, and a bias of length 1 is broadcast when the function is called.
  func.func @linear(%x: tensor<?x?xf32>, %weights: tensor<?x?xf32>, %bias: tensor<?xf32>) -> tensor<?x?xf32> {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %nought = arith.constant 0 : i64
    %zero = arith.constant 0.0 : f32
    %m = tensor.dim %x, %c0 : tensor<?x?xf32>
    %k = tensor.dim %x, %c1 : tensor<?x?xf32>
    %n = tensor.dim %weights, %c0 : tensor<?x?xf32>
    %k2 = tensor.dim %weights, %c1 : tensor<?x?xf32>
    %wide = arith.index_cast %k : index to i64
    %wide2 = arith.index_cast %k2 : index to i64
    %same = arith.cmpi eq, %wide, %wide2 : i64
    cf.assert %same, "mismatching contracting dimension"
    %wide_n = arith.index_cast %n : index to i64
    %valid = arith.cmpi sge, %wide_n, %nought : i64
    cf.assert %valid, "negative values not allowed in new dimensions"
    %columns = arith.index_cast %wide_n : i64 to index
    %0 = tensor.empty(%k2, %n) : tensor<?x?xf32>
    %turned = linalg.transpose ins(%weights : tensor<?x?xf32>) outs(%0 : tensor<?x?xf32>) permutation = [1, 0]
    %1 = tensor.empty(%m, %columns) : tensor<?x?xf32>
    %2 = linalg.fill ins(%zero : f32) outs(%1 : tensor<?x?xf32>) -> tensor<?x?xf32>
    %product = linalg.matmul ins(%x, %turned : tensor<?x?xf32>, tensor<?x?xf32>) outs(%2 : tensor<?x?xf32>) -> tensor<?x?xf32>
    %length = tensor.dim %bias, %c0 : tensor<?xf32>
    %single = arith.cmpi eq, %length, %c1 : index
    %y = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
        ins(%product : tensor<?x?xf32>) outs(%1 : tensor<?x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %j = linalg.index 1 : index
      %at = arith.select %single, %c0, %j : index
      %shift = tensor.extract %bias[%at] : tensor<?xf32>
      %sum = arith.addf %in, %shift : f32
      linalg.yield %sum : f32
    } -> tensor<?x?xf32>
    return %y : tensor<?x?xf32>
  }

  // A mask, a tensor of rank 0, arithmetic on whole tensors, and a named softmax.
  func.func @masked(%x: tensor<24x40xf32>, %mask: tensor<24x40xi1>, %scale: tensor<f32>) -> tensor<24x40xf32> {
    %low = arith.constant dense<-1.0e4> : tensor<24x40xf32>
    %empty = tensor.empty() : tensor<24x40xf32>
    %spread = linalg.broadcast ins(%scale : tensor<f32>) outs(%empty : tensor<24x40xf32>) dimensions = [0, 1]
    %scaled = arith.mulf %x, %spread : tensor<24x40xf32>
    %chosen = arith.select %mask, %scaled, %low : tensor<24x40xi1>, tensor<24x40xf32>
    %y = linalg.softmax dimension(1) ins(%chosen : tensor<24x40xf32>) outs(%empty : tensor<24x40xf32>) -> tensor<24x40xf32>
    return %y : tensor<24x40xf32>
  }

  func.func @pool(%x: tensor<2x3x10x10xf32>) -> tensor<2x75xf32> {
    %least = arith.constant 0xFF800000 : f32
    %padded = tensor.pad %x low[0, 0, 1, 1] high[0, 0, 1, 1] {
    ^bb0(%a: index, %b: index, %c: index, %d: index):
      tensor.yield %least : f32
    } : tensor<2x3x10x10xf32> to tensor<2x3x12x12xf32>
    %window = tensor.empty() : tensor<3x3xf32>
    %0 = tensor.empty() : tensor<2x3x5x5xf32>
    %1 = linalg.fill ins(%least : f32) outs(%0 : tensor<2x3x5x5xf32>) -> tensor<2x3x5x5xf32>
    %pooled = linalg.pooling_nchw_max {dilations = dense<1> : vector<2xi64>, strides = dense<2> : vector<2xi64>}
        ins(%padded, %window : tensor<2x3x12x12xf32>, tensor<3x3xf32>) outs(%1 : tensor<2x3x5x5xf32>) -> tensor<2x3x5x5xf32>
    %flat = tensor.collapse_shape %pooled [[0], [1, 2, 3]] : tensor<2x3x5x5xf32> into tensor<2x75xf32>
    return %flat : tensor<2x75xf32>
  }

  // A new shape that is a tensor itself, and a reduction to one number that a later step uses.
  func.func @centred(%x: tensor<?x?xf32>) -> tensor<?x2xf32> {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %two = arith.constant 2 : i64
    %zero = arith.constant dense<0.0> : tensor<f32>
    %m = tensor.dim %x, %c0 : tensor<?x?xf32>
    %n = tensor.dim %x, %c1 : tensor<?x?xf32>
    %all = arith.muli %m, %n : index
    %count = arith.index_cast %all : index to i64
    %half = arith.divsi %count, %two : i64
    %shape = tensor.from_elements %half, %two : tensor<2xi64>
    %pairs = tensor.reshape %x(%shape) : (tensor<?x?xf32>, tensor<2xi64>) -> tensor<?x2xf32>
    %total = linalg.reduce { arith.addf } ins(%x : tensor<?x?xf32>) outs(%zero : tensor<f32>) dimensions = [0, 1]
    %sum = tensor.extract %total[] : tensor<f32>
    %divisor = arith.sitofp %count : i64 to f32
    %mean = arith.divf %sum, %divisor : f32
    %y = linalg.generic {indexing_maps = [#all], iterator_types = ["parallel", "parallel"]} outs(%pairs : tensor<?x2xf32>) {
    ^bb0(%out: f32):
      %less = arith.subf %out, %mean : f32
      linalg.yield %less : f32
    } -> tensor<?x2xf32>
    return %y : tensor<?x2xf32>
  }

  func.func @quantized(%a: tensor<33x70xi8>, %b: tensor<70x20xi8>, %c: tensor<33x20xi32>) -> tensor<33x20xi32> {
    %y = linalg.matmul ins(%a, %b : tensor<33x70xi8>, tensor<70x20xi8>) outs(%c : tensor<33x20xi32>) -> tensor<33x20xi32>
    return %y : tensor<33x20xi32>
  }

  // A loop that carries a tensor, as a scan does.
  func.func @running_sum(%x: tensor<6x50xf32>) -> tensor<6x50xf32> {
    %c1 = arith.constant 1 : index
    %c6 = arith.constant 6 : index
    %y = scf.for %i = %c1 to %c6 step %c1 iter_args(%so_far = %x) -> tensor<6x50xf32> {
      %before = arith.subi %i, %c1 : index
      %above = tensor.extract_slice %so_far[%before, 0] [1, 50] [1, 1] : tensor<6x50xf32> to tensor<50xf32>
      %own = tensor.extract_slice %so_far[%i, 0] [1, 50] [1, 1] : tensor<6x50xf32> to tensor<50xf32>
      %sum = arith.addf %own, %above : tensor<50xf32>
      %next = tensor.insert_slice %sum into %so_far[%i, 0] [1, 50] [1, 1] : tensor<50xf32> into tensor<6x50xf32>
      scf.yield %next : tensor<6x50xf32>
    }
    return %y : tensor<6x50xf32>
  }

  // Tiled already.
  func.func @tiled(%x: tensor<64x48xf32>) -> tensor<64x48xf32> {
    %empty = tensor.empty() : tensor<64x48xf32>
    %y = scf.forall (%i) = (0) to (64) step (16) shared_outs(%out = %empty) -> tensor<64x48xf32> {
      %in = tensor.extract_slice %x[%i, 0] [16, 48] [1, 1] : tensor<64x48xf32> to tensor<16x48xf32>
      %part = tensor.extract_slice %out[%i, 0] [16, 48] [1, 1] : tensor<64x48xf32> to tensor<16x48xf32>
      %squares = linalg.square ins(%in : tensor<16x48xf32>) outs(%part : tensor<16x48xf32>) -> tensor<16x48xf32>
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %squares into %out[%i, 0] [16, 48] [1, 1] : tensor<16x48xf32> into tensor<64x48xf32>
      }
    }
    return %y : tensor<64x48xf32>
  }

  func.func @same(%x: tensor<?xf32>) -> (tensor<?xf32>, tensor<3xi32>) {
    %table = arith.constant dense<[4, 5, 6]> : tensor<3xi32>
    return %x, %table : tensor<?xf32>, tensor<3xi32>
  }
}
