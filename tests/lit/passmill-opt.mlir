// passmill-opt is mlir-opt with our passes.

// RUN: passmill-opt --help | FileCheck %s --check-prefix=HELP
// HELP-DAG: --convert-linalg-to-parallel-loops
// HELP-DAG: --fuse-kernels {{.*}} make one kernel of the launches of a function
// HELP-DAG: --subgroup-size=

// All of upstream's passes mix with ours, although the daemon allows only some.
// RUN: passmill-opt %s --mlir-print-ir-after-all 2>%t.log \
// RUN:     --pass-pipeline='builtin.module(func.func(convert-linalg-to-parallel-loops),lower-reductions{index-bits=32})' \
// RUN:   | FileCheck %s
// RUN: FileCheck %s --check-prefix=LOG --input-file=%t.log

// CHECK: gpu.launch_func @{{.*}}::@fill

// LOG: IR Dump After {{.*}} (convert-linalg-to-parallel-loops)
// LOG:   scf.parallel
// LOG: IR Dump After {{.*}} (lower-reductions)
// LOG:   gpu.launch_func

func.func @fill(%x: f32, %out: memref<64xf32>) {
  linalg.fill ins(%x : f32) outs(%out : memref<64xf32>)
  return
}
