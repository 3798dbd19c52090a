#include "compiler/resolve/vendor_rules.h"

namespace passmill::resolve {

// It has no options of its own, and SPIRV-Tools is linked in.
extern const VendorRules kSpirvRules = {.id = v1::VENDOR_SPIRV};

}  // namespace passmill::resolve
