// The guesses here choose only how many parts there are, and which kernels go together. They count
// on the shape in which Clang writes a counted loop:
//
//   10:  %11 = load i32, ptr %i      %12 = icmp slt i32 %11, 128      br i1 %12, ...
//        ...
//   20:  %21 = load i32, ptr %i      %22 = add nsw i32 %21, 32        store i32 %22, ptr %i
//        br label %10, !llvm.loop !5
#include "partition/ir_body.h"

#include <algorithm>
#include <charconv>

#include "support/lines.h"

namespace passmill::partition {
namespace {

constexpr std::string_view kStoreOfAddress = "  store ptr @";

struct Instruction {
  std::string_view opcode;
  std::string_view operands;
};

Instruction parseInstruction(std::string_view line) {
  if (line.starts_with('%'))
    line.remove_prefix(std::min(line.size(), nameLength(line.substr(1)) + sizeof " = "));
  std::string_view opcode;
  do {
    opcode = line.substr(0, line.find(' '));
    line.remove_prefix(std::min(opcode.size() + 1, line.size()));
  } while (opcode.ends_with("tail"));
  return {.opcode = opcode, .operands = line};
}

// The second operand if it is a positive constant, or 0.
uint64_t constantIn(std::string_view operands) {
  const size_t comma = operands.find(", ");
  uint64_t value = 0;
  if (comma != kNone)
    std::from_chars(operands.data() + comma + 2, operands.data() + operands.size(), value);
  return value;
}

bool isCalled(const Reference& reference, std::string_view line) {
  const size_t end = reference.text.data() - line.data() + reference.text.size();
  return end < line.size() && line[end] == '(';
}

// The first local name in `text`, which then starts after it. Empty if there is none.
std::string_view takeLocal(std::string_view& text) {
  text.remove_prefix(std::min(text.find('%'), text.size()));
  const std::string_view name = text.substr(0, text.empty() ? 0 : nameLength(text.substr(1)) + 1);
  text.remove_prefix(name.size());
  return name;
}

// The local variables that are only ever given the address of a global. Clang makes one for a
// constexpr pointer to a function, although it calls the function directly.
std::unordered_set<std::string_view> unreadVariables(std::string_view text) {
  // For each pointer to a variable, the variable.
  std::unordered_map<std::string_view, std::string_view> variables;
  std::unordered_set<std::string_view> read;
  while (!text.empty()) {
    std::string_view line = takeLine(text);
    if (!line.starts_with("  ")) continue;
    auto [opcode, operands] = parseInstruction(line.substr(2));
    if (opcode == "alloca") {
      const std::string_view name = takeLocal(line);
      variables[name] = name;
    } else if (!line.starts_with(kStoreOfAddress) &&
               !operands.starts_with("void @llvm.lifetime.")) {
      while (!operands.empty()) {
        const auto found = variables.find(takeLocal(operands));
        if (found == variables.end()) continue;
        const std::string_view variable = found->second;
        if (opcode == "addrspacecast") {
          variables[takeLocal(line)] = variable;
        } else {
          read.insert(variable);
        }
      }
    }
  }
  std::unordered_set<std::string_view> unread;
  for (const auto& [pointer, variable] : variables) {
    if (!read.contains(variable)) unread.insert(pointer);
  }
  return unread;
}

class BodyReader {
 public:
  BodyReader(const IrModule& module, const Entity& function)
      : module_(module), references_(function.references) {
    std::string_view text = function.text;
    if (text.find(kStoreOfAddress) != kNone) unread_ = unreadVariables(text);
    addAddresses(takeLine(text));
    while (!text.empty()) {
      const std::string_view line = takeLine(text);
      addAddresses(line);
      if (!line.starts_with("  ")) {
        if (nameLength(line) == 0) continue;
        block_ids_[line.substr(0, nameLength(line))] = blocks_.size();
        blocks_.emplace_back();
      } else if (line.size() > 2 && line[2] != ' ' && line[2] != '#') {
        add(parseInstruction(line.substr(2)));
      }
    }
  }

  Body finish() && {
    std::vector<Code::Loop>& loops = body_.code.loops;
    // The loops that a block is in, by their last block and their index.
    std::vector<std::pair<size_t, size_t>> open = {{blocks_.size(), 0}};
    auto call = body_.code.calls.begin();
    for (size_t index = 0; index < blocks_.size(); ++index) {
      const Block& block = blocks_[index];
      while (open.back().first < index) open.pop_back();
      if (block.loop_step != 0) {
        loops.push_back({.outer = open.back().second,
                         .trips = block.bound / block.loop_step,
                         .asked = block.asked});
        open.emplace_back(block.latch, loops.size() - 1);
      }
      const size_t loop = open.back().second;
      loops[loop].own.add(block.tally, 1);
      // Exact parts never repeat a function that counts as out of line, so little depends on this.
      loops[loop].sure = loops[loop].own;
      for (size_t left = block.calls; left > 0; --left, ++call) {
        call->loop = loop;
        call->doomed = block.doomed;
      }
    }
    return std::move(body_);
  }

 private:
  struct Block {
    Tally tally;
    size_t calls = 0;
    bool doomed = false;
    // What it last compares with, and last adds.
    uint64_t bound = 0;
    uint64_t step = 0;
    // Of the counted loop that it starts, if any.
    uint64_t loop_step = 0;
    bool asked = false;
    size_t latch = 0;
  };

  void addAddresses(std::string_view line) {
    if (std::string_view rest = line;
        line.starts_with(kStoreOfAddress) && unread_.contains(takeLocal(rest)))
      return;
    for (const Reference& reference : referencesIn(line)) {
      if (reference.kind == Reference::Kind::kGlobal && !isCalled(reference, line))
        body_.addressed.push_back(reference.target);
    }
  }

  void add(const Instruction& instruction) {
    const auto [opcode, operands] = instruction;
    Block& block = blocks_.back();
    ++body_.code.instructions;
    if (opcode == "call" || opcode == "invoke" || opcode == "callbr") {
      addCall(operands);
      return;
    }
    const bool branch = opcode == "br";
    block.tally.add(
        {.opcode = opcode,
         .wide = operands.starts_with("i64 "),
         .constant = branch ? operands.starts_with("label ") : constantIn(operands) != 0});
    if (branch) addBranch(operands);
    block.doomed |= opcode == "unreachable";
    if (opcode == "icmp") block.bound = constantIn(operands);
    if (opcode == "add") block.step = constantIn(operands);
  }

  // The references in a piece of a line. Pieces are asked for in their order.
  std::span<const Reference> referencesIn(std::string_view piece) {
    const auto from = [&](const char* start) {
      return std::ranges::find_if(references_,
                                  [&](const Reference& each) { return each.text.data() >= start; });
    };
    references_ = {from(piece.data()), references_.end()};
    return {references_.begin(), from(piece.data() + piece.size())};
  }

  void addCall(std::string_view operands) {
    Block& block = blocks_.back();
    for (const Reference& reference : referencesIn(operands)) {
      if (reference.kind != Reference::Kind::kGlobal || !isCalled(reference, operands)) continue;
      if (reference.text.starts_with("@llvm.lifetime.")) return;
      block.doomed |= reference.text == "@llvm.trap";
      const size_t end = reference.text.data() - operands.data() + reference.text.size();
      const std::string_view arguments = body_.arguments.emplace_back(operands.substr(end));
      body_.code.calls.push_back(
          {.callee = reference.target,
           .constant = !arguments.starts_with("()") && arguments.find_first_of("%@") == kNone});
      ++block.calls;
      return;
    }
    block.tally.add({.opcode = "call"});
    if (hasWord(operands, "asm")) {
      body_.assembly.push_back(operands.substr(operands.find(" asm ") + 1));
    } else {
      body_.calls_indirectly = true;
    }
  }

  void addBranch(std::string_view operands) {
    constexpr std::string_view kLabel = "label %";
    if (!operands.starts_with(kLabel) || operands.find("!llvm.loop") == kNone) return;
    const std::string_view label = operands.substr(kLabel.size());
    const auto found = block_ids_.find(label.substr(0, nameLength(label)));
    const uint64_t step = blocks_.back().step;
    if (found == block_ids_.end() || step == 0) return;
    Block& header = blocks_[found->second];
    header.loop_step = step;
    header.asked = asksToUnroll(operands);
    header.latch = blocks_.size() - 1;
  }

  bool asksToUnroll(std::string_view branch) {
    for (const Reference& loop : referencesIn(branch)) {
      if (loop.kind != Reference::Kind::kMetadata) continue;
      const std::span<const Reference> options = module_.metadata[loop.target].references;
      constexpr size_t kMaxOptions = 8;
      for (const Reference& option : options.first(std::min(options.size(), kMaxOptions))) {
        if (option.kind != Reference::Kind::kMetadata) continue;
        const std::string_view text = module_.metadata[option.target].text;
        if (text.ends_with("unroll.enable\"}") || text.ends_with("unroll.full\"}")) return true;
      }
    }
    return false;
  }

  const IrModule& module_;
  std::span<const Reference> references_;
  std::vector<Block> blocks_ = {Block()};
  std::unordered_map<std::string_view, size_t> block_ids_;
  std::unordered_set<std::string_view> unread_;
  Body body_;
};

}  // namespace

Body readBody(const IrModule& module, const Entity& function) {
  return BodyReader(module, function).finish();
}

}  // namespace passmill::partition
