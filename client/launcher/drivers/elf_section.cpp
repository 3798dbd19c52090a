#include "client/launcher/drivers/elf_section.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <tuple>
#include <vector>

namespace passmill::launcher {
namespace {

constexpr uint64_t kMaxAlignment = 1 << 24;

template <class T>
T readAt(std::string_view bytes, uint64_t offset) {
  T value{};
  if (offset <= bytes.size() && sizeof value <= bytes.size() - offset) {
    std::memcpy(&value, bytes.data() + offset, sizeof value);
  }
  return value;
}

uint64_t bytesInFile(const Elf64_Shdr& section) {
  return section.sh_type == SHT_NOBITS || section.sh_type == SHT_NULL ? 0 : section.sh_size;
}

// Empty unless it is a 64-bit, little-endian object that ends with this table.
std::vector<Elf64_Shdr> readSections(std::string_view object) {
  const auto header = readAt<Elf64_Ehdr>(object, 0);
  // With very many sections, the first one holds their number.
  const uint64_t count =
      header.e_shnum != 0 ? header.e_shnum : readAt<Elf64_Shdr>(object, header.e_shoff).sh_size;
  if (!object.starts_with(ELFMAG "\2\1") || header.e_type != ET_REL || header.e_phnum != 0 ||
      count > object.size() || header.e_shoff > object.size() ||
      header.e_shoff + (count * sizeof(Elf64_Shdr)) != object.size()) {
    return {};
  }
  std::vector<Elf64_Shdr> sections(count);
  for (uint64_t i = 0; i < count; ++i) {
    const auto& section = sections[i] =
        readAt<Elf64_Shdr>(object, header.e_shoff + (i * sizeof(Elf64_Shdr)));
    if (section.sh_offset > header.e_shoff || section.sh_addralign > kMaxAlignment ||
        bytesInFile(section) > header.e_shoff - section.sh_offset) {
      return {};
    }
  }
  return sections;
}

void pad(std::string& bytes, uint64_t alignment) {
  if (alignment > 1) bytes.resize((bytes.size() + alignment - 1) / alignment * alignment);
}

void growSymbols(std::string& table, size_t section, uint64_t old_size, uint64_t new_size) {
  for (size_t at = 0; at + sizeof(Elf64_Sym) <= table.size(); at += sizeof(Elf64_Sym)) {
    auto symbol = readAt<Elf64_Sym>(table, at);
    if (symbol.st_shndx == section && symbol.st_size == old_size) symbol.st_size = new_size;
    std::memcpy(&table[at], &symbol, sizeof symbol);
  }
}

}  // namespace

std::optional<std::string> replaceSection(std::string_view object, std::string_view placeholder,
                                          std::string_view contents) {
  std::vector<Elf64_Shdr> sections = readSections(object);
  const auto bytesOf = [&](const Elf64_Shdr& section) {
    return object.substr(section.sh_offset, bytesInFile(section));
  };
  const auto isIt = [&](const Elf64_Shdr& section) { return bytesOf(section) == placeholder; };
  const auto index = static_cast<size_t>(std::ranges::find_if(sections, isIt) - sections.begin());
  if (std::ranges::count_if(sections, isIt) != 1 || index >= SHN_LORESERVE ||
      sections[index].sh_offset < sizeof(Elf64_Ehdr)) {
    return std::nullopt;
  }

  std::vector<size_t> in_file_order(sections.size() - 1);
  std::iota(in_file_order.begin(), in_file_order.end(), 1);
  std::ranges::sort(in_file_order, {}, [&](size_t i) {
    return std::tuple(sections[i].sh_offset, bytesInFile(sections[i]) != 0, i);
  });
  std::string result(object.substr(0, sizeof(Elf64_Ehdr)));
  for (const size_t i : in_file_order) {
    Elf64_Shdr& section = sections[i];
    std::string bytes(i == index ? contents : bytesOf(section));
    if (section.sh_type == SHT_SYMTAB)
      growSymbols(bytes, index, placeholder.size(), contents.size());
    pad(result, section.sh_addralign);
    section.sh_offset = result.size();
    if (i == index) section.sh_size = bytes.size();
    result += bytes;
  }
  pad(result, alignof(Elf64_Shdr));
  auto header = readAt<Elf64_Ehdr>(object, 0);
  header.e_shoff = result.size();
  std::memcpy(result.data(), &header, sizeof header);
  return result.append(reinterpret_cast<const char*>(sections.data()),
                       sections.size() * sizeof(Elf64_Shdr));
}

}  // namespace passmill::launcher
