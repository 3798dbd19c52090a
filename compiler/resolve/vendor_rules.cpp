#include "compiler/resolve/vendor_rules.h"

#include <array>

namespace passmill::resolve {

#define PASSMILL_VENDOR(Name) extern const VendorRules k##Name##Rules;
#include "vendors.def"

std::span<const VendorRules* const> vendorRules() {
  static constexpr std::array kAll = {
#define PASSMILL_VENDOR(Name) &k##Name##Rules,
#include "vendors.def"
  };
  return kAll;
}

}  // namespace passmill::resolve
