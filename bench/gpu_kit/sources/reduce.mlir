// result[0] = all of x, combined. cases.py fills in the words in capitals.
func.func @reduce(%x: memref<?xTYPE>, %result: memref<1xTYPE>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %identity = arith.constant IDENTITY : TYPE
  %n = memref.dim %x, %c0 : memref<?xTYPE>
  %all = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%identity) -> TYPE {
    %v = memref.load %x[%i] : memref<?xTYPE>
    scf.reduce(%v : TYPE) {
    ^bb0(%l: TYPE, %r: TYPE):
      %both = OPERATION %l, %r : TYPE
      scf.reduce.return %both : TYPE
    }
  }
  memref.store %all, %result[%c0] : memref<1xTYPE>
  return
}
