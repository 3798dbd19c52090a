#pragma once

namespace passmill::compiler::math {

struct Rules;

extern const Rules kAmdMath;

}  // namespace passmill::compiler::math
