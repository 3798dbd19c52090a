#pragma once

namespace passmill::compiler {

struct MlirVendor;

extern const MlirVendor kAmdMlir;

}  // namespace passmill::compiler
