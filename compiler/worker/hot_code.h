#pragma once

namespace passmill::compiler {

// Replaces the code that tuning has gathered (cmake/Tuning.cmake) by a copy in transparent huge
// pages. It does nothing in a worker that is not tuned, or if the kernel refuses.
void moveHotCodeToHugePages();

}  // namespace passmill::compiler
