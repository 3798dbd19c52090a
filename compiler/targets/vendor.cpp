#include "compiler/targets/vendor.h"

#include <array>

namespace passmill::compiler {

#define PASSMILL_VENDOR(Name, id) extern const Vendor k##Name##Vendor;
#include "vendors.def"

llvm::ArrayRef<const Vendor*> vendors() {
  static constexpr std::array kAll = {
#define PASSMILL_VENDOR(Name, id) &k##Name##Vendor,
#include "vendors.def"
  };
  return kAll;
}

v1::Vendor idOf(const Vendor& vendor) {
#define PASSMILL_VENDOR(Name, id) \
  if (&vendor == &k##Name##Vendor) return static_cast<v1::Vendor>(id);
#include "vendors.def"
  llvm_unreachable("every vendor is listed");
}

}  // namespace passmill::compiler
