// weights[k] += the sum of w[i] over all i with keys[i] mod 16 = k, for keys that are not negative.
// passmill.reduce makes the atomic operation a reduction into the array: the sums are taken in a
// fixed order, so they are the same on every run.
func.func @weigh(%keys: memref<?xi32>, %w: memref<?xf32>, %weights: memref<16xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %n = memref.dim %keys, %c0 : memref<?xi32>
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {
    %key = memref.load %keys[%i] : memref<?xi32>
    %wide = arith.index_cast %key : i32 to index
    %bin = arith.remui %wide, %c16 : index
    %weight = memref.load %w[%i] : memref<?xf32>
    %old = memref.atomic_rmw addf %weight, %weights[%bin] {passmill.reduce} : (f32, memref<16xf32>) -> f32
    scf.reduce
  }
  return
}
