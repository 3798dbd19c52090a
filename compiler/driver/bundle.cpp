#include "compiler/driver/bundle.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/BinaryFormat/ELF.h>

#include <vector>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/targets/vendor.h"

namespace passmill::compiler {

using namespace llvm;

namespace {

// Null if the vendor has no bundles.
decltype(Vendor::writeBundle) writerFor(v1::Vendor id) {
  const ArrayRef<const Vendor*> all = vendors();
  const auto* vendor = find_if(all, [&](const Vendor* other) { return idOf(*other) == id; });
  return vendor != all.end() ? (*vendor)->writeBundle : nullptr;
}

// Such as "for AMD targets or for NVIDIA targets".
std::string kindsOfBundle() {
  std::vector<std::string> kinds;
  for (const Vendor* vendor : vendors()) {
    if (vendor->writeBundle != nullptr) kinds.push_back("for " + vendor->name.str() + " targets");
  }
  return join(kinds, " or ");
}

// Whether a runtime could match both to one device. A feature that a target leaves out may be on or
// off, so two targets of one chip are apart only if they name the same features and differ in one.
bool overlap(StringRef a, StringRef b) {
  if (a.split(':').first != b.split(':').first) return false;
  const auto withoutSigns = [](std::string name) {
    std::erase_if(name, [](char c) { return c == '+' || c == '-'; });
    return name;
  };
  return a == b || withoutSigns(a.str()) != withoutSigns(b.str());
}

}  // namespace

Expected<std::string> makeBundle(const worker::Bundle& bundle, StringRef binaries) {
  if (bundle.members().empty()) return compileError("there is nothing to bundle");
  const v1::Vendor vendor = bundle.members(0).vendor();
  const auto write = writerFor(vendor);
  std::vector<BundleMember> members;
  for (const worker::Bundle::Member& member : bundle.members()) {
    const StringRef binary = binaries.take_front(member.size());
    binaries = binaries.drop_front(binary.size());
    if (write == nullptr || member.vendor() != vendor) {
      return compileError("a bundle is " + kindsOfBundle() + ", so " + member.target() +
                          " cannot be in this one");
    }
    if (!binary.starts_with(ELF::ElfMagic) || binary.size() < sizeof(ELF::Elf64_Ehdr)) {
      return compileError("the entry for " + member.target() + " is not a binary");
    }
    for (const BundleMember& other : members) {
      if (!overlap(other.target, member.target())) continue;
      return compileError("a bundle holds one binary for each device, and both " + other.target +
                          " and " + member.target() + " fit one");
    }
    members.push_back({.target = member.target(), .binary = binary});
  }
  return write(members, bundle.compress());
}

}  // namespace passmill::compiler
