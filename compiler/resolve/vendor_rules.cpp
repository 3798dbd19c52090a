#include "compiler/resolve/vendor_rules.h"

#include <array>

namespace passmill::resolve {

#define PASSMILL_VENDOR(Name, id) extern const VendorRules k##Name##Rules;
#include "resolve_vendors.def"

std::span<const VendorRules* const> vendorRules() {
  static constexpr std::array kAll = {
#define PASSMILL_VENDOR(Name, id) &k##Name##Rules,
#include "resolve_vendors.def"
  };
  return kAll;
}

const VendorRules* rulesOf(v1::Vendor vendor) {
#define PASSMILL_VENDOR(Name, id) \
  if (vendor == (id)) return &k##Name##Rules;
#include "resolve_vendors.def"
  return nullptr;
}

}  // namespace passmill::resolve
