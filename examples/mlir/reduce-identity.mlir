// result[0] = the greatest common divisor of result[0] and all of x, none of them negative.
// passmill cannot know that 0 is this combiner's identity, so passmill.identity says so. Without it
// the result is the same, and each value carries a flag.
func.func @common_divisor(%x: memref<?xi32>, %result: memref<1xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %x, %c0 : memref<?xi32>
  %first = memref.load %result[%c0] : memref<1xi32>
  %all = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%first) -> i32 {
    %v = memref.load %x[%i] : memref<?xi32>
    scf.reduce(%v : i32) {
    ^bb0(%l: i32, %r: i32):
      %zero = arith.constant 0 : i32
      %last:2 = scf.while (%a = %l, %b = %r) : (i32, i32) -> (i32, i32) {
        %more = arith.cmpi ne, %b, %zero : i32
        scf.condition(%more) %a, %b : i32, i32
      } do {
      ^bb0(%a: i32, %b: i32):
        %rest = arith.remui %a, %b : i32
        scf.yield %b, %rest : i32, i32
      }
      scf.reduce.return %last#0 : i32
    }
  } {passmill.identity = [0 : i32]}
  memref.store %all, %result[%c0] : memref<1xi32>
  return
}
