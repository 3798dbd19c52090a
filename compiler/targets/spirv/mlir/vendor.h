#pragma once

namespace passmill::compiler {

struct MlirVendor;

extern const MlirVendor kSpirvMlir;

}  // namespace passmill::compiler
