#pragma once

#include "compiler/targets/target.h"

namespace passmill::compiler::amd {

extern const math::Rules kMath;

}  // namespace passmill::compiler::amd
