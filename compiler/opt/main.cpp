// passmill-opt: mlir-opt with passmill's passes. It needs no daemon, and has no sandbox and no
// allow-list, so it is for input that its user trusts.
#include <mlir/IR/DialectRegistry.h>
#include <mlir/InitAllDialects.h>
#include <mlir/InitAllExtensions.h>
#include <mlir/InitAllPasses.h>
#include <mlir/Target/LLVMIR/Dialect/All.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>

#include "compiler/mlir/passes/registry.h"

int main(int argc, char** argv) {
  mlir::registerAllPasses();
  passmill::compiler::portable::registerPasses();

  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  // For upstream's gpu-module-to-binary.
  mlir::registerAllGPUToLLVMIRTranslations(registry);
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "mlir-opt with passmill's passes\n", registry));
}
