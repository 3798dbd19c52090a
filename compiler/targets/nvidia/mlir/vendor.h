#pragma once

namespace passmill::compiler {

struct MlirVendor;

extern const MlirVendor kNvidiaMlir;

}  // namespace passmill::compiler
