#include "compiler/mlir/target.h"

#include <array>

namespace passmill::compiler {

#define PASSMILL_VENDOR(Name, id) extern const MlirVendor k##Name##Mlir;
#include "mlir_vendors.def"

llvm::ArrayRef<const MlirVendor*> mlirVendors() {
  static constexpr std::array kAll = {
#define PASSMILL_VENDOR(Name, id) &k##Name##Mlir,
#include "mlir_vendors.def"
  };
  return kAll;
}

}  // namespace passmill::compiler
