#include "compiler/targets/spirv/binary.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringExtras.h>

#include <cstring>
#include <set>
#include <spirv-tools/libspirv.hpp>
#include <spirv/unified1/spirv.hpp>
#include <vector>

#include "compiler/driver/context/diagnostics.h"
#include "support/text.h"

namespace passmill::compiler::khronos {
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

// The sizes of types, by the rules of a storage buffer. No driver needs more for workgroup memory.
class Sizes {
 public:
  struct Layout {
    uint64_t bytes = 0;
    uint64_t alignment = 1;
  };

  void read(uint32_t opcode, ArrayRef<uint32_t> operands) {
    if (opcode == spv::OpConstant || opcode == spv::OpSpecConstant)
      constants_[operands[1]] = operands[2];
    if (opcode == spv::OpDecorate && operands[1] == spv::DecorationCPacked)
      packed_.insert(operands[0]);
    if (opcode == spv::OpTypePointer) pointees_[operands[0]] = operands[2];
    if (const Layout layout = layoutOf(opcode, operands); layout.bytes > 0)
      layouts_[operands[0]] = layout;
  }

  [[nodiscard]] uint32_t constant(uint32_t id) const { return constants_.lookup(id); }
  [[nodiscard]] Layout behind(uint32_t pointer) const {
    return layouts_.lookup(pointees_.lookup(pointer));
  }

  static Layout append(Layout whole, Layout part) {
    return {alignTo(whole.bytes, part.alignment) + part.bytes,
            std::max(whole.alignment, part.alignment)};
  }

 private:
  [[nodiscard]] Layout layoutOf(uint32_t opcode, ArrayRef<uint32_t> operands) const {
    switch (opcode) {
      case spv::OpTypeBool:
        return {4, 4};
      case spv::OpTypePointer:
        return {8, 8};
      case spv::OpTypeInt:
      case spv::OpTypeFloat:
        return {divideCeil(operands[1], 8), divideCeil(operands[1], 8)};
      case spv::OpTypeVector: {
        const uint64_t bytes = layouts_.lookup(operands[1]).bytes * PowerOf2Ceil(operands[2]);
        return {bytes, bytes};
      }
      case spv::OpTypeMatrix:
      case spv::OpTypeArray: {
        const Layout element = layouts_.lookup(operands[1]);
        const uint64_t count = opcode == spv::OpTypeArray ? constant(operands[2]) : operands[2];
        return {element.bytes * count, element.alignment};
      }
      case spv::OpTypeStruct: {
        Layout whole;
        for (const uint32_t type : operands.drop_front()) {
          const Layout member = layouts_.lookup(type);
          whole = append(whole, packed_.contains(operands[0]) ? Layout{member.bytes, 1} : member);
        }
        return {alignTo(whole.bytes, whole.alignment), whole.alignment};
      }
      default:
        return {};
    }
  }

  DenseMap<uint32_t, Layout> layouts_;
  DenseMap<uint32_t, uint32_t> constants_;
  DenseMap<uint32_t, uint32_t> pointees_;
  std::set<uint32_t> packed_;
};

// What a well-formed module says of its interface.
class Interface {
 public:
  explicit Interface(ArrayRef<uint32_t> words) {
    const spvtools::Context context(SPV_ENV_UNIVERSAL_1_6);
    spvBinaryParse(
        context.CContext(), this, words.data(), words.size(), nullptr,
        [](void* self, const spv_parsed_instruction_t* instruction) {
          static_cast<Interface*>(self)->read(*instruction);
          return SPV_SUCCESS;
        },
        nullptr);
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
        uint64_t threads = 1;
        for (const uint32_t given : block->second.extents) {
          kernel.add_block(block->second.are_ids ? sizes_.constant(given) : given);
          threads = std::min<uint64_t>(threads * *kernel.block().rbegin(), UINT32_MAX);
        }
        kernel.set_max_block_threads(threads);
      }
      kernel.set_shared_bytes(sharedBytesOf(id));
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
  struct Block {
    std::vector<uint32_t> extents;
    bool are_ids = false;
  };

  // Of the variables that the function reaches.
  [[nodiscard]] uint64_t sharedBytesOf(uint32_t function) const {
    if (shared_variables_.empty()) return 0;
    SetVector<uint32_t> reached;
    reached.insert(function);
    for (size_t next = 0; next < reached.size(); ++next) {
      if (const auto found = uses_.find(reached[next]); found != uses_.end())
        reached.insert_range(found->second);
    }
    Sizes::Layout all;
    for (const auto [variable, pointer] : shared_variables_) {
      if (reached.contains(variable)) all = Sizes::append(all, sizes_.behind(pointer));
    }
    return all.bytes;
  }

  void read(const spv_parsed_instruction_t& instruction) {
    const ArrayRef<uint32_t> operands(instruction.words + 1, instruction.num_words - 1);
    read(instruction.opcode, operands);
    sizes_.read(instruction.opcode, operands);
    owners_.push_back(function_);
    const uint32_t user = function_ != 0 ? function_ : instruction.result_id;
    // Variables come before all that can use them.
    if (shared_variables_.empty()) return;
    for (const spv_parsed_operand_t& operand :
         ArrayRef(instruction.operands, instruction.num_operands)) {
      if (operand.type == SPV_OPERAND_TYPE_ID)
        uses_[user].push_back(instruction.words[operand.offset]);
    }
  }

  void read(uint32_t opcode, ArrayRef<uint32_t> operands) {
    switch (opcode) {
      case spv::OpEntryPoint:
        entry_points_[operands[1]] = names_[operands[1]] = literalString(operands.drop_front(2));
        break;
      case spv::OpExecutionMode:
      case spv::OpExecutionModeId:
        if (operands[1] == spv::ExecutionModeLocalSize ||
            operands[1] == spv::ExecutionModeLocalSizeId)
          blocks_[operands[0]] = {operands.drop_front(2), opcode == spv::OpExecutionModeId};
        break;
      case spv::OpVariable:
        if (operands[2] == spv::StorageClassWorkgroup) shared_variables_[operands[1]] = operands[0];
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
  std::map<uint32_t, Block> blocks_;
  Sizes sizes_;
  // With their pointer types.
  std::map<uint32_t, uint32_t> shared_variables_;
  // What each function or global value mentions.
  DenseMap<uint32_t, std::vector<uint32_t>> uses_;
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

KernelFacts kernelsOfSpirv(StringRef module) { return Interface(wordsOf(module)).kernels(); }

v1::Requirements requirementsOfSpirv(StringRef module, bool vulkan) {
  const std::vector<uint32_t> words = wordsOf(module);
  v1::Requirements needs;
  const uint32_t minor = (words[1] >> 8) & 0xFF;
  needs.set_spirv_version("1." + std::to_string(minor));
  constexpr std::array kOldestVulkan = {"1.0", "1.1", "1.1", "1.1", "1.2", "1.2", "1.3"};
  if (vulkan) needs.set_min_vulkan(kOldestVulkan.at(minor));

  // Only the disassembler knows the capabilities' names.
  std::vector<uint32_t> capabilities(words.begin(), words.begin() + kHeaderWords);
  forEachInstruction(words, [&](uint32_t opcode, ArrayRef<uint32_t> operands) {
    if (opcode == spv::OpCapability)
      append_values(capabilities, (2U << spv::WordCountShift) | opcode, operands[0]);
    if (opcode == spv::OpExtension) needs.add_extensions(literalString(operands));
  });
  std::string text;
  spvtools::SpirvTools(SPV_ENV_UNIVERSAL_1_6)
      .Disassemble(capabilities, &text, SPV_BINARY_TO_TEXT_OPTION_NO_HEADER);
  for (const StringRef line : split(StringRef(text).rtrim(), '\n'))
    needs.add_capabilities(line.rsplit(' ').second.str());
  return needs;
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

}  // namespace passmill::compiler::khronos
