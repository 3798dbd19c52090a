#include "partition/ir_graph.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <string>

#include "partition/inline_assembly.h"
#include "partition/ir_body.h"
#include "support/lines.h"

namespace passmill::partition {
namespace {

// On both targets the inliner takes 500 to 800 instructions. A function that counts as out of line
// binds its callers, and one that does not still has a stand-in.
constexpr uint64_t kMaxInlinedSize = 800;
constexpr uint64_t kTextBytesForOneMicrosecond = 8;
constexpr unsigned kLastClangWithBareLines = 22;

// Named metadata that holds for each part as it does for the module.
constexpr auto kKnownLists = std::to_array<std::string_view>(
    {"llvm.module.flags", "llvm.ident", "llvm.commandline", "llvm.errno.tbaa", "llvm.dbg.cu",
     "llvm.linker.options", "opencl.ocl.version", "opencl.spir.version", "nvvmir.version",
     kAnnotations});

bool contains(std::string_view text, std::string_view piece) { return text.find(piece) != kNone; }

bool saysAny(const Heading& heading, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return heading.says(word); });
}

// The first string in `text`, without its quotes and escapes.
std::string firstString(std::string_view text) {
  text.remove_prefix(std::min(text.find('"'), text.size()));
  std::string plain;
  for (size_t at = 1; at < text.size() && text[at] != '"'; ++at) {
    uint8_t byte = text[at];
    if (byte == '\\' && at + 2 < text.size()) {
      const char* digits = text.data() + at + 1;
      at += std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2 ? 2 : 1;
    }
    plain += static_cast<char>(byte);
  }
  return plain;
}

// The major version of a compile unit's producer.
unsigned clangOf(std::string_view unit) {
  constexpr std::string_view kBefore = "clang version ";
  unsigned version = UINT_MAX;
  if (const size_t at = unit.find(kBefore); at != kNone)
    std::from_chars(unit.data() + at + kBefore.size(), unit.data() + unit.size(), version);
  return version;
}

class GraphBuilder {
 public:
  explicit GraphBuilder(const IrModule& module)
      : module_(module),
        graph_(module.globals.size()),
        extras_(module.globals.size()),
        codes_(module.globals.size()),
        arguments_(module.globals.size()) {}

  std::optional<IrGraph> build() && {
    if (!module_.isAmd() && !module_.triple.starts_with("nvptx64-")) return std::nullopt;
    if (!readMetadata() || isInstrumented()) return std::nullopt;
    for (Id id = 0; id < graph_.size(); ++id) {
      if (!readGlobal(id)) return std::nullopt;
    }
    if (!findLive()) return std::nullopt;
    estimateSizes();
    return IrGraph{.graph = std::move(graph_), .extras = std::move(extras_)};
  }

 private:
  bool readMetadata() {
    NodeSet annotations;
    for (const Entity& list : module_.lists) {
      if (std::ranges::find(kKnownLists, list.name) == kKnownLists.end()) return false;
      for (const Reference& entry : list.references) {
        if (entry.kind != Reference::Kind::kMetadata) return false;
        const Entity& node = module_.metadata[entry.target];
        if (list.name == "llvm.dbg.cu" && !dividesExactly(node.text)) return false;
        const std::optional<Id> subject = subjectOf(node);
        if (list.name != kAnnotations || !subject) continue;
        annotations.add({&entry.target, 1});
        extras_[*subject].annotations.push_back(entry.target);
        graph_[*subject].annotated = true;
        if (contains(node.text, "!\"kernel\", i32 1")) graph_[*subject].kind = Node::Kind::kKernel;
      }
    }
    for (Id id = 0; id < module_.metadata.size(); ++id) {
      const auto globals = std::ranges::count(module_.metadata[id].references,
                                              Reference::Kind::kGlobal, &Reference::kind);
      if (globals > (annotations.contains(id) ? 1 : 0)) return false;
    }
    return true;
  }

  // A compile unit. PTX with sections of DWARF does not join, and a newer Clang may write the names
  // of inlined functions to one.
  [[nodiscard]] bool dividesExactly(std::string_view unit) const {
    if (contains(unit, "emissionKind: NoDebug")) return true;
    if (module_.isAmd()) return contains(unit, "emissionKind: LineTablesOnly");
    return contains(unit, "emissionKind: DebugDirectivesOnly") &&
           clangOf(unit) <= kLastClangWithBareLines;
  }

  // Sanitizers and profiles make tables for the whole module.
  [[nodiscard]] bool isInstrumented() const {
    return std::ranges::any_of(
               module_.attributes,
               [](const Entity& group) { return contains(group.text, " sanitize_"); }) ||
           std::ranges::any_of(module_.globals, [](const Entity& global) {
             return global.name.starts_with("llvm.instrprof.");
           });
  }

  bool readGlobal(Id id) {
    const Entity& global = module_.globals[id];
    const Heading heading(global);
    Node& node = graph_[id];
    node.name = global.name;
    node.local = saysAny(heading, {"private", "internal"});
    node.borrowed = heading.says("available_externally");
    node.discardable =
        node.local || node.borrowed || saysAny(heading, {"linkonce", "linkonce_odr"});
    // The members of one comdat stand or fall together.
    if (contains(heading.after, " comdat($")) return false;
    if (global.name == "llvm.used" || global.name == "llvm.compiler.used") return readPins(id);
    for (const Reference& reference : global.references) {
      if (reference.kind != Reference::Kind::kGlobal ||
          reference.text.data() + 1 == global.name.data()) {
        continue;
      }
      node.uses.push_back(reference.target);
      const size_t start = reference.text.data() - global.text.data();
      if (global.text.substr(0, start).ends_with("blockaddress(")) return false;
      if (!heading.isFunction()) graph_[reference.target].address_taken = true;
    }
    return heading.isFunction() ? readFunction(id, heading) : readVariable(id, heading);
  }

  // Each part gets a list of its own, so the module's counts as a declaration that nothing uses.
  bool readPins(Id id) {
    graph_[id].kind = Node::Kind::kVariable;
    graph_[id].declared = true;
    for (const Reference& reference : module_.globals[id].references) {
      if (reference.kind != Reference::Kind::kGlobal || reference.target == id) continue;
      graph_[reference.target].pinned = true;
      extras_[reference.target].pinned_by.push_back(module_.globals[id].name);
    }
    return true;
  }

  bool readVariable(Id id, const Heading& heading) {
    Node& node = graph_[id];
    node.kind = Node::Kind::kVariable;
    // NVIDIA's library never writes its tables, but does not say so.
    node.constant = heading.says("constant") || (node.local && node.name.starts_with("__cudart_"));
    // Aliases, lists of constructors and the like.
    if ((!node.constant && !heading.says("global")) || heading.says("appending")) return false;
    node.declared = saysAny(heading, {"external", "extern_weak"});
    node.workgroup = heading.addressSpace() == "addrspace(3)";
    node.anonymous = node.constant && heading.says("private") && heading.says("unnamed_addr");
    node.work = heading.after.size() / kTextBytesForOneMicrosecond;
    // Copies find each other by their symbol, in a section that the part chooses.
    node.annotated |= heading.says("section") ||
                      !attributesOf(module_, module_.globals[id]).empty() ||
                      (heading.says("private") && !node.anonymous);
    // Each part would number it anew.
    return node.anonymous || !isNumber(node.name);
  }

  bool readFunction(Id id, const Heading& heading) {
    Node& node = graph_[id];
    if (saysAny(heading, {"amdgpu_kernel", "ptx_kernel"})) node.kind = Node::Kind::kKernel;
    node.declared = heading.before.starts_with("declare ");
    // The back end numbers the format strings of a buffered printf across the module.
    if (node.declared) return !module_.isAmd() || node.name != "printf";
    Body body = readBody(module_, module_.globals[id]);
    for (const Id addressed : body.addressed) graph_[addressed].address_taken = true;
    node.length = body.code.instructions;
    node.calls_indirectly = body.calls_indirectly;
    const std::string_view attributes = attributesOf(module_, module_.globals[id]);
    arguments_[id] = std::move(body.arguments);
    Code& code = codes_[id] = std::move(body.code);
    code.cold = hasWord(attributes, "cold");
    if (hasWord(attributes, "alwaysinline")) code.inlining = Code::Inlining::kAlways;
    if (hasWord(attributes, "noinline")) code.inlining = Code::Inlining::kNever;
    // With these levels of optimization, small functions stay out of line too.
    if (node.kind == Node::Kind::kKernel &&
        (hasWord(attributes, "optnone") || hasWord(attributes, "optsize"))) {
      return false;
    }
    return !isNumber(node.name) && std::ranges::all_of(body.assembly, [&](std::string_view text) {
      return isSelfContained(firstString(text), module_.isAmd(), [&](std::string_view word) {
        return module_.global_ids.contains(word);
      });
    });
  }

  bool findLive() {
    std::vector<Id> roots;
    for (Id id = 0; id < graph_.size(); ++id) {
      Node& node = graph_[id];
      const bool function = node.kind == Node::Kind::kFunction;
      node.address_taken &= function;
      // For AMD, Clang's driver asks the optimizer to make every such function internal.
      extras_[id].closed = function && !node.declared && !node.pinned && !node.borrowed &&
                           (node.local || module_.isAmd());
      if (node.pinned || (!node.declared && !node.discardable && !extras_[id].closed))
        roots.push_back(id);
    }
    NodeSet live;
    live.addReach(graph_, roots);
    for (const Id id : live.ids()) {
      Code& code = codes_[id];
      code.live = !graph_[id].declared && graph_[id].kind != Node::Kind::kVariable;
      code.closed = extras_[id].closed;
      for (size_t index = 0; index < code.calls.size(); ++index) {
        const Id callee = code.calls[index].callee;
        extras_[id].callees.push_back(callee);
        extras_[callee].calls.push_back(
            {.caller = graph_[id].name, .arguments = arguments_[id][index]});
      }
      // The kernel would reserve the most registers that any function of the module takes.
      if (module_.isAmd() && graph_[id].calls_indirectly) return false;
    }
    return true;
  }

  // A stand-in for the callers in other parts takes the function through the back end of each part.
  // What must be inlined is mostly small once it is simplified.
  void addStandInWork(Id id) {
    const IrGraph::Extra& extra = extras_[id];
    const auto isOther = [&](const CallSite& call) {
      return call.caller != extra.calls.front().caller;
    };
    if (!extra.mayStay() || graph_[id].out_of_line ||
        codes_[id].inlining == Code::Inlining::kAlways ||
        std::ranges::none_of(extra.calls, isOther))
      return;
    const Prices& prices = pricesFor(module_);
    graph_[id].work += prices.function + (prices.instruction * extra.size);
  }

  void estimateSizes() {
    const Estimate estimate =
        estimateFunctions(graph_, codes_, pricesFor(module_), kMaxInlinedSize);
    NodeSet workgroup_users;
    for (const Id id : estimate.callees_first) {
      Node& node = graph_[id];
      extras_[id].size = estimate.sizes[id];
      addStandInWork(id);
      if (std::ranges::none_of(node.uses, [&](Id used) { return graph_[used].workgroup; }) &&
          std::ranges::none_of(extras_[id].callees,
                               [&](Id callee) { return workgroup_users.contains(callee); })) {
        continue;
      }
      workgroup_users.add({&id, 1});
      // AMD's back end lays out the workgroup memory of all such functions together.
      node.stateful = module_.isAmd() && node.out_of_line;
    }
  }

  const IrModule& module_;
  Graph graph_;
  std::vector<IrGraph::Extra> extras_;
  std::vector<Code> codes_;
  std::vector<std::vector<std::string_view>> arguments_;
};

}  // namespace

std::optional<IrGraph> IrGraph::of(const IrModule& module) { return GraphBuilder(module).build(); }

const Prices& pricesFor(const IrModule& module) {
  return module.isAmd() ? kAmdClang : kNvidiaClang;
}

std::optional<Id> subjectOf(const Entity& metadata) {
  const auto found =
      std::ranges::find(metadata.references, Reference::Kind::kGlobal, &Reference::kind);
  return found == metadata.references.end() ? std::nullopt : std::optional(found->target);
}

}  // namespace passmill::partition
