#include "partition/elf_copies.h"

#include <algorithm>
#include <map>

#include "partition/part_names.h"

namespace passmill::partition {
namespace {

using Section = ElfObject::Section;
using Symbol = ElfObject::Symbol;

// A variable or a function that is alone in its section.
struct Copy {
  ElfObject* object;
  Symbol* symbol;
  Section* section;
  // Null if the section has none.
  const Section* relocations;
};

std::vector<Copy> copiesIn(ElfObject& object) {
  std::map<uint32_t, std::vector<Symbol*>> by_section;
  for (Symbol& symbol : object.symbols) {
    if (symbol.inSection() && symbol.type() != STT_SECTION &&
        object.sections[symbol.entry.st_shndx].name.find(kOneCopySection) != std::string::npos) {
      by_section[symbol.entry.st_shndx].push_back(&symbol);
    }
  }
  std::map<uint32_t, const Section*> relocations;
  for (const Section& section : object.sections) {
    if (section.header.sh_type == SHT_RELA) relocations[section.header.sh_info] = &section;
  }
  std::vector<Copy> copies;
  for (const auto& [index, symbols] : by_section) {
    // The linker drops a ".L" symbol only while it is local.
    if (symbols.size() != 1 || symbols[0]->entry.st_value != 0 ||
        symbols[0]->name.starts_with(".L"))
      continue;
    copies.push_back({.object = &object,
                      .symbol = symbols[0],
                      .section = &object.sections[index],
                      .relocations = relocations[index]});
  }
  return copies;
}

// The assembler refers to a local symbol by its section. This names the symbol instead.
void referByName(ElfObject& object, std::span<const Copy> copies) {
  std::map<uint32_t, uint64_t> by_section;
  for (const Copy& copy : copies)
    by_section[copy.symbol->entry.st_shndx] = copy.symbol - object.symbols.data();
  for (Section& section : object.sections) {
    for (Elf64_Rela& each : section.relocations) {
      const auto found = by_section.find(object.symbols[ELF64_R_SYM(each.r_info)].entry.st_shndx);
      if (found != by_section.end())
        each.r_info = ELF64_R_INFO(found->second, ELF64_R_TYPE(each.r_info));
    }
  }
}

bool areSame(const Copy& a, const Copy& b) {
  if (a.section->bytes != b.section->bytes || a.symbol->entry.st_size != b.symbol->entry.st_size)
    return false;
  if (a.relocations == nullptr || b.relocations == nullptr) return a.relocations == b.relocations;
  return std::ranges::equal(a.relocations->relocations, b.relocations->relocations,
                            [&](const Elf64_Rela& x, const Elf64_Rela& y) {
                              const Symbol& one = a.object->symbols[ELF64_R_SYM(x.r_info)];
                              const Symbol& other = b.object->symbols[ELF64_R_SYM(y.r_info)];
                              // The other refers to what some earlier object defines.
                              return x.r_offset == y.r_offset && x.r_addend == y.r_addend &&
                                     ELF64_R_TYPE(x.r_info) == ELF64_R_TYPE(y.r_info) &&
                                     one.name == other.name && one.binding() != STB_LOCAL &&
                                     other.entry.st_shndx == SHN_UNDEF;
                            });
}

void replace(const Copy& copy, const Copy& kept) {
  // Each part's optimizer may have raised it.
  uint64_t& alignment = kept.section->header.sh_addralign;
  alignment = std::max(alignment, copy.section->header.sh_addralign);
  for (Symbol* symbol : {kept.symbol, copy.symbol}) {
    if (symbol->binding() != STB_LOCAL) continue;
    // The linker makes a hidden symbol local again.
    symbol->bind(STB_GLOBAL);
    symbol->entry.st_other = STV_HIDDEN;
  }
  copy.section->header.sh_flags |= SHF_EXCLUDE;
  copy.symbol->entry.st_shndx = SHN_UNDEF;
  copy.symbol->entry.st_size = 0;
}

}  // namespace

void mergeCopies(std::span<ElfObject> objects) {
  std::map<std::string_view, Copy> first;
  for (ElfObject& object : objects) {
    std::vector<Copy> copies = copiesIn(object);
    referByName(object, copies);
    // Two functions are the same only once what they refer to is.
    const auto merge = [&](const Copy& copy) {
      const auto kept = first.find(copy.symbol->name);
      if (kept == first.end() || !areSame(kept->second, copy)) return false;
      replace(copy, kept->second);
      return true;
    };
    while (std::erase_if(copies, merge) > 0) {
    }
    for (const Copy& copy : copies) first.try_emplace(copy.symbol->name, copy);
  }
}

}  // namespace passmill::partition
