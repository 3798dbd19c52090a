// All numbers are little-endian, and their widths are in bits.
//
//   fatbin = 0xBA55ED50:32 version:16 header size:16 size:64 (entry header, cubin)*
//
// Each entry header and each cubin is padded to a multiple of 8 bytes.
#include "compiler/targets/nvidia/bundle.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Object/ELF.h>
#include <llvm/Support/EndianStream.h>

#include <vector>

#include "compiler/driver/context/diagnostics.h"

namespace passmill::compiler::nvidia {

using namespace llvm;

namespace {

constexpr uint64_t kAlignment = 8;

// What the cubin says of the chips that can run it. Empty if it says nothing, or is malformed.
StringRef compatibilityOf(StringRef cubin) {
  const auto file = expectedToOptional(object::ELF64LEFile::create(cubin));
  const auto sections = file ? expectedToOptional(file->sections()) : std::nullopt;
  if (!file || !sections) return {};
  for (const auto& section : *sections) {
    if (expectedToOptional(file->getSectionName(section)) != ".nv.compat") continue;
    return toStringRef(
        expectedToOptional(file->getSectionContents(section)).value_or(ArrayRef<uint8_t>()));
  }
  return {};
}

std::string entryHeader(const BundleMember& member) {
  constexpr uint16_t kElf = 2;
  constexpr uint32_t kFixedBytes = 64;
  constexpr uint64_t k64BitLinux = 0x11;
  constexpr uint64_t kArchSpecific = 0x100000;
  constexpr uint64_t kFamilySpecific = 0x200000;
  constexpr uint64_t kHasCompatibility = 0x1000000;
  // Of "sm_90a", 90 and "a".
  uint32_t number = 0;
  StringRef suffix = member.target.drop_until(isDigit);
  suffix.consumeInteger(10, number);

  // From sm_100 on, an extension of the header repeats this.
  const StringRef compatibility = number >= 100 ? compatibilityOf(member.binary) : "";
  const bool extended = !compatibility.empty();
  constexpr uint32_t kExtensionHeaderBytes = 8;
  const uint64_t size = alignTo(
      kFixedBytes + (extended ? kExtensionHeaderBytes + 1 + compatibility.size() : 0), kAlignment);

  std::string header;
  raw_string_ostream out(header);
  support::endian::Writer numbers(out, endianness::little);
  numbers.write(kElf);
  numbers.write<uint16_t>(0x0101);
  numbers.write<uint32_t>(size);
  numbers.write<uint64_t>(alignTo(member.binary.size(), kAlignment));
  numbers.write<uint32_t>(0);
  numbers.write<uint32_t>(extended ? kFixedBytes : 0);
  // The cubin's format: minor, then major.
  numbers.write<uint16_t>(member.binary.bytes_begin()[ELF::EI_ABIVERSION]);
  numbers.write<uint16_t>(1);
  numbers.write(number);
  numbers.write<uint64_t>(0);
  numbers.write<uint64_t>(k64BitLinux | (suffix == "a" ? kArchSpecific : 0) |
                          (suffix == "f" ? kFamilySpecific : 0) |
                          (extended ? kHasCompatibility : 0));
  header.resize(kFixedBytes);
  if (extended) {
    numbers.write<uint32_t>(kFixedBytes + kExtensionHeaderBytes);
    numbers.write<uint32_t>(compatibility.size());
    out << '\0' << compatibility;
  }
  header.resize(size);
  return header;
}

}  // namespace

Expected<std::string> writeFatbin(ArrayRef<BundleMember> members, bool compress) {
  if (compress) return compileError("only AMD bundles can be compressed");
  constexpr uint16_t kVersion = 1;
  constexpr uint16_t kHeaderBytes = 16;
  std::vector<std::string> headers;
  uint64_t size = 0;
  for (const BundleMember& member : members) {
    size += headers.emplace_back(entryHeader(member)).size();
    size += alignTo(member.binary.size(), kAlignment);
  }

  std::string fatbin;
  fatbin.reserve(kHeaderBytes + size);
  raw_string_ostream out(fatbin);
  support::endian::Writer numbers(out, endianness::little);
  numbers.write<uint32_t>(0xBA55ED50);
  numbers.write(kVersion);
  numbers.write(kHeaderBytes);
  numbers.write(size);
  for (const auto& [header, member] : zip(headers, members)) {
    out << header << member.binary;
    fatbin.resize(alignTo(fatbin.size(), kAlignment));
  }
  return fatbin;
}

}  // namespace passmill::compiler::nvidia
