// Work on PTX as LLVM prints it, without LLVM.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace passmill::compiler::nvidia {

// Joins the PTX of a module's parts. Their own symbols must have distinct names, apart from copies
// of one constant. A part must come before those that use its variables, and they may have line
// directives but no DWARF sections.
std::string joinPtx(std::span<const std::string_view> parts);

// 88 for ".version 8.8". 0 if there is no such line.
unsigned ptxVersionIn(std::string_view ptx);

// Such as " (in function 'k', at 'mov.u32 %r1, %tid.x;')". Lines count from 1. Empty if there is no
// such line.
std::string describePtxLine(std::string_view ptx, unsigned number);

}  // namespace passmill::compiler::nvidia
