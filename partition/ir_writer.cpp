// A part's bytes are its cache key, so they must not show where it came from. Types, attribute
// groups and metadata are numbered by their first use in the part, and private constants are named
// after their contents.
#include "partition/ir_writer.h"

#include <algorithm>
#include <map>
#include <set>

#include "partition/part_names.h"
#include "partition/stable_hash.h"
#include "support/lines.h"

namespace passmill::partition {
namespace {

// Gives entities new numbers, in the order in which they are asked for.
class Numbering {
 public:
  std::string numberOf(Id id) {
    const auto [found, added] = numbers_.try_emplace(id, order_.size());
    if (added) order_.push_back(id);
    return std::to_string(found->second);
  }

  // Each entity once. More may come while the earlier ones are written.
  std::optional<Id> next() {
    return taken_ < order_.size() ? std::optional(order_[taken_++]) : std::nullopt;
  }

 private:
  std::unordered_map<Id, size_t> numbers_;
  std::vector<Id> order_;
  size_t taken_ = 0;
};

// Clang's own. No value or label has such a name.
bool isRecordName(std::string_view name) {
  if (name.starts_with('"')) name.remove_prefix(1);
  return name.starts_with("struct.") || name.starts_with("class.") || name.starts_with("union.");
}

// What a call repeats of the words before a function's name: its convention and its result.
std::string_view resultIn(std::string_view before) {
  for (const std::string_view word :
       {"define ", "private ", "internal ", "linkonce_odr ", "linkonce ", "weak_odr ", "weak ",
        "dso_local ", "hidden ", "protected "}) {
    if (before.starts_with(word)) before.remove_prefix(word.size());
  }
  return before;
}

// Writes entities with new numbers for all that they refer to.
struct Printer {
  explicit Printer(const IrModule& module) : module_(module) {}

  void writeReference(const Reference& reference, std::string& out) {
    const Id id = reference.target;
    switch (reference.kind) {
      case Reference::Kind::kGlobal:
        out.append("@").append(nameOf(id));
        break;
      case Reference::Kind::kType: {
        const std::string number = types_.numberOf(id);
        out += isRecordName(module_.types[id].name) ? "%struct." + number
                                                    : std::string(reference.text);
        break;
      }
      case Reference::Kind::kAttributes:
        out.append("#").append(attributes_.numberOf(id));
        break;
      case Reference::Kind::kMetadata:
        out.append("!").append(metadata_.numberOf(id));
        break;
      case Reference::Kind::kOmitted:
        break;
    }
  }

  [[nodiscard]] std::string_view nameOf(Id global) const {
    const auto found = names_.find(global);
    return found != names_.end() ? std::string_view(found->second) : module_.globals[global].name;
  }

  void writePiece(const Entity& entity, std::string_view piece, std::string& out) {
    const char* copied = piece.data();
    const char* const end = piece.data() + piece.size();
    for (const Reference& reference : entity.references) {
      if (reference.text.data() < copied) continue;
      if (reference.text.data() + reference.text.size() > end) break;
      out.append(copied, reference.text.data() - copied);
      writeReference(reference, out);
      copied = reference.text.data() + reference.text.size();
    }
    out.append(copied, end);
  }

  void writeLine(const Entity& entity, std::string& out) {
    writePiece(entity, entity.text, out);
    out += '\n';
  }

  // With all that the globals and the lists in `body` refer to.
  std::string completed(std::string body) {
    while (const auto id = attributes_.next()) writeLine(module_.attributes[*id], body);
    while (const auto id = metadata_.next()) writeLine(module_.metadata[*id], body);

    std::string text;
    for (const std::string_view line : module_.target_lines) text.append(line) += '\n';
    // Which of these the part uses is not known. They come from the device libraries.
    for (const Entity& type : module_.types) {
      if (isNumber(type.name)) writeLine(type, text);
    }
    while (const auto id = types_.next()) writeLine(module_.types[*id], text);
    return text + body;
  }

  const IrModule& module_;
  // Of the globals that get new ones.
  std::unordered_map<Id, std::string> names_;
  Numbering types_;
  Numbering attributes_;
  Numbering metadata_;
};

class Writer : private Printer {
 public:
  Writer(const IrModule& module, const IrGraph& facts, const Part& part)
      : Printer(module), graph_(facts.graph), extras_(facts.extras) {
    // The order of workgroup variables decides their addresses, and that of kernels which of them
    // the inliner comes to last.
    const auto keepsPlace = [&](const Part::Member& member) {
      const Node& node = graph_[member.id];
      return !node.declared && (node.workgroup || node.kind == Node::Kind::kKernel);
    };
    std::ranges::copy_if(part.members, std::back_inserter(members_), keepsPlace);
    std::ranges::sort(members_, {}, &Part::Member::id);
    std::ranges::remove_copy_if(part.members, std::back_inserter(members_), keepsPlace);
    nameConstants();
  }

  std::string write() && {
    std::string body;
    for (const Part::Member& member : members_) writeGlobal(member, body);
    writeStandIns(body);
    writePins(body);
    for (const Entity& list : module_.lists) writeList(list, body);
    return completed(std::move(body));
  }

 private:
  void nameConstants() {
    std::set<std::string> taken;
    for (const Part::Member& member : members_) {
      const Entity& global = module_.globals[member.id];
      if (!graph_[member.id].anonymous || module_.comdats.contains(global.name)) continue;
      const size_t last = global.name.find_last_not_of("0123456789");
      const bool numbered = last == kNone || global.name[last] == '.';
      // Such a name comes from that of its function.
      if (global.name.starts_with("__") && !numbered) continue;
      std::string contents;
      const char* copied = global.text.data();
      for (const Reference& reference : global.references) {
        contents.append(copied, reference.text.data() - copied);
        copied = reference.text.data() + reference.text.size();
      }
      contents.append(copied, global.text.data() + global.text.size());
      const std::string stem(global.name.starts_with("__") ? global.name.substr(0, last) : ".str");
      std::string& name = names_[member.id] = stem + "." + std::to_string(stableHash(contents));
      while (module_.global_ids.contains(name) || !taken.insert(name).second) name += '0';
    }
  }

  std::string newSection() { return std::string(kOneCopySection) + std::to_string(sections_++); }

  // With ELF's mangling, a private name starts with ".L".
  [[nodiscard]] bool hidesPrivateNames() const {
    return std::ranges::any_of(module_.target_lines,
                               [](std::string_view line) { return line.find("-m:e") != kNone; });
  }

  void writeVariable(const Part::Member& member, std::string& out) {
    const Entity& variable = module_.globals[member.id];
    writePiece(variable, variable.text, out);
    if (!module_.isAmd() || member.share != Share::kMergedCopy) return;
    // It gets no symbol to merge it by. The linker merges strings, but only in their usual section.
    if (graph_[member.id].anonymous && hidesPrivateNames()) return;
    // Unlike a section of the variable's own, these leave the optimizer free to align it.
    const std::string suffix = newSection();
    for (const std::string_view kind : {"bss", "data", "rodata"})
      out.append(" \"").append(kind).append("-section\"=\".").append(kind).append(suffix) += '"';
  }

  void writeFunction(const Part::Member& member, std::string& out) {
    const Entity& function = module_.globals[member.id];
    std::string_view rest = function.text;
    const Reference* const group = attributeGroupOf(function);
    if (module_.isAmd() && member.share == Share::kCopy && extras_[member.id].mayStay() &&
        group != nullptr && !hasWord(Heading(function).after, "section")) {
      const size_t end = group->text.data() - rest.data() + group->text.size();
      writePiece(function, rest.substr(0, end), out);
      out.append(" section \".text").append(newSection()) += '"';
      rest.remove_prefix(end);
    }
    writePiece(function, rest, out);
  }

  void writeGlobal(const Part::Member& member, std::string& out) {
    const Entity& global = module_.globals[member.id];
    if (const auto comdat = module_.comdats.find(global.name); comdat != module_.comdats.end())
      out.append(comdat->second) += '\n';
    if (graph_[member.id].kind == Node::Kind::kVariable) {
      writeVariable(member, out);
    } else {
      writeFunction(member, out);
    }
    out += '\n';
    for (const std::string_view list : extras_[member.id].pinned_by) {
      const Heading heading(global);
      pin(list, nameOf(member.id), heading.isFunction() ? "" : heading.addressSpace());
    }
  }

  void writeStandIns(std::string& out) {
    std::unordered_map<Id, size_t> own_calls;
    for (const Part::Member& member : members_) {
      for (const Id callee : extras_[member.id].callees) ++own_calls[callee];
    }
    size_t count = 0;
    for (const auto [id, share] : members_) {
      if (!extras_[id].mayStay() || own_calls[id] == 0 || own_calls[id] == extras_[id].calls.size())
        continue;
      const Entity& function = module_.globals[id];
      const Heading heading(function);
      Callee callee = {.attributes = attributesOf(module_, function), .calls = extras_[id].calls};
      writePiece(function, resultIn(heading.before), callee.head);
      callee.head.append("@").append(function.name);
      for (const std::string_view parameter : itemsOf(heading.after))
        writePiece(function, parameter, callee.parameters.emplace_back());
      if (!callee.parameters.empty() && callee.parameters.back() == "...") continue;
      const std::string name = std::string(kStandInPrefix) + std::to_string(count++);
      out += standInFor(callee, name);
      pin("llvm.compiler.used", name, "");
    }
  }

  void pin(std::string_view list, std::string_view name, std::string_view address_space) {
    const std::string global = "@" + std::string(name);
    pins_[list].push_back(address_space.empty()
                              ? "ptr " + global
                              : "ptr addrspacecast (ptr " + std::string(address_space) + " " +
                                    global + " to ptr)");
  }

  void writePins(std::string& out) const {
    for (const auto& [list, entries] : pins_) {
      out.append("@").append(list).append(" = appending ");
      out.append(module_.isAmd() ? "addrspace(1) global [" : "global [");
      out.append(std::to_string(entries.size())).append(" x ptr] [");
      for (const std::string& entry : entries)
        out.append(&entry == entries.data() ? "" : ", ") += entry;
      out += "], section \"llvm.metadata\"\n";
    }
  }

  void writeList(const Entity& list, std::string& out) {
    std::vector<Id> entries;
    for (const Reference& entry : list.references) {
      if (!subjectOf(module_.metadata[entry.target])) entries.push_back(entry.target);
    }
    for (const Part::Member& member : members_) {
      if (list.name != kAnnotations) break;
      std::ranges::copy(extras_[member.id].annotations, std::back_inserter(entries));
    }
    out.append("!").append(list.name).append(" = !{");
    for (const Id& entry : entries)
      out.append(&entry == entries.data() ? "!" : ", !") += metadata_.numberOf(entry);
    out += "}\n";
  }

  const Graph& graph_;
  const std::vector<IrGraph::Extra>& extras_;
  std::vector<Part::Member> members_;
  std::map<std::string_view, std::vector<std::string>> pins_;
  size_t sections_ = 0;
};

}  // namespace

std::string writeWhole(const IrModule& module) {
  std::string body;
  for (const auto& [name, line] : std::map(module.comdats.begin(), module.comdats.end()))
    body.append(line) += '\n';
  Printer printer(module);
  for (const Entity& global : module.globals) printer.writeLine(global, body);
  for (const Entity& list : module.lists) printer.writeLine(list, body);
  return printer.completed(std::move(body));
}

std::string writePart(const IrModule& module, const IrGraph& facts, const Part& part) {
  return Writer(module, facts, part).write();
}

}  // namespace passmill::partition
