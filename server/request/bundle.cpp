// All numbers are little-endian.
//
//   offload bundle = "__CLANG_OFFLOAD_BUNDLE__" count:64 (offset:64 size:64 length:64 id)*
//                    code objects, each at a multiple of 4096
//   compressed     = "CCOB" version:16 method:16 file size:32 bundle size:32 MD5:64 zstd frame
//   fatbin         = 0xBA55ED50:32 version:16 header size:16 size:64 (entry header, cubin)*
#include "server/request/bundle.h"

#include <absl/strings/numbers.h>
#include <elf.h>
#include <openssl/evp.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "server/request/target_names.h"

namespace passmill::server {
namespace {

struct Member {
  ResolvedTarget target;
  std::string_view binary;
};

template <size_t Bits>
void put(std::string& out, uint64_t value) {
  for (size_t shift = 0; shift < Bits; shift += 8) out += static_cast<char>(value >> shift);
}

size_t roundUp(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

std::string offloadBundle(const std::vector<Member>& members) {
  constexpr size_t kAlignment = 4096;
  // The HIP runtime and Clang's tools expect a host entry, which is empty.
  std::vector<std::pair<std::string, std::string_view>> entries = {
      {"host-x86_64-unknown-linux-gnu-", ""}};
  for (const Member& member : members) {
    entries.emplace_back("hipv4-amdgcn-amd-amdhsa--" + member.target.name, member.binary);
  }
  std::string bundle = "__CLANG_OFFLOAD_BUNDLE__";
  put<64>(bundle, entries.size());
  size_t offset = bundle.size();
  for (const auto& [id, binary] : entries) offset += (3 * sizeof(uint64_t)) + id.size();
  for (const auto& [id, binary] : entries) {
    offset = roundUp(offset, kAlignment);
    put<64>(bundle, offset);
    put<64>(bundle, binary.size());
    put<64>(bundle, id.size());
    bundle += id;
    offset += binary.size();
  }
  for (const auto& [id, binary] : entries) {
    bundle.resize(roundUp(bundle.size(), kAlignment));
    bundle += binary;
  }
  return bundle;
}

absl::StatusOr<std::string> compressed(const std::string& bundle) {
  constexpr unsigned kVersion = 2;
  constexpr unsigned kZstd = 1;
  constexpr size_t kHeaderBytes = 24;
  std::string frame(ZSTD_compressBound(bundle.size()), '\0');
  const size_t size =
      ZSTD_compress(frame.data(), frame.size(), bundle.data(), bundle.size(), ZSTD_CLEVEL_DEFAULT);
  std::array<unsigned char, EVP_MAX_MD_SIZE> hash{};
  if (ZSTD_isError(size) != 0 ||
      EVP_Digest(bundle.data(), bundle.size(), hash.data(), nullptr, EVP_md5(), nullptr) != 1) {
    return absl::InternalError("cannot compress the bundle");
  }
  std::string file = "CCOB";
  put<16>(file, kVersion);
  put<16>(file, kZstd);
  put<32>(file, kHeaderBytes + size);
  put<32>(file, bundle.size());
  file.append(hash.begin(), hash.begin() + sizeof(uint64_t));
  return file.append(frame, 0, size);
}

// The contents of a section of a 64-bit ELF file. Empty if it has none, or is malformed.
std::string_view sectionOf(std::string_view elf, std::string_view name) {
  const auto slice = [&](uint64_t offset, uint64_t size) {
    return offset <= elf.size() ? elf.substr(offset, size) : std::string_view();
  };
  const auto read = [&](auto record, uint64_t offset) {
    slice(offset, sizeof record).copy(reinterpret_cast<char*>(&record), sizeof record);
    return record;
  };
  const Elf64_Ehdr file = read(Elf64_Ehdr{}, 0);
  const auto header = [&](size_t index) {
    return read(Elf64_Shdr{}, file.e_shoff + (index * sizeof(Elf64_Shdr)));
  };
  const std::string wanted = std::string(name) + '\0';
  for (size_t index = 0; index < file.e_shnum; ++index) {
    const Elf64_Shdr section = header(index);
    if (slice(header(file.e_shstrndx).sh_offset + section.sh_name, wanted.size()) == wanted) {
      return slice(section.sh_offset, section.sh_size);
    }
  }
  return {};
}

// Byte for byte what NVIDIA's fatbinary writes for a cubin.
std::string fatbinEntry(const Member& member) {
  constexpr unsigned kElf = 2;
  constexpr size_t kHeaderBytes = 64;
  constexpr uint64_t k64BitLinux = 0x11;
  constexpr uint64_t kArchSpecific = 0x100000;
  constexpr uint64_t kFamilySpecific = 0x200000;
  constexpr uint64_t kHasCompatibility = 0x1000000;
  const std::string& chip = member.target.chip;
  const uint64_t number = std::stoul(chip.substr(3));

  // From sm_100 on, the header repeats what the cubin says of the chips that can run it.
  std::string extension;
  if (const std::string_view compatibility = sectionOf(member.binary, ".nv.compat");
      number >= 100 && !compatibility.empty()) {
    put<32>(extension, kHeaderBytes + 8);
    put<32>(extension, compatibility.size());
    put<8>(extension, 0);
    extension += compatibility;
    extension.resize(roundUp(extension.size(), 8));
  }
  const size_t padded = roundUp(member.binary.size(), 8);
  std::string entry;
  put<16>(entry, kElf);
  put<16>(entry, 0x0101);
  put<32>(entry, kHeaderBytes + extension.size());
  put<64>(entry, padded);
  put<32>(entry, 0);
  put<32>(entry, extension.empty() ? 0 : kHeaderBytes);
  // The cubin's format: minor, then major.
  put<16>(entry, static_cast<unsigned char>(member.binary[EI_ABIVERSION]));
  put<16>(entry, 1);
  put<32>(entry, number);
  put<64>(entry, 0);
  put<64>(entry, k64BitLinux | (chip.ends_with('a') ? kArchSpecific : 0) |
                     (chip.ends_with('f') ? kFamilySpecific : 0) |
                     (extension.empty() ? 0 : kHasCompatibility));
  entry.resize(kHeaderBytes);
  return entry.append(extension).append(member.binary).append(padded - member.binary.size(), '\0');
}

std::string fatbin(const std::vector<Member>& members) {
  std::string entries;
  for (const Member& member : members) entries += fatbinEntry(member);
  std::string file;
  put<32>(file, 0xBA55ED50);
  put<16>(file, 1);
  put<16>(file, 16);
  put<64>(file, entries.size());
  return file + entries;
}

// Whether a runtime could match both to one device.
bool overlap(const ResolvedTarget& a, const ResolvedTarget& b) {
  if (a.chip != b.chip) return false;
  const auto withoutSigns = [](std::string name) {
    std::erase_if(name, [](char c) { return c == '+' || c == '-'; });
    return name;
  };
  return a.name == b.name || withoutSigns(a.name) != withoutSigns(b.name);
}

}  // namespace

absl::StatusOr<std::string> makeBundle(const v1::BundleRequest& request,
                                       const v1::DescribeResponse& known) {
  std::vector<Member> members;
  for (const v1::BundleRequest::Entry& entry : request.entries()) {
    absl::StatusOr<ResolvedTarget> target = resolveTarget(entry.target(), known);
    if (!target.ok()) return target.status();
    if (target->vendor == v1::VENDOR_SPIRV ||
        (!members.empty() && members.front().target.vendor != target->vendor)) {
      return absl::InvalidArgumentError("a bundle is for AMD targets or for NVIDIA targets, so " +
                                        target->name + " cannot be in this one");
    }
    if (!entry.binary().starts_with("\177ELF") || entry.binary().size() < sizeof(Elf64_Ehdr)) {
      return absl::InvalidArgumentError("the entry for " + target->name + " is not a binary");
    }
    for (const Member& other : members) {
      if (!overlap(other.target, *target)) continue;
      return absl::InvalidArgumentError("a bundle holds one binary for each device, and both " +
                                        other.target.name + " and " + target->name + " fit one");
    }
    members.push_back({*std::move(target), entry.binary()});
  }
  if (members.empty()) return absl::InvalidArgumentError("there is nothing to bundle");
  if (members.front().target.vendor == v1::VENDOR_AMD) {
    return request.compress() ? compressed(offloadBundle(members)) : offloadBundle(members);
  }
  if (request.compress()) return absl::InvalidArgumentError("only AMD bundles can be compressed");
  return fatbin(members);
}

}  // namespace passmill::server
