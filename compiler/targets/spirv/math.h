#pragma once

#include "compiler/targets/target.h"

namespace passmill::compiler::khronos {

extern const math::Rules kOpenClMath;
extern const math::Rules kVulkanMath;

}  // namespace passmill::compiler::khronos
