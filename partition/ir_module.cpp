#include "partition/ir_module.h"

#include <algorithm>
#include <array>

#include "support/lines.h"

namespace passmill::partition {
namespace {

using CharacterSet = std::array<bool, 256>;

constexpr CharacterSet setOf(std::string_view characters) {
  CharacterSet set{};
  for (const char c : characters) set[static_cast<unsigned char>(c)] = true;
  return set;
}

constexpr CharacterSet kInName =
    setOf("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-$._");
constexpr CharacterSet kSigils = setOf("\";@%#!");

bool isIn(const CharacterSet& set, char c) { return set[static_cast<unsigned char>(c)]; }

std::string_view nameAt(std::string_view text, size_t at) {
  return text.substr(at, nameLength(text.substr(at)));
}

class Reader {
 public:
  std::optional<IrModule> read(std::string_view text) && {
    while (!text.empty()) {
      if (!takeEntity(text)) return std::nullopt;
    }
    for (auto* entities : {&module_.globals, &module_.types, &module_.attributes, &module_.metadata,
                           &module_.lists}) {
      for (Entity& entity : *entities) {
        if (!findReferences(entity)) return std::nullopt;
      }
    }
    return std::move(module_);
  }

 private:
  using Ids = std::unordered_map<std::string_view, Id>;

  static bool add(std::vector<Entity>& entities, Ids& ids, std::string_view text, size_t sigil) {
    if (sigil == kNone) return false;
    const std::string_view name = nameAt(text, sigil + 1);
    entities.push_back({.name = name, .text = text, .references = {}});
    return !name.empty() && ids.try_emplace(name, entities.size() - 1).second;
  }

  // The '@' of a function's name. A quoted type may come before it.
  static size_t sigilIn(std::string_view line) {
    size_t at = line.find_first_of("@\"");
    while (at != kNone && line[at] == '"')
      at = line.find_first_of("@\"", at + std::max<size_t>(nameLength(line.substr(at)), 1));
    return at;
  }

  bool takeEntity(std::string_view& text) {
    const std::string_view start = text;
    const std::string_view line = takeLine(text);
    if (line.empty() || line.starts_with(';') || line.starts_with("source_filename = "))
      return true;
    if (line.starts_with("define ")) {
      const size_t end = start.find("\n}\n");
      if (end == kNone || !line.ends_with(" {")) return false;
      text = start.substr(end + 3);
      return add(module_.globals, module_.global_ids, start.substr(0, end + 2), sigilIn(line));
    }
    if (line.starts_with("declare ") || line.starts_with('@'))
      return add(module_.globals, module_.global_ids, line, sigilIn(line));
    if (line.starts_with('%')) return add(module_.types, type_ids_, line, 0);
    if (line.starts_with("attributes #"))
      return add(module_.attributes, attribute_ids_, line, line.find('#'));
    if (line.starts_with('!')) {
      return isNumber(line.substr(1)) ? add(module_.metadata, metadata_ids_, line, 0)
                                      : add(module_.lists, list_ids_, line, 0);
    }
    if (line.starts_with('$')) return module_.comdats.try_emplace(nameAt(line, 1), line).second;
    if (constexpr std::string_view kTriple = "target triple = \""; line.starts_with(kTriple))
      module_.triple = line.substr(kTriple.size());
    module_.target_lines.push_back(line);
    return line.starts_with("target ");
  }

  bool findReferences(Entity& entity) const {
    const std::string_view text = entity.text;
    for (size_t at = 0; at < text.size();) {
      if (!isIn(kSigils, text[at])) {
        ++at;
      } else if (text[at] == ';') {
        at = text.find('\n', at);
      } else {
        const size_t length =
            text[at] == '"' ? nameLength(text.substr(at)) : addReference(entity, at);
        if (length == 0) return false;
        at += length;
      }
    }
    return true;
  }

  // Returns how much text it took, or 0 if that names nothing in the module.
  size_t addReference(Entity& entity, size_t at) const {
    using enum Reference::Kind;
    const std::string_view text = entity.text;
    const std::string_view name = nameAt(text, at + 1);
    const size_t length = name.size() + 1;
    const auto refer = [&](Reference::Kind kind, const Ids& ids) -> size_t {
      const auto found = ids.find(name);
      if (found == ids.end()) return 0;
      entity.references.push_back(
          {.text = text.substr(at, length), .kind = kind, .target = found->second});
      return length;
    };
    if (text[at] == '@') return refer(kGlobal, module_.global_ids);
    if (text[at] == '%') {
      // A number is nearly always a value, and cannot be told from a type without the grammar.
      if (!isNumber(name)) refer(kType, type_ids_);
      return length;
    }
    if (isNumber(name))
      return text[at] == '#' ? refer(kAttributes, attribute_ids_) : refer(kMetadata, metadata_ids_);
    constexpr std::string_view kOffsets = ", !srcloc !";
    if (name == "srcloc" && at >= 2 && text.substr(at - 2).starts_with(kOffsets)) {
      const size_t size = kOffsets.size() + nameLength(text.substr(at - 2 + kOffsets.size()));
      entity.references.push_back({.text = text.substr(at - 2, size), .kind = kOmitted});
      return size - 2;
    }
    return length;
  }

  IrModule module_;
  Ids type_ids_;
  Ids attribute_ids_;
  Ids metadata_ids_;
  Ids list_ids_;
};

}  // namespace

std::optional<IrModule> IrModule::read(std::string_view text) { return Reader().read(text); }

size_t nameLength(std::string_view text) {
  // A quote within a string is written \22. An unfinished string has the length 0.
  if (text.starts_with('"')) return text.find('"', 1) + 1;
  return std::ranges::find_if(text, [](char c) { return !isIn(kInName, c); }) - text.begin();
}

bool isNumber(std::string_view name) { return !name.empty() && name[0] >= '0' && name[0] <= '9'; }

bool hasWord(std::string_view text, std::string_view word) {
  while (!text.empty()) {
    const size_t sigil = isIn(kSigils, text[0]) && text[0] != '"' ? 1 : 0;
    const size_t length = std::max<size_t>(sigil + nameLength(text.substr(sigil)), 1);
    if (text.substr(0, length) == word) return true;
    text.remove_prefix(length);
  }
  return false;
}

Heading::Heading(const Entity& global) {
  const size_t name = global.name.data() - global.text.data();
  before = global.text.substr(0, name - 1);
  after = global.text.substr(name + global.name.size());
  after = after.substr(0, after.find('\n'));
}

std::string_view Heading::addressSpace() const {
  // The type, which may name one too, comes after these words.
  const std::string_view keywords =
      after.substr(0, std::min(after.find(" global "), after.find(" constant ")));
  const size_t start = keywords.find("addrspace(");
  if (start == kNone) return {};
  return keywords.substr(start, keywords.find(')', start) + 1 - start);
}

const Reference* attributeGroupOf(const Entity& global) {
  const std::string_view rest = Heading(global).after;
  for (const Reference& reference : global.references) {
    if (reference.text.data() > rest.data() + rest.size()) break;
    if (reference.kind == Reference::Kind::kAttributes) return &reference;
  }
  return nullptr;
}

std::string_view attributesOf(const IrModule& module, const Entity& global) {
  const Reference* const group = attributeGroupOf(global);
  return group != nullptr ? module.attributes[group->target].text : std::string_view();
}

}  // namespace passmill::partition
