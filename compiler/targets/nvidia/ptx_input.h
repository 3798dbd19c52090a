// Reads PTX that anyone may have written, as far as the kernel table needs. ptxas judges the rest.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace passmill::compiler::nvidia {

struct PtxOutline {
  struct Parameter {
    std::string name;
    // Such as "u64" or "b8[24]".
    std::string type;
  };
  struct Entry {
    std::string name;
    std::vector<Parameter> parameters;
  };

  // 88 for ".version 8.8". 0 if there is none.
  unsigned version = 0;
  // Such as "sm_80". Empty if .target names no chip.
  std::string chip;
  // Those that have a body, in their order.
  std::vector<Entry> entries;
};

PtxOutline outlinePtx(std::string_view ptx);

// Mends what some release of ptxas refuses and no reader minds: null bytes at the end, other
// characters than ASCII in comments, and the line ends of a file that has only carriage returns.
std::string tidyPtx(std::string_view ptx);

}  // namespace passmill::compiler::nvidia
