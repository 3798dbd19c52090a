// The softmax of each row of x. The caller chooses the number of rows.
func.func @softmax(%x: tensor<?x1024xf32>) -> tensor<?x1024xf32> {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x1024xf32>
  %empty = tensor.empty(%rows) : tensor<?x1024xf32>
  %y = linalg.softmax dimension(1) ins(%x : tensor<?x1024xf32>) outs(%empty : tensor<?x1024xf32>)
      -> tensor<?x1024xf32>
  return %y : tensor<?x1024xf32>
}
