// All numbers are little-endian, and their widths are in bits.
//
//   offload bundle = "__CLANG_OFFLOAD_BUNDLE__" count:64 (offset:64 size:64 length:64 id)*
//                    code objects, each at a multiple of 4096
//   compressed     = "CCOB" version:16 method:16 file size:32 bundle size:32 MD5:64 zstd frame
#include "compiler/targets/amd/bundle.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Compression.h>
#include <llvm/Support/EndianStream.h>
#include <llvm/Support/MD5.h>

#include <vector>

namespace passmill::compiler::amd {

using namespace llvm;

namespace {

std::string uncompressed(ArrayRef<BundleMember> members) {
  constexpr StringRef kMagic = "__CLANG_OFFLOAD_BUNDLE__";
  constexpr uint64_t kAlignment = 4096;
  // The HIP runtime and Clang's tools expect a host entry, which is empty.
  std::vector<std::pair<std::string, StringRef>> entries = {{"host-x86_64-unknown-linux-gnu-", ""}};
  for (const BundleMember& member : members) {
    entries.emplace_back("hipv4-amdgcn-amd-amdhsa--" + member.target.str(), member.binary);
  }
  uint64_t offset = kMagic.size() + sizeof(uint64_t);
  for (const auto& [id, binary] : entries) offset += (3 * sizeof(uint64_t)) + id.size();

  std::string bundle;
  raw_string_ostream out(bundle);
  support::endian::Writer numbers(out, endianness::little);
  out << kMagic;
  numbers.write<uint64_t>(entries.size());
  for (const auto& [id, binary] : entries) {
    offset = alignTo(offset, kAlignment);
    numbers.write<uint64_t>(offset);
    numbers.write<uint64_t>(binary.size());
    numbers.write<uint64_t>(id.size());
    out << id;
    offset += binary.size();
  }
  bundle.reserve(offset);
  for (const auto& [id, binary] : entries) {
    bundle.resize(alignTo(bundle.size(), kAlignment));
    bundle += binary;
  }
  return bundle;
}

std::string compressed(StringRef bundle) {
  constexpr uint16_t kVersion = 2;
  constexpr uint16_t kZstd = 1;
  constexpr size_t kHeaderBytes = 24;
  // zstd's default, and Clang's for a bundle.
  constexpr int kLevel = 3;
  SmallVector<uint8_t, 0> frame;
  compression::zstd::compress(arrayRefFromStringRef(bundle), frame, kLevel);

  std::string file;
  raw_string_ostream out(file);
  support::endian::Writer numbers(out, endianness::little);
  out << "CCOB";
  numbers.write(kVersion);
  numbers.write(kZstd);
  numbers.write<uint32_t>(kHeaderBytes + frame.size());
  numbers.write<uint32_t>(bundle.size());
  numbers.write<uint64_t>(MD5Hash(bundle));
  out << toStringRef(frame);
  return file;
}

}  // namespace

Expected<std::string> writeOffloadBundle(ArrayRef<BundleMember> members, bool compress) {
  return compress ? compressed(uncompressed(members)) : uncompressed(members);
}

}  // namespace passmill::compiler::amd
