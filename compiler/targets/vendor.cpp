#include "compiler/targets/vendor.h"

#include <array>

namespace passmill::compiler {

#define PASSMILL_VENDOR(Name) extern const Vendor k##Name##Vendor;
#include "vendors.def"

llvm::ArrayRef<const Vendor*> vendors() {
  static constexpr std::array kAll = {
#define PASSMILL_VENDOR(Name) &k##Name##Vendor,
#include "vendors.def"
  };
  return kAll;
}

}  // namespace passmill::compiler
