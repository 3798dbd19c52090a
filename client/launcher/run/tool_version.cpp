#include "client/launcher/run/tool_version.h"

#include <array>

#include "client/launcher/run/child.h"

namespace passmill::launcher {

std::string versionIn(std::string_view printed) {
  // What stands before the number, and whose release that is. AMD's Clang also has a number of
  // LLVM's.
  constexpr auto kMakers = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{" roc-", "ROCm "},
       {"AMD clang version ", "AMD "},
       {"Debian clang version ", "Debian "},
       {"Ubuntu clang version ", "Ubuntu "},
       {"clang version ", "LLVM "},
       {", V", "CUDA "}});
  for (const auto& [before, maker] : kMakers) {
    const size_t at = printed.find(before);
    if (at == std::string_view::npos) continue;
    const std::string_view rest = printed.substr(at + before.size());
    const std::string_view number = rest.substr(0, rest.find_first_not_of("0123456789."));
    if (!number.empty()) return std::string(maker).append(number);
  }
  return "";
}

std::string versionOf(const toolchain::Tool& tool, const Environment& environment,
                      const std::filesystem::path& folder, Shelf shelf) {
  const Digest key = makeKey("version", std::array{storage::toHex(tool.digest)});
  Fact known;
  if (shelf.get(key, known)) return known.answer();
  // cicc does not say, but nvcc has put the ptxas of the same toolkit on the PATH.
  const std::vector<std::filesystem::path> programs = programsNamed(
      tool.kind == toolchain::ToolKind::kCicc ? "ptxas" : tool.program.native(), environment);
  if (programs.empty()) return "";
  const absl::StatusOr<Ended> ended =
      runChild({.command = {std::filesystem::absolute(programs.front()), "--version"},
                .environment = environment,
                .work_folder = folder},
               {});
  if (!ended.ok()) return "";
  known.set_answer(versionIn(ended->messages.standard_output));
  shelf.put(key, known);
  return known.answer();
}

}  // namespace passmill::launcher
