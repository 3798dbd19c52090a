#include "support/offload_bundle.h"

#include <cstdint>

namespace passmill {
namespace {

constexpr std::string_view kMagic = "__CLANG_OFFLOAD_BUNDLE__";

struct Header {
  uint64_t offset;
  uint64_t size;
  uint64_t id_size;
};

uint64_t aligned(uint64_t offset) {
  constexpr uint64_t kAlignment = 4096;
  return (offset + kAlignment - 1) / kAlignment * kAlignment;
}

template <class Plain>
void put(std::string& bytes, const Plain& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

template <class Plain>
bool take(std::string_view& bytes, Plain& value) {
  if (bytes.size() < sizeof value) return false;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  bytes.remove_prefix(sizeof value);
  return true;
}

}  // namespace

std::string packOffloadBundle(std::span<const OffloadEntry> entries) {
  std::string bundle(kMagic);
  put(bundle, uint64_t{entries.size()});
  uint64_t offset = bundle.size();
  for (const OffloadEntry& entry : entries) offset += sizeof(Header) + entry.id.size();
  for (const auto& [id, contents] : entries) {
    offset = aligned(offset);
    put(bundle, Header{.offset = offset, .size = contents.size(), .id_size = id.size()});
    bundle += id;
    offset += contents.size();
  }
  bundle.reserve(offset);
  for (const OffloadEntry& entry : entries) {
    bundle.resize(aligned(bundle.size()));
    bundle += entry.contents;
  }
  return bundle;
}

std::vector<OffloadEntry> unpackOffloadBundle(std::string_view bundle) {
  if (!bundle.starts_with(kMagic)) return {};
  std::string_view rest = bundle.substr(kMagic.size());
  std::vector<OffloadEntry> entries;
  uint64_t count = 0;
  uint64_t end = 0;
  take(rest, count);
  for (Header header{}; entries.size() < count; end = header.offset + header.size) {
    if (!take(rest, header) || header.id_size > rest.size() || header.offset < end ||
        header.offset > bundle.size() || header.size > bundle.size() - header.offset) {
      return {};
    }
    entries.push_back({.id = std::string(rest.substr(0, header.id_size)),
                       .contents = bundle.substr(header.offset, header.size)});
    rest.remove_prefix(header.id_size);
  }
  if (packOffloadBundle(entries) != bundle) return {};
  return entries;
}

}  // namespace passmill
