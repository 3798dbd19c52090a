// The new shape is put together in tensors.
func.func @reshaped(%x: tensor<?x6xf32>) -> (tensor<?x2x3xf32>) {
  %c0 = arith.constant 0 : index
  %d = tensor.dim %x, %c0 : tensor<?x6xf32>
  %i = arith.index_cast %d : index to i32
  %a = tensor.from_elements %i : tensor<1xi32>
  %b = arith.constant dense<[2, 3]> : tensor<2xi32>
  %s = tensor.concat dim(0) %a, %b : (tensor<1xi32>, tensor<2xi32>) -> tensor<3xi32>
  %t = arith.index_cast %s : tensor<3xi32> to tensor<3xindex>
  %q = tensor.reshape %x(%t) : (tensor<?x6xf32>, tensor<3xindex>) -> tensor<?x2x3xf32>
  %r = math.absf %q : tensor<?x2x3xf32>
  return %r : tensor<?x2x3xf32>
}

func.func @rank_zero(%x: tensor<1x1xf32>, %y: tensor<f32>) -> (tensor<f32>, tensor<1x1xf32>) {
  %s = arith.constant dense<> : tensor<0xi64>
  %r = tensor.reshape %x(%s) : (tensor<1x1xf32>, tensor<0xi64>) -> tensor<f32>
  %t = arith.constant dense<1> : tensor<2xi64>
  %q = tensor.reshape %y(%t) : (tensor<f32>, tensor<2xi64>) -> tensor<1x1xf32>
  return %r, %q : tensor<f32>, tensor<1x1xf32>
}

func.func @unsigned(%x: tensor<40xui32>) -> (tensor<40xui32>) {
  %a = builtin.unrealized_conversion_cast %x : tensor<40xui32> to tensor<40xi32>
  %b = arith.addi %a, %a : tensor<40xi32>
  %r = builtin.unrealized_conversion_cast %b : tensor<40xi32> to tensor<40xui32>
  return %r : tensor<40xui32>
}

func.func @bits(%x: tensor<40xf32>) -> (tensor<40xi32>) {
  %r = tensor.bitcast %x : tensor<40xf32> to tensor<40xi32>
  return %r : tensor<40xi32>
}

func.func @total(%x: tensor<40xf32>) -> f32 {
  %zc = arith.constant 0.0 : f32
  %ze = tensor.empty() : tensor<f32>
  %z = linalg.fill ins(%zc : f32) outs(%ze : tensor<f32>) -> tensor<f32>
  %s = linalg.reduce { arith.addf } ins(%x : tensor<40xf32>) outs(%z : tensor<f32>) dimensions = [0]
  %r = tensor.extract %s[] : tensor<f32>
  return %r : f32
}

func.func @listed(%x: f32, %y: f32) -> (tensor<2x2xf32>) {
  %c = arith.constant 7.0 : f32
  %r = tensor.from_elements %x, %y, %c, %x : tensor<2x2xf32>
  return %r : tensor<2x2xf32>
}

func.func @either(%x: tensor<400xf32>, %p: tensor<i1>) -> (tensor<400xf32>) {
  %c = tensor.extract %p[] : tensor<i1>
  %r = scf.if %c -> tensor<400xf32> {
    %a = math.absf %x : tensor<400xf32>
    scf.yield %a : tensor<400xf32>
  } else {
    %a = arith.negf %x : tensor<400xf32>
    scf.yield %a : tensor<400xf32>
  }
  return %r : tensor<400xf32>
}

func.func @shortened(%x: tensor<?xf32>) -> (tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %c5 = arith.constant 5 : index
  %d = tensor.dim %x, %c0 : tensor<?xf32>
  %b = arith.cmpi slt, %d, %c5 : index
  %n = scf.if %b -> index {
    scf.yield %d : index
  } else {
    %h = arith.subi %d, %c5 : index
    scf.yield %h : index
  }
  %s = tensor.extract_slice %x[0] [%n] [1] : tensor<?xf32> to tensor<?xf32>
  %r = math.absf %s : tensor<?xf32>
  return %r : tensor<?xf32>
}

func.func @recurrent(%x: tensor<40x40xf32>, %w: tensor<40x40xf32>) -> (tensor<40x40xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 3 : index
  %zc = arith.constant 0.0 : f32
  %ze = tensor.empty() : tensor<40x40xf32>
  %z = linalg.fill ins(%zc : f32) outs(%ze : tensor<40x40xf32>) -> tensor<40x40xf32>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%u = %x) -> tensor<40x40xf32> {
    %m = linalg.matmul ins(%u, %w : tensor<40x40xf32>, tensor<40x40xf32>) outs(%z : tensor<40x40xf32>) -> tensor<40x40xf32>
    scf.yield %m : tensor<40x40xf32>
  }
  return %r : tensor<40x40xf32>
}
