// What MLIR is compiled for, for code that does not include MLIR's headers.
#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/StringRef.h>

namespace passmill::compiler {

// Defined in vendor.h.
struct MlirVendor;

// Every vendor that takes MLIR.
llvm::ArrayRef<const MlirVendor*> mlirVendors();

struct MlirTarget {
  const MlirVendor* vendor;
  llvm::StringRef chip = {};
  // 0 if only the device knows.
  unsigned subgroup_size = 0;
};

// False if the vendor makes its binary straight from MLIR.
bool goesThroughLlvm(const MlirVendor& vendor);

// What a module's target attributes ask of the whole binary. A number is 0 where they are silent.
struct TargetSettings {
  unsigned subgroup_size = 0;
  // Of the vendor's output format, as that vendor numbers them.
  unsigned format_version = 0;
};

}  // namespace passmill::compiler
