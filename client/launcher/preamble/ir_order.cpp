#include "client/launcher/preamble/ir_order.h"

#include <algorithm>
#include <map>
#include <set>

#include "partition/ir_module.h"

namespace passmill::launcher {
namespace {

using partition::Entity;
using partition::Id;
using partition::IrModule;
using partition::Reference;

// Walks two modules side by side, and pairs the entities that they refer to in the same places.
class Comparison {
 public:
  Comparison(const IrModule& one, const IrModule& other) : one_(one), other_(other) {}

  bool areEqual(const Entity& one, const Entity& other) {
    pending_.emplace_back(&one, &other);
    while (!pending_.empty()) {
      const auto [left, right] = pending_.back();
      pending_.pop_back();
      if (!haveEqualText(*left, *right)) return false;
    }
    return true;
  }

 private:
  static const Entity& targetOf(const IrModule& module, const Reference& reference) {
    if (reference.kind == Reference::Kind::kType) return module.types[reference.target];
    return (reference.kind == Reference::Kind::kAttributes ? module.attributes
                                                           : module.metadata)[reference.target];
  }

  bool pair(const Reference& one, const Reference& other) {
    if (one.kind != other.kind) return false;
    if (one.kind == Reference::Kind::kOmitted) return true;
    if (one.kind == Reference::Kind::kGlobal) return one.text == other.text;
    const Entity* const left = &targetOf(one_, one);
    const Entity* const right = &targetOf(other_, other);
    const auto [partner, first] = partners_.try_emplace(left, right);
    if (first) pending_.emplace_back(left, right);
    return partner->second == right && partners_.try_emplace(right, left).first->second == left;
  }

  bool haveEqualText(const Entity& one, const Entity& other) {
    if (one.references.size() != other.references.size()) return false;
    const char* left = one.text.begin();
    const char* right = other.text.begin();
    for (size_t at = 0; at < one.references.size(); ++at) {
      const Reference& ours = one.references[at];
      const Reference& theirs = other.references[at];
      if (std::string_view(left, ours.text.begin()) !=
              std::string_view(right, theirs.text.begin()) ||
          !pair(ours, theirs)) {
        return false;
      }
      left = ours.text.end();
      right = theirs.text.end();
    }
    return std::string_view(left, one.text.end()) == std::string_view(right, other.text.end());
  }

  const IrModule& one_;
  const IrModule& other_;
  std::map<const Entity*, const Entity*> partners_;
  std::vector<std::pair<const Entity*, const Entity*>> pending_;
};

// What Clang emits as soon as it meets it, and what that names.
std::set<Id> emittedFirst(const IrModule& module) {
  std::set<Id> ids;
  for (const Entity& global : module.globals) {
    const partition::Heading heading(global);
    if (heading.says("internal") || heading.says("private") || heading.says("linkonce_odr") ||
        heading.says("declare") || heading.says("external")) {
      continue;
    }
    for (const Reference& reference : global.references) {
      if (reference.kind == Reference::Kind::kGlobal) ids.insert(reference.target);
    }
  }
  return ids;
}

}  // namespace

std::optional<std::vector<std::string>> compareIr(std::string_view plain, std::string_view other) {
  const std::optional<IrModule> wanted = IrModule::read(plain);
  const std::optional<IrModule> got = IrModule::read(other);
  if (!wanted || !got || wanted->globals.size() != got->globals.size() ||
      wanted->target_lines != got->target_lines || wanted->comdats != got->comdats) {
    return std::nullopt;
  }
  const std::set<Id> first = emittedFirst(*wanted);
  Comparison comparison(*wanted, *got);
  std::vector<std::string> order;
  for (Id id = 0; id < wanted->globals.size(); ++id) {
    const Entity& global = wanted->globals[id];
    const auto found = got->global_ids.find(global.name);
    if (found == got->global_ids.end() || !comparison.areEqual(global, got->globals[found->second]))
      return std::nullopt;
    if (found->second == id) continue;
    // Its place depends on what else the source uses.
    if (!first.contains(id)) return std::nullopt;
    order.emplace_back(global.name);
  }
  const auto areEqual = [&](const Entity& a, const Entity& b) { return comparison.areEqual(a, b); };
  if (!std::ranges::equal(wanted->lists, got->lists, areEqual)) return std::nullopt;
  return order;
}

std::optional<std::string> restoreOrder(std::string_view ir, std::span<const std::string> order) {
  const std::optional<IrModule> module = IrModule::read(ir);
  if (!module) return std::nullopt;
  std::vector<Id> wanted;
  for (const std::string& name : order) {
    const auto found = module->global_ids.find(name);
    if (found != module->global_ids.end()) wanted.push_back(found->second);
  }
  std::vector<Id> places = wanted;
  std::ranges::sort(places);
  std::string restored;
  const char* copied = ir.begin();
  for (size_t at = 0; at < places.size(); ++at) {
    const std::string_view place = module->globals[places[at]].text;
    restored.append(copied, place.begin()).append(module->globals[wanted[at]].text);
    copied = place.end();
  }
  return restored.append(copied, ir.end());
}

bool showsVariablesToHost(std::string_view ir) {
  const std::optional<IrModule> module = IrModule::read(ir);
  if (!module) return true;
  for (const Entity& list : module->globals) {
    if (list.name != "llvm.compiler.used" && list.name != "llvm.used") continue;
    for (const Reference& reference : list.references) {
      if (reference.kind != Reference::Kind::kGlobal) continue;
      const Entity& kept = module->globals[reference.target];
      if (&kept != &list && !kept.name.starts_with("__hip_cuid_") &&
          !partition::Heading(kept).isFunction()) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace passmill::launcher
