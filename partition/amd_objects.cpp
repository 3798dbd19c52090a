// Makes the objects of a module's parts link to what the whole module's object would have given.
#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "partition/amd_metadata.h"
#include "partition/elf_copies.h"
#include "partition/ir_text.h"

namespace passmill::partition {
namespace {

using Section = ElfObject::Section;
using Symbol = ElfObject::Symbol;

constexpr uint32_t kMetadataNote = 32;
// With its padding.
constexpr std::string_view kNoteOwner("AMDGPU\0\0", 8);

size_t padded(size_t size) { return (size + 3) / 4 * 4; }

// Removes the metadata from a section of notes, and returns it.
std::string takeMetadata(std::string& notes) {
  Elf64_Nhdr note;
  for (size_t at = 0; at + sizeof note <= notes.size();) {
    std::memcpy(&note, &notes[at], sizeof note);
    const size_t start = at + sizeof note + padded(note.n_namesz);
    const size_t end = start + padded(note.n_descsz);
    if (end <= notes.size() && note.n_type == kMetadataNote) {
      std::string metadata = notes.substr(start, note.n_descsz);
      notes.erase(at, end - at);
      return metadata;
    }
    at = end;
  }
  return {};
}

// Moves all the objects' kernels into the first one's note. Readers differ in what they make of
// several notes, and some take only the first.
absl::Status mergeNotes(std::span<ElfObject> objects) {
  std::vector<std::string> metadata;
  std::string* first = nullptr;
  for (ElfObject& object : objects) {
    std::string& found = metadata.emplace_back();
    for (Section& section : object.sections) {
      if (section.header.sh_type != SHT_NOTE || !found.empty()) continue;
      found = takeMetadata(section.bytes);
      if (first == nullptr && !found.empty()) first = &section.bytes;
    }
  }
  if (first == nullptr) return absl::InvalidArgumentError("the code object has no metadata");
  const absl::StatusOr<std::string> merged = mergeMetadata(metadata);
  if (!merged.ok()) return merged.status();
  const Elf64_Nhdr note = {.n_namesz = sizeof "AMDGPU",
                           .n_descsz = static_cast<uint32_t>(merged->size()),
                           .n_type = kMetadataNote};
  first->append(reinterpret_cast<const char*>(&note), sizeof note)
      .append(kNoteOwner)
      .append(*merged);
  first->resize(padded(first->size()));
  return absl::OkStatus();
}

// The back end pads the end of an object's code with a kilobyte that the GPU may prefetch. Removes
// that and returns it.
std::string takeEndPadding(ElfObject& object) {
  const auto text = std::ranges::find(object.sections, ".text", &Section::name);
  if (text == object.sections.end()) return {};
  uint64_t end = 0;
  for (const Symbol& symbol : object.symbols) {
    if (symbol.entry.st_shndx == text - object.sections.begin())
      end = std::max(end, symbol.entry.st_value + symbol.entry.st_size);
  }
  std::string padding = text->bytes.substr(std::min(end, text->bytes.size()));
  text->bytes.resize(text->bytes.size() - padding.size());
  return padding;
}

// In the middle of a code object, the next part's code does as well as padding.
void padOnlyTheEnd(std::span<ElfObject> objects) {
  std::string padding;
  for (ElfObject& object : objects) padding = takeEndPadding(object);
  Section* last = nullptr;
  for (Section& section : objects.back().sections) {
    if (section.name.starts_with(".text") && (section.header.sh_flags & SHF_EXCLUDE) == 0)
      last = &section;
  }
  if (last != nullptr) last->bytes += padding;
}

// A copy of a function that is not merged was compiled for its own part's registers and workgroup
// memory, so the linker must not take one for another.
void keepFunctionsApart(std::span<ElfObject> objects) {
  std::set<std::string_view> defined;
  for (ElfObject& object : objects) {
    std::set<std::string_view> copies;
    for (Symbol& symbol : object.symbols) {
      if (symbol.type() != STT_FUNC || !symbol.inSection()) continue;
      if (defined.insert(symbol.name).second) continue;
      symbol.bind(STB_LOCAL);
      copies.insert(symbol.name);
    }
    for (Section& group : object.sections) {
      if (group.header.sh_type == SHT_GROUP && !group.bytes.empty() &&
          copies.contains(object.symbols[group.header.sh_info].name)) {
        group.bytes[0] &= ~GRP_COMDAT;
      }
    }
  }
}

// Each object has symbols for the most registers that any of its functions takes.
void mergeMaximums(std::span<ElfObject> objects) {
  std::map<std::string_view, Elf64_Sym*> first;
  for (ElfObject& object : objects) {
    for (Symbol& symbol : object.symbols) {
      if (symbol.entry.st_shndx != SHN_ABS || !symbol.name.starts_with("amdgpu.max_")) continue;
      const auto [known, added] = first.try_emplace(symbol.name, &symbol.entry);
      known->second->st_value = std::max(known->second->st_value, symbol.entry.st_value);
      symbol.dropped = !added;
    }
  }
}

}  // namespace

absl::Status prepareForLink(std::span<std::string> objects) {
  std::vector<ElfObject> parts;
  for (const std::string& object : objects) {
    absl::StatusOr<ElfObject> part = ElfObject::read(object);
    if (!part.ok()) return part.status();
    parts.push_back(*std::move(part));
  }
  if (absl::Status merged = mergeNotes(parts); !merged.ok()) return merged;
  mergeCopies(parts);
  keepFunctionsApart(parts);
  mergeMaximums(parts);
  padOnlyTheEnd(parts);
  for (size_t index = 0; index < parts.size(); ++index)
    objects[index] = std::move(parts[index]).write();
  return absl::OkStatus();
}

}  // namespace passmill::partition
