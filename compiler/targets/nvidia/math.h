#pragma once

namespace passmill::compiler::math {

struct Rules;

extern const Rules kNvidiaMath;

}  // namespace passmill::compiler::math
