// The section .nv.info has attributes of functions, each with the index of a symbol, and
// .nv.info.NAME has those of one kernel. `cuobjdump -elf` prints them. Widths are in bits:
//
//   attribute = format:8 tag:8 number:16 data
//
// Only format 4 has data, and the number is then its size in bytes.
#include "compiler/targets/nvidia/cubin.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Object/ELFObjectFile.h>
#include <llvm/Support/Endian.h>

#include "compiler/driver/context/diagnostics.h"
#include "support/text.h"

namespace passmill::compiler::nvidia {

using namespace llvm;

namespace {

struct InfoAttribute {
  enum Tag : uint8_t {
    kMaxThreads = 0x05,
    kRequiredThreads = 0x10,
    kFrameSize = 0x11,
    kStackSize = 0x12,
    kParameter = 0x17,
    kRegisters = 0x2F,
    kParameterOfLargeList = 0x45,
  };

  uint8_t tag;
  SmallVector<uint32_t, 3> words;
};

std::vector<InfoAttribute> attributesIn(StringRef section) {
  constexpr char kHasData = 4;
  std::vector<InfoAttribute> attributes;
  while (section.size() >= 4) {
    const size_t size = section[0] == kHasData ? support::endian::read16le(section.data() + 2) : 0;
    InfoAttribute& attribute = attributes.emplace_back();
    attribute.tag = section[1];
    for (StringRef data = section.substr(4, size); data.size() >= 4; data = data.drop_front(4))
      attribute.words.push_back(support::endian::read32le(data.bytes_begin()));
    section = section.substr(4 + size);
  }
  return attributes;
}

void addOfFunction(uint8_t tag, uint32_t value, v1::Kernel& kernel) {
  if (tag == InfoAttribute::kRegisters) kernel.set_registers(value);
  // With recursion, only the kernel's own frame is known.
  if ((tag == InfoAttribute::kFrameSize || tag == InfoAttribute::kStackSize) && value != UINT32_MAX)
    kernel.set_scratch_bytes(std::max<uint64_t>(kernel.scratch_bytes(), value));
}

void addOfKernel(const InfoAttribute& attribute, v1::Kernel& kernel) {
  const auto& [tag, words] = attribute;
  if (words.size() != 3) return;
  if (tag == InfoAttribute::kRequiredThreads)
    kernel.mutable_block()->Add(words.begin(), words.end());
  if (tag == InfoAttribute::kRequiredThreads || tag == InfoAttribute::kMaxThreads)
    kernel.set_max_block_threads(std::min<uint64_t>(kernel.max_block_threads(), threadsIn(words)));
  if (tag != InfoAttribute::kParameter && tag != InfoAttribute::kParameterOfLargeList) return;
  constexpr unsigned kBitsBeforeSize = 18;
  const int position = static_cast<uint16_t>(words[1]);
  while (kernel.arguments_size() <= position) kernel.add_arguments();
  v1::Argument& argument = *kernel.mutable_arguments(position);
  // A texture or a sampler may have no place among the others.
  if (const uint32_t offset = words[1] >> 16; offset != UINT16_MAX) argument.set_offset(offset);
  argument.set_size(tag == InfoAttribute::kParameter ? words[2] >> kBitsBeforeSize
                                                     : static_cast<uint16_t>(words[2]));
}

}  // namespace

Expected<KernelFacts> readCubin(StringRef cubin, const Chip& chip) {
  const auto file = expectedToOptional(object::ELF64LEObjectFile::create({cubin, "cubin"}));
  if (!file) return compileError("what ptxas wrote is not a cubin");
  StringMap<object::SectionRef> sections;
  for (const object::SectionRef& section : file->sections())
    sections[expectedToOptional(section.getName()).value_or("")] = section;
  const auto attributesOf = [&](const std::string& name) {
    const auto found = sections.find(name);
    return attributesIn(found != sections.end()
                            ? expectedToOptional(found->second.getContents()).value_or("")
                            : "");
  };

  constexpr uint8_t kEntryFlag = 0x10;
  KernelFacts facts;
  DenseMap<uint64_t, v1::Kernel*> by_index;
  // The symbol of index 0 is not among these.
  for (const auto& [before, symbol] : enumerate(file->symbols())) {
    if (symbol.getELFType() != ELF::STT_FUNC || (symbol.getOther() & kEntryFlag) == 0) continue;
    by_index[before + 1] = &facts[validUtf8(expectedToOptional(symbol.getName()).value_or(""))];
  }
  for (const auto& [tag, words] : attributesOf(".nv.info")) {
    if (v1::Kernel* kernel = words.size() == 2 ? by_index.lookup(words[0]) : nullptr)
      addOfFunction(tag, words[1], *kernel);
  }
  // From sm_90 on, a kernel's section starts with what the driver keeps for itself.
  const uint64_t reserved = chip.number >= 90 ? 1024 : 0;
  for (auto& [name, kernel] : facts) {
    const auto shared = sections.find(".nv.shared." + name);
    const uint64_t bytes = shared != sections.end() ? shared->second.getSize() : 0;
    kernel.set_shared_bytes(bytes >= reserved ? bytes - reserved : bytes);
    kernel.set_max_block_threads(chip.threadsThatFit(kernel.registers()));
    for (const InfoAttribute& attribute : attributesOf(".nv.info." + name))
      addOfKernel(attribute, kernel);
  }
  return facts;
}

}  // namespace passmill::compiler::nvidia
