#include "partition/tally.h"

#include <algorithm>
#include <initializer_list>

namespace passmill::partition {
namespace {

// GPUs divide in software, and a branch must be made fit for lanes that disagree.
constexpr uint64_t kWideDivision = 70;
constexpr uint64_t kDivision = 15;
constexpr uint64_t kFloatDivision = 8;
constexpr uint64_t kBranch = 8;
// Unrolling makes constants of most indices.
constexpr uint64_t kIndexFolding = 3;

}  // namespace

void Tally::add(const Operation& operation) {
  const auto is = [&](std::initializer_list<std::string_view> opcodes) {
    return std::ranges::find(opcodes, operation.opcode) != opcodes.end();
  };
  // Most of these go when the variables move into registers. An access of real memory counts by its
  // getelementptr.
  if (is({"load", "store", "alloca", "addrspacecast", "bitcast", "ret", "unreachable"})) return;
  if (is({"br"})) {
    const uint64_t size = operation.constant ? 0 : kBranch;
    lowered += size;
    indexing += size;
    return;
  }
  ++optimized;
  if (is({"sdiv", "udiv", "srem", "urem"}) && !operation.constant) {
    lowered += operation.wide ? kWideDivision : kDivision;
  } else if (is({"fdiv"})) {
    lowered += kFloatDivision;
  } else {
    ++lowered;
    indexing += is({"add", "sub", "mul", "sext", "zext", "icmp", "getelementptr"}) ? 1 : 0;
  }
}

void Tally::add(const Tally& block, uint64_t copies) {
  optimized += block.optimized * copies;
  lowered += ((block.lowered - block.indexing) * copies) +
             (block.indexing * (copies + kIndexFolding - 1) / kIndexFolding);
  indexing += block.indexing;
}

}  // namespace passmill::partition
