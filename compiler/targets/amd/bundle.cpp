// A compressed bundle has little-endian numbers of these widths in bits:
//
//   "CCOB" version:16 method:16 file size:32 bundle size:32 MD5:64 zstd frame
#include "compiler/targets/amd/bundle.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Compression.h>
#include <llvm/Support/EndianStream.h>
#include <llvm/Support/MD5.h>

#include <vector>

#include "support/offload_bundle.h"

namespace passmill::compiler::amd {

using namespace llvm;

namespace {

std::string uncompressed(ArrayRef<BundleMember> members) {
  // The HIP runtime and Clang's tools expect a host entry, which is empty.
  std::vector<OffloadEntry> entries = {{"host-x86_64-unknown-linux-gnu-", ""}};
  for (const BundleMember& member : members) {
    entries.push_back({"hipv4-amdgcn-amd-amdhsa--" + member.target.str(), member.binary});
  }
  return packOffloadBundle(entries);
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
