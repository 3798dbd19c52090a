// RUN: passmill-opt --convert-to-spirv %s | FileCheck %s --check-prefix=DEFAULT --implicit-check-not=contraction
// RUN: passmill-opt --convert-to-spirv=run-signature-conversion=false %s | FileCheck %s --check-prefix=SIGNATURES
// RUN: passmill-opt --convert-to-spirv=run-vector-unrolling=false %s | FileCheck %s --check-prefix=BODIES
// RUN: passmill-opt --convert-to-spirv=no-contraction %s | FileCheck %s --check-prefix=EXACT

//    DEFAULT-LABEL: spirv.func @wide(%arg0: vector<4xi32>, %arg1: vector<4xi32>)
//          DEFAULT:   spirv.IMul %arg0, %arg0 : vector<4xi32>
//          DEFAULT:   spirv.IMul %arg1, %arg1 : vector<4xi32>
// SIGNATURES-LABEL: spirv.func @wide(%arg0: vector<8xi32>)
//     BODIES-LABEL: spirv.func @wide(%arg0: vector<4xi32>, %arg1: vector<4xi32>)
//           BODIES:   arith.muli %{{.*}} : vector<8xi32>
func.func @wide(%x: vector<8xi32>) -> i32 {
  %y = arith.muli %x, %x : vector<8xi32>
  %sum = vector.reduction <add>, %y : vector<8xi32> into i32
  return %sum : i32
}

// EXACT-LABEL: spirv.func @products
//       EXACT:   spirv.FMul %arg0, %arg0 {no_contraction} : f32
//       EXACT:   spirv.FMul %{{[^ ]*}}, %arg0 : f32
func.func @products(%x: f32) -> f32 {
  %exact = arith.mulf %x, %x : f32
  %loose = arith.mulf %exact, %x fastmath<contract,reassoc> : f32
  return %loose : f32
}
