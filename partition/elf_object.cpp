#include "partition/elf_object.h"

#include <algorithm>
#include <cstring>
#include <span>

namespace passmill::partition {
namespace {

// LLVM's list of the symbols whose address matters, by their indexes.
constexpr uint32_t kAddressSignificance = 0x6fff4c03;

template <typename Record>
std::vector<Record> recordsIn(std::string_view bytes) {
  std::vector<Record> records(bytes.size() / sizeof(Record));
  bytes.copy(reinterpret_cast<char*>(records.data()), records.size() * sizeof(Record));
  return records;
}

template <typename Record>
std::string bytesOf(const std::vector<Record>& records) {
  return {reinterpret_cast<const char*>(records.data()), records.size() * sizeof(Record)};
}

std::string stringAt(std::string_view table, size_t offset) {
  table.remove_prefix(std::min(offset, table.size()));
  return std::string(table.substr(0, table.find('\0')));
}

bool holds(std::string_view file, uint64_t offset, uint64_t size) {
  return offset <= file.size() && size <= file.size() - offset;
}

bool readSections(std::string_view file, ElfObject& object) {
  const size_t table_size = object.header.e_shnum * sizeof(Elf64_Shdr);
  if (!holds(file, object.header.e_shoff, table_size)) return false;
  if (object.header.e_shstrndx >= object.header.e_shnum) return false;
  for (const auto& header : recordsIn<Elf64_Shdr>(file.substr(object.header.e_shoff, table_size))) {
    ElfObject::Section& section = object.sections.emplace_back();
    section.header = header;
    if (header.sh_type == SHT_NOBITS) continue;
    if (header.sh_type == SHT_REL || !holds(file, header.sh_offset, header.sh_size)) return false;
    section.bytes = file.substr(header.sh_offset, header.sh_size);
    if (header.sh_type == SHT_RELA) section.relocations = recordsIn<Elf64_Rela>(section.bytes);
  }
  for (ElfObject::Section& section : object.sections) {
    section.name =
        stringAt(object.sections[object.header.e_shstrndx].bytes, section.header.sh_name);
  }
  return true;
}

bool readSymbols(ElfObject& object) {
  const auto table = std::ranges::find(object.sections, uint32_t{SHT_SYMTAB},
                                       [](const auto& section) { return section.header.sh_type; });
  if (table == object.sections.end() || table->header.sh_link >= object.sections.size())
    return false;
  for (const auto& entry : recordsIn<Elf64_Sym>(table->bytes)) {
    object.symbols.push_back(
        {.entry = entry,
         .name = stringAt(object.sections[table->header.sh_link].bytes, entry.st_name)});
    if (object.symbols.back().inSection() && entry.st_shndx >= object.sections.size()) return false;
  }
  return std::ranges::all_of(object.sections, [&](const ElfObject::Section& section) {
    if (section.header.sh_type == SHT_GROUP) return section.header.sh_info < object.symbols.size();
    return std::ranges::all_of(section.relocations, [&](const Elf64_Rela& relocation) {
      return ELF64_R_SYM(relocation.r_info) < object.symbols.size();
    });
  });
}

// ELF wants the local symbols first, so the others' indexes change.
void writeSymbols(ElfObject& object) {
  for (const ElfObject::Section& section : object.sections) {
    if (section.header.sh_type == SHT_GROUP) object.symbols[section.header.sh_info].dropped = false;
    for (const Elf64_Rela& relocation : section.relocations)
      object.symbols[ELF64_R_SYM(relocation.r_info)].dropped = false;
  }
  std::vector<Elf64_Sym> table;
  std::vector<uint32_t> moved_to(object.symbols.size());
  const auto append = [&](bool local) {
    for (size_t index = 0; index < object.symbols.size(); ++index) {
      const ElfObject::Symbol& symbol = object.symbols[index];
      if (symbol.dropped || (symbol.binding() == STB_LOCAL) != local) continue;
      moved_to[index] = table.size();
      table.push_back(symbol.entry);
    }
  };
  append(/*local=*/true);
  const size_t locals = table.size();
  append(/*local=*/false);

  for (ElfObject::Section& section : object.sections) {
    Elf64_Shdr& header = section.header;
    if (header.sh_type == SHT_SYMTAB) {
      section.bytes = bytesOf(table);
      header.sh_info = locals;
    } else if (header.sh_type == SHT_GROUP) {
      header.sh_info = moved_to[header.sh_info];
    } else if (header.sh_type == SHT_RELA) {
      for (Elf64_Rela& each : section.relocations)
        each.r_info = ELF64_R_INFO(moved_to[ELF64_R_SYM(each.r_info)], ELF64_R_TYPE(each.r_info));
      section.bytes = bytesOf(section.relocations);
    } else if (header.sh_type == kAddressSignificance) {
      // This tells lld that the list is out of date.
      header.sh_link = 0;
    }
  }
}

}  // namespace

absl::StatusOr<ElfObject> ElfObject::read(std::string_view file) {
  ElfObject object{};
  if (file.size() >= sizeof object.header && file.starts_with(ELFMAG "\2\1")) {
    std::memcpy(&object.header, file.data(), sizeof object.header);
    if (object.header.e_type == ET_REL && readSections(file, object) && readSymbols(object))
      return object;
  }
  return absl::InvalidArgumentError("a part is not a sound relocatable ELF object");
}

std::string ElfObject::write() && {
  writeSymbols(*this);
  std::string file(sizeof header, '\0');
  const auto align = [&] { file.append(-file.size() % alignof(Elf64_Shdr), '\0'); };
  std::vector<Elf64_Shdr> table;
  for (Section& section : sections) {
    align();
    if (section.header.sh_type != SHT_NULL) section.header.sh_offset = file.size();
    if (section.header.sh_type != SHT_NOBITS) section.header.sh_size = section.bytes.size();
    file += section.bytes;
    table.push_back(section.header);
  }
  align();
  header.e_shoff = file.size();
  std::memcpy(file.data(), &header, sizeof header);
  return file + bytesOf(table);
}

}  // namespace passmill::partition
