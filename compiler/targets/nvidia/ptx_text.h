// Work on PTX as LLVM prints it, without LLVM.
#pragma once

#include <string>
#include <string_view>

namespace passmill::compiler::nvidia {

// 88 for ".version 8.8". 0 if there is no such line.
unsigned ptxVersionIn(std::string_view ptx);

// Such as " (in function 'k', at 'mov.u32 %r1, %tid.x;')". Lines count from 1. Empty if there is no
// such line.
std::string describePtxLine(std::string_view ptx, unsigned number);

}  // namespace passmill::compiler::nvidia
