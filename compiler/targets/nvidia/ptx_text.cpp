#include "compiler/targets/nvidia/ptx_text.h"

#include "partition/ptx_items.h"
#include "support/lines.h"
#include "support/text.h"

namespace passmill::compiler::nvidia {

unsigned ptxVersionIn(std::string_view ptx) {
  constexpr std::string_view kDirective = "\n.version ";
  const size_t start = ptx.find(kDirective);
  if (start == std::string_view::npos) return 0;
  ptx.remove_prefix(start + kDirective.size());
  unsigned version = 0;
  for (const char c : takeWholeLine(ptx)) {
    if (c >= '0' && c <= '9') version = (version * 10) + (c - '0');
  }
  return version;
}

std::string describePtxLine(std::string_view ptx, unsigned number) {
  std::string_view function;
  for (unsigned at = 1; !ptx.empty(); ++at) {
    const std::string_view line = takeWholeLine(ptx);
    if (line.starts_with('.') && (line.find(".entry ") != std::string_view::npos ||
                                  line.find(".func ") != std::string_view::npos)) {
      function = partition::symbolIn(line);
    }
    if (at != number) continue;
    return (function.empty() ? " (" : " (in function '" + std::string(function) + "', ") + "at '" +
           std::string(trimmed(line).substr(0, 200)) + "')";
  }
  return {};
}

}  // namespace passmill::compiler::nvidia
