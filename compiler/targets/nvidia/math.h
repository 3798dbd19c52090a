#pragma once

#include "compiler/targets/target.h"

namespace passmill::compiler::nvidia {

extern const math::Rules kMath;

}  // namespace passmill::compiler::nvidia
