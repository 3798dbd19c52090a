// IR text, as LLVM prints it, divided into its top-level entities. Only the references between them
// are parsed, so the reader does not depend on the instructions and attributes of one version.
#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "partition/graph.h"

namespace passmill::partition {

// A piece of an entity's text that names another entity, or that a part leaves out.
struct Reference {
  enum class Kind : uint8_t { kGlobal, kType, kAttributes, kMetadata, kOmitted };

  std::string_view text;
  Kind kind;
  // An index into the list of that kind.
  Id target = 0;
};

struct Entity {
  // Without its sigil, and with its quotes and escapes.
  std::string_view name;
  // All of it, without the last line's end.
  std::string_view text;
  // In their order. The entity's own name is among them.
  std::vector<Reference> references;
};

struct IrModule {
  // Nothing if the text has anything that a part could not carry. The result points into `text`.
  static std::optional<IrModule> read(std::string_view text);

  [[nodiscard]] bool isAmd() const { return triple.starts_with("amdgcn-"); }

  std::string_view triple;
  // The lines with the triple and the data layout.
  std::vector<std::string_view> target_lines;
  // Functions and variables.
  std::vector<Entity> globals;
  std::unordered_map<std::string_view, Id> global_ids;
  std::vector<Entity> types;
  std::vector<Entity> attributes;
  std::vector<Entity> metadata;
  // Named metadata.
  std::vector<Entity> lists;
  // Their lines, by their names.
  std::unordered_map<std::string_view, std::string_view> comdats;
};

// The length of the name that `text` starts with, quoted or not.
size_t nameLength(std::string_view text);

// Whether a name is only a place in the numbering of what has none.
bool isNumber(std::string_view name);

// Whether the word stands in `text` outside names and strings.
bool hasWord(std::string_view text, std::string_view word);

// The first line of a function, or all of a variable, in the pieces before and after its name.
struct Heading {
  explicit Heading(const Entity& global);

  [[nodiscard]] bool isFunction() const { return !before.empty(); }
  // Whether this linkage, calling convention or other keyword is in it.
  [[nodiscard]] bool says(std::string_view word) const {
    return hasWord(isFunction() ? before : after, word);
  }

  // Of a variable, such as "addrspace(1)". Empty for the default.
  [[nodiscard]] std::string_view addressSpace() const;

  std::string_view before;
  std::string_view after;
};

// Null if it has none.
const Reference* attributeGroupOf(const Entity& global);
// That group's text, or nothing.
std::string_view attributesOf(const IrModule& module, const Entity& global);

}  // namespace passmill::partition
