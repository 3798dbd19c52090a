#include "partition/ir_text.h"

#include <algorithm>
#include <set>
#include <vector>

#include "partition/ir_writer.h"
#include "support/lines.h"

namespace passmill::partition {
namespace {

// "!12", from the '!' at `at`.
std::string_view nodeAt(std::string_view text, size_t at) {
  return text.substr(at, text.find_first_not_of("0123456789", at + 1) - at);
}

// For text that the reader does not take.
// It is without what differs between two checkouts, or after an edit that changes no device
// code: the source's path, and the source offsets on inline assembly. Neither reaches the binary.
std::string stableIr(std::string_view ir) {
  constexpr std::string_view kAttachment = ", !srcloc ";
  // Pieces of `ir`, each a line or a part of one.
  std::vector<std::string_view> kept;
  std::set<std::string_view> offsets;
  while (!ir.empty()) {
    std::string_view line = takeWholeLine(ir);
    if (line.starts_with("; ModuleID = ") || line.starts_with("source_filename = ")) continue;
    const size_t at = line.starts_with("  ") ? line.rfind(kAttachment) : kNone;
    // With a quote after it, it is text in a string.
    if (at != kNone && line.find('"', at) == kNone) {
      const std::string_view node = nodeAt(line, at + kAttachment.size());
      offsets.insert(node);
      kept.push_back(line.substr(0, at));
      line.remove_prefix(at + kAttachment.size() + node.size());
    }
    kept.push_back(line);
  }

  // Equal nodes are one node, so a list of offsets may also be something else.
  for (const std::string_view piece : kept) {
    for (size_t at = piece.find('!', 1); at != kNone && !offsets.empty();
         at = piece.find('!', at + 1)) {
      offsets.erase(nodeAt(piece, at));
    }
  }
  std::string stable;
  for (const std::string_view piece : kept) {
    if (!piece.starts_with('!') || !offsets.contains(nodeAt(piece, 0))) stable += piece;
  }
  return stable;
}

}  // namespace

std::vector<IrPart> cutIr(std::string_view ir) {
  const std::optional<IrModule> module = IrModule::read(ir);
  const std::optional<IrGraph> facts = module ? IrGraph::of(*module) : std::nullopt;
  std::vector<IrPart> parts;
  uint64_t whole_work = 0;
  if (module && facts) {
    for (const Part& part : planParts(facts->graph, Purpose::kExact, &pricesFor(*module))) {
      parts.push_back(
          {.text = writePart(*module, *facts, part),
           .name = std::string(part.first_kernel ? facts->graph[*part.first_kernel].name : ""),
           .cost = part.work});
    }
    for (const Node& node : facts->graph) whole_work += node.work;
  }
  if (parts.empty()) {
    const uint64_t cost = facts ? whole_work : std::ranges::count(ir, '\n');
    parts.push_back(
        {.text = module ? writeWhole(*module) : stableIr(ir), .name = {}, .cost = cost});
  }
  return parts;
}

}  // namespace passmill::partition
