#include "compiler/targets/spirv_module.h"

#include <llvm/ADT/ArrayRef.h>

#include <cstring>
#include <set>
#include <spirv-tools/libspirv.hpp>
#include <spirv/unified1/spirv.hpp>
#include <vector>

#include "compiler/diagnostics.h"
#include "proto/results.h"

namespace passmill::compiler {
namespace {

using namespace llvm;

std::vector<uint32_t> wordsOf(StringRef module) {
  std::vector<uint32_t> words(module.size() / 4);
  std::memcpy(words.data(), module.data(), words.size() * 4);
  return words;
}

std::string literalString(ArrayRef<uint32_t> words) {
  const auto* text = reinterpret_cast<const char*>(words.data());
  return validUtf8({text, strnlen(text, words.size() * 4)});
}

constexpr size_t kHeaderWords = 5;

// Calls `visit(opcode, operands)`.
template <class Visit>
void forEachInstruction(ArrayRef<uint32_t> words, Visit visit) {
  for (words = words.drop_front(kHeaderWords); !words.empty();) {
    const size_t length = std::clamp<size_t>(words.front() >> spv::WordCountShift, 1, words.size());
    visit(words.front() & spv::OpCodeMask, words.slice(1, length - 1));
    words = words.drop_front(length);
  }
}

// What a well-formed module says of its interface.
class Interface {
 public:
  explicit Interface(ArrayRef<uint32_t> words) {
    forEachInstruction(words, [&](uint32_t opcode, ArrayRef<uint32_t> operands) {
      read(opcode, operands);
      owners_.push_back(function_);
    });
  }

  // Such as " in function 'k'". Instructions count from 1.
  [[nodiscard]] std::string placeOf(size_t instruction) const {
    if (instruction == 0 || instruction > owners_.size()) return "";
    const std::string name = nameOf(owners_[instruction - 1]);
    return name.empty() ? "" : " in function '" + name + "'";
  }

  [[nodiscard]] Error checkImports() const {
    for (const auto& [id, name] : imports_) {
      const auto user = first_users_.find(id);
      if (builtins_.contains(id) || user == first_users_.end()) continue;
      return compileError("undefined symbol '" + name + "', used by function '" +
                          nameOf(user->second) +
                          "': it is neither defined in the module nor a built-in of the target");
    }
    return Error::success();
  }

  [[nodiscard]] KernelFacts kernels() const {
    KernelFacts facts;
    for (const auto& [id, name] : entry_points_) {
      v1::Kernel& kernel = facts[name];
      if (const auto block = blocks_.find(id); block != blocks_.end()) {
        kernel.mutable_block()->Add(block->second.begin(), block->second.end());
      }
      for (const auto& [variable, descriptor] : descriptors_) {
        v1::Argument& argument = *kernel.add_arguments();
        argument = descriptor;
        argument.set_name(nameOf(variable));
        argument.set_type("descriptor");
      }
      sort(*kernel.mutable_arguments(), [](const v1::Argument& a, const v1::Argument& b) {
        return std::pair(a.set(), a.binding()) < std::pair(b.set(), b.binding());
      });
    }
    return facts;
  }

 private:
  void read(uint32_t opcode, ArrayRef<uint32_t> operands) {
    switch (opcode) {
      case spv::OpEntryPoint:
        entry_points_[operands[1]] = names_[operands[1]] = literalString(operands.drop_front(2));
        break;
      case spv::OpExecutionMode:
        if (operands[1] == spv::ExecutionModeLocalSize)
          blocks_[operands[0]] = operands.drop_front(2);
        break;
      case spv::OpName:
        names_.try_emplace(operands[0], literalString(operands.drop_front()));
        break;
      case spv::OpDecorate:
        decorate(operands[0], operands[1], operands.drop_front(2));
        break;
      case spv::OpFunction:
        function_ = operands[1];
        break;
      case spv::OpFunctionCall:
        first_users_.try_emplace(operands[2], function_);
        break;
      default:
        break;
    }
  }

  void decorate(uint32_t id, uint32_t decoration, ArrayRef<uint32_t> values) {
    if (decoration == spv::DecorationBuiltIn) builtins_.insert(id);
    if (decoration == spv::DecorationDescriptorSet) descriptors_[id].set_set(values[0]);
    if (decoration == spv::DecorationBinding) descriptors_[id].set_binding(values[0]);
    if (decoration == spv::DecorationLinkageAttributes && values.back() == spv::LinkageTypeImport) {
      imports_[id] = literalString(values);
    }
  }

  [[nodiscard]] std::string nameOf(uint32_t id) const {
    const auto name = names_.find(id);
    return name != names_.end() ? name->second : "";
  }

  std::map<uint32_t, std::string> entry_points_;
  std::map<uint32_t, std::string> names_;
  std::map<uint32_t, std::string> imports_;
  std::map<uint32_t, ArrayRef<uint32_t>> blocks_;
  std::map<uint32_t, v1::Argument> descriptors_;
  std::map<uint32_t, uint32_t> first_users_;
  std::set<uint32_t> builtins_;
  // The function that each instruction is in.
  std::vector<uint32_t> owners_;
  uint32_t function_ = 0;
};

}  // namespace

Expected<KernelFacts> validateSpirv(StringRef module, spv_target_env environment) {
  const std::vector<uint32_t> words = wordsOf(module);
  spvtools::SpirvTools tools(environment);
  std::string problem;
  size_t instruction = 0;
  tools.SetMessageConsumer([&](spv_message_level_t level, const char*, const spv_position_t& place,
                               const char* message) {
    if (level > SPV_MSG_ERROR || !problem.empty()) return;
    problem = message;
    instruction = place.index;
  });
  if (!tools.Validate(words)) {
    std::string text;
    const bool well_formed = tools.Disassemble(words, &text);
    return compileError("invalid SPIR-V" +
                        (well_formed ? Interface(words).placeOf(instruction) : "") + ": " +
                        StringRef(problem).rtrim());
  }
  const Interface interface(words);
  PASSMILL_TRY(interface.checkImports());
  return interface.kernels();
}

// Before version 1.4, an entry point lists only its inputs and outputs.
std::string asSpirv13(StringRef module) {
  const std::vector<uint32_t> words = wordsOf(module);
  std::set<uint32_t> unlisted;
  forEachInstruction(words, [&](uint32_t opcode, ArrayRef<uint32_t> operands) {
    if (opcode == spv::OpVariable && operands[2] != spv::StorageClassInput &&
        operands[2] != spv::StorageClassOutput) {
      unlisted.insert(operands[1]);
    }
  });
  std::vector<uint32_t> older(words.begin(), words.begin() + kHeaderWords);
  older[1] = 0x00010300;
  forEachInstruction(words, [&](uint32_t opcode, ArrayRef<uint32_t> operands) {
    const size_t start = older.size();
    older.push_back(opcode);
    size_t fixed = operands.size();
    if (opcode == spv::OpEntryPoint) {
      fixed = 3 + (std::strlen(reinterpret_cast<const char*>(&operands[2])) / 4);
    }
    append_range(older, operands.take_front(fixed));
    copy_if(operands.drop_front(fixed), std::back_inserter(older),
            [&](uint32_t id) { return !unlisted.contains(id); });
    older[start] |= (older.size() - start) << spv::WordCountShift;
  });
  return {reinterpret_cast<const char*>(older.data()), older.size() * 4};
}

Expected<std::string> disassembleSpirv(StringRef module, spv_target_env environment) {
  std::string text;
  if (!spvtools::SpirvTools(environment)
           .Disassemble(
               wordsOf(module), &text,
               SPV_BINARY_TO_TEXT_OPTION_INDENT | SPV_BINARY_TO_TEXT_OPTION_FRIENDLY_NAMES)) {
    return compileError("cannot disassemble the SPIR-V");
  }
  return text;
}

}  // namespace passmill::compiler
