// RUN: passmill-opt --convert-to-spirv --split-input-file %s | FileCheck %s

// CHECK: module attributes {spirv.target_env = #spirv.target_env<#spirv.vce<v1.3, [Shader, {{.*}} api=Vulkan

// CHECK-LABEL: spirv.func @dialects_convert_together
//  CHECK-SAME:   (%arg0: i32, %arg1: f32) -> f32
//       CHECK:   spirv.IAdd %arg0, %arg0 : i32
//       CHECK:   spirv.mlir.selection
//       CHECK:     spirv.GL.FAbs %arg1
//       CHECK:   spirv.ReturnValue
func.func @dialects_convert_together(%i: index, %x: f32) -> f32 {
  %twice = index.add %i, %i
  %same = arith.cmpi eq, %i, %twice : index
  %y = scf.if %same -> f32 {
    %size = math.absf %x : f32
    scf.yield %size : f32
  } else {
    scf.yield %x : f32
  }
  return %y : f32
}

// CHECK-LABEL: spirv.func @several_results_are_one_structure
//  CHECK-SAME:   -> !spirv.struct<(i32, f32)>
//       CHECK:   %[[BOTH:.*]] = spirv.CompositeConstruct %arg0, %arg1
//       CHECK:   spirv.ReturnValue %[[BOTH]]
func.func @several_results_are_one_structure(%i: i32, %x: f32) -> (i32, f32) {
  return %i, %x : i32, f32
}

// Vulkan leaves the remainder of a negative number undefined.
// CHECK-LABEL: spirv.func @a_signed_remainder_is_a_formula
//   CHECK-NOT:   spirv.S{{Rem|Mod}}
//       CHECK:   spirv.UMod
//   CHECK-NOT:   spirv.S{{Rem|Mod}}
//       CHECK:   spirv.ReturnValue
func.func @a_signed_remainder_is_a_formula(%a: i32, %b: i32) -> i32 {
  %r = arith.remsi %a, %b : i32
  return %r : i32
}

// CHECK-LABEL: spirv.func @bf16_is_computed_as_f32
//       CHECK:   spirv.FMul %{{.*}} : f32
func.func @bf16_is_computed_as_f32(%bits: i16) -> i16 {
  %x = arith.bitcast %bits : i16 to bf16
  %y = arith.mulf %x, %x : bf16
  %out = arith.bitcast %y : bf16 to i16
  return %out : i16
}

// CHECK-LABEL: spirv.func @a_loop_that_may_not_run_is_guarded
//       CHECK:   spirv.SLessThan %arg0, %arg1
//       CHECK:   spirv.mlir.selection
//       CHECK:     spirv.mlir.loop
func.func @a_loop_that_may_not_run_is_guarded(%from: index, %to: index, %x: f32) -> f32 {
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %from to %to step %c1 iter_args(%y = %x) -> f32 {
    %z = arith.mulf %y, %y : f32
    scf.yield %z : f32
  }
  return %r : f32
}

// -----

// CHECK-LABEL: spirv.func @what_it_cannot_convert_stays
//       CHECK:   llvm.intr.bswap
//       CHECK:   spirv.IAdd
func.func @what_it_cannot_convert_stays(%x: i32) -> i32 {
  %y = llvm.intr.bswap(%x) : (i32) -> i32
  %z = arith.addi %x, %y : i32
  return %z : i32
}

// -----

//       CHECK: module attributes {spirv.target_env = #spirv.target_env<#spirv.vce<v1.0, [Kernel], []>
// CHECK-LABEL: spirv.func @the_modules_own_environment_decides
//       CHECK:   spirv.CL.fabs
module attributes {spirv.target_env = #spirv.target_env<#spirv.vce<v1.0, [Kernel], []>, #spirv.resource_limits<>>} {
  func.func @the_modules_own_environment_decides(%x: f32) -> f32 {
    %y = math.absf %x : f32
    return %y : f32
  }
}
