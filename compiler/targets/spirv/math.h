#pragma once

namespace passmill::compiler::math {

struct Rules;

extern const Rules kOpenClMath;
extern const Rules kVulkanMath;

}  // namespace passmill::compiler::math
