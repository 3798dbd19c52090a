#pragma once

#include <absl/status/statusor.h>
#include <elf.h>

#include <string>
#include <string_view>
#include <vector>

namespace passmill::partition {

// A relocatable 64-bit ELF file, taken apart so that it can be changed. Every index in it is valid.
struct ElfObject {
  struct Section {
    Elf64_Shdr header;
    std::string name;
    std::string bytes;
    // Instead of the bytes, in a section of relocations.
    std::vector<Elf64_Rela> relocations;
  };
  struct Symbol {
    Elf64_Sym entry;
    std::string name;
    // It is not written, unless something refers to it.
    bool dropped = false;

    [[nodiscard]] unsigned binding() const { return ELF64_ST_BIND(entry.st_info); }
    [[nodiscard]] unsigned type() const { return ELF64_ST_TYPE(entry.st_info); }
    [[nodiscard]] bool inSection() const {
      return entry.st_shndx != SHN_UNDEF && entry.st_shndx < SHN_LORESERVE;
    }
    void bind(unsigned binding) { entry.st_info = ELF64_ST_INFO(binding, type()); }
  };

  static absl::StatusOr<ElfObject> read(std::string_view file);
  // The symbols may be in any order.
  std::string write() &&;

  Elf64_Ehdr header;
  std::vector<Section> sections;
  std::vector<Symbol> symbols;
};

}  // namespace passmill::partition
