#include "compiler/llvm/allowed_passes.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Passes/PassBuilder.h>

#include <array>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/targets/vendor.h"

namespace passmill::compiler {
namespace {

using namespace llvm;

// For every vendor.
constexpr std::array kAllowedPasses = std::to_array<AllowedPass>({
    {"default", "The standard pipeline of a level, as in default<O2>"},
    {"lto", "The link-time pipeline of a level"},
    {"lto-pre-link", "The pipeline of a level for a module that will be linked later"},
    {"module", "Holds a pipeline of module passes"},
    {"cgscc", "Runs a pipeline on the call graph, callees first"},
    {"function", "Runs a pipeline on each function"},
    {"loop", "Runs a pipeline on each loop"},
    {"loop-mssa", "Runs a pipeline on each loop, keeping MemorySSA"},
    {"devirt", "Repeats a call-graph pipeline while indirect calls become direct"},
    {"require", "Computes an analysis, as in require<globals-aa>"},
    {"invalidate", "Discards an analysis"},
    {"verify", "Checks that the IR is well formed"},
    {"always-inline", "Inlines the functions marked alwaysinline"},
    {"annotation2metadata", "Turns annotations into metadata"},
    {"argpromotion", "Passes pointer arguments by value"},
    {"attributor", "Infers attributes across functions"},
    {"attributor-light", "Infers the cheap attributes across functions"},
    {"called-value-propagation", "Finds the possible callees of indirect calls"},
    {"constmerge", "Merges equal constants"},
    {"deadargelim", "Removes unused arguments and results"},
    {"elim-avail-extern", "Drops the bodies of available_externally functions"},
    {"function-attrs", "Infers function attributes, callees first"},
    {"globaldce", "Removes unreachable functions and variables"},
    {"globalopt", "Simplifies global variables and internal functions"},
    {"inferattrs", "Adds attributes to known library functions"},
    {"inline", "Inlines calls by cost"},
    {"inliner-wrapper", "Inlines calls by cost, from the module level"},
    {"ipsccp", "Propagates constants across functions"},
    {"mergefunc", "Merges equal functions"},
    {"name-anon-globals", "Names the globals that have no name"},
    {"recompute-globalsaa", "Refreshes the alias analysis of globals"},
    {"rpo-function-attrs", "Infers function attributes, callers first"},
    {"strip-dead-debug-info", "Removes debug information that describes nothing"},
    {"strip-dead-prototypes", "Removes unused declarations"},
    {"strip-nonlinetable-debuginfo", "Reduces debug information to line tables"},
    {"adce", "Removes code that is not proved live"},
    {"aggressive-instcombine", "Combines longer patterns of instructions"},
    {"alignment-from-assumptions", "Raises alignments from assumptions"},
    {"bdce", "Removes code whose bits are not used"},
    {"break-crit-edges", "Splits critical edges"},
    {"callsite-splitting", "Duplicates a call whose arguments are known on one path"},
    {"consthoist", "Shares expensive constants"},
    {"constraint-elimination", "Folds comparisons that earlier ones imply"},
    {"correlated-propagation", "Simplifies with value ranges"},
    {"dce", "Removes unused instructions"},
    {"div-rem-pairs", "Shares the work of a division and its remainder"},
    {"dse", "Removes stores that nothing reads"},
    {"early-cse", "Removes simple redundancies"},
    {"fix-irreducible", "Turns irreducible control flow into loops"},
    {"flatten-cfg", "Merges nested conditions"},
    {"float2int", "Does exact floating-point work in integers"},
    {"gvn", "Removes redundant values and loads"},
    {"gvn-hoist", "Hoists equal expressions out of branches"},
    {"gvn-sink", "Sinks equal expressions out of branches"},
    {"infer-address-spaces", "Narrows generic pointers to specific address spaces"},
    {"infer-alignment", "Raises the alignment of loads and stores"},
    {"instcombine", "Combines and canonicalizes instructions"},
    {"instnamer", "Names the values that have no name"},
    {"instsimplify", "Folds instructions to existing values"},
    {"jump-threading", "Skips branches whose outcome is known"},
    {"lcssa", "Puts loops in closed SSA form"},
    {"load-store-vectorizer", "Merges adjacent loads and stores"},
    {"loop-distribute", "Splits a loop into independent loops"},
    {"loop-fusion", "Merges adjacent loops"},
    {"loop-load-elim", "Forwards stored values across iterations"},
    {"loop-simplify", "Puts loops in canonical form"},
    {"loop-sink", "Sinks code into cold parts of a loop"},
    {"loop-unroll", "Unrolls loops, fully or in part"},
    {"loop-vectorize", "Vectorizes loops"},
    {"lower-constant-intrinsics", "Folds is.constant and objectsize"},
    {"lower-expect", "Turns expect intrinsics into branch weights"},
    {"lower-switch", "Turns switches into branches"},
    {"mem2reg", "Keeps simple stack variables in registers"},
    {"memcpyopt", "Forms and removes memory copies"},
    {"mergereturn", "Leaves each function one return"},
    {"mldst-motion", "Merges the loads and stores of two branches"},
    {"nary-reassociate", "Reassociates sums so that they share work"},
    {"newgvn", "Removes redundant values, by congruence classes"},
    {"reassociate", "Reorders associative expressions"},
    {"reg2mem", "Moves values to the stack"},
    {"scalarizer", "Splits vector operations into scalar ones"},
    {"sccp", "Propagates constants and removes dead branches"},
    {"separate-const-offset-from-gep", "Splits constant offsets out of addresses"},
    {"simplifycfg", "Simplifies control flow"},
    {"sink", "Moves instructions towards their uses"},
    {"slp-vectorizer", "Vectorizes straight-line code"},
    {"slsr", "Reduces strength in straight-line code"},
    {"speculative-execution", "Hoists cheap instructions out of branches"},
    {"sroa", "Splits stack aggregates and keeps them in registers"},
    {"structurizecfg", "Makes control flow structured"},
    {"tailcallelim", "Turns tail recursion into loops"},
    {"unify-loop-exits", "Leaves each loop one exit"},
    {"unreachableblockelim", "Removes unreachable blocks"},
    {"vector-combine", "Combines vector instructions by cost"},
    {"indvars", "Simplifies induction variables"},
    {"licm", "Hoists invariant code out of loops"},
    {"loop-deletion", "Removes loops with no effect"},
    {"loop-flatten", "Merges a loop nest into one loop"},
    {"loop-idiom", "Replaces loops that copy or fill memory"},
    {"loop-instsimplify", "Folds instructions in loops"},
    {"loop-interchange", "Swaps the loops of a nest"},
    {"loop-reduce", "Reduces strength in loops"},
    {"loop-rotate", "Moves a loop's test to its end"},
    {"loop-simplifycfg", "Simplifies control flow in loops"},
    {"loop-unroll-and-jam", "Unrolls an outer loop into its inner one"},
    {"loop-unroll-full", "Unrolls loops of known length"},
    {"simple-loop-unswitch", "Hoists invariant branches out of loops"},
});

SmallVector<AllowedPass, 0> allowedPasses() {
  SmallVector<AllowedPass, 0> all(kAllowedPasses.begin(), kAllowedPasses.end());
  for (const Vendor* vendor : vendors()) append_range(all, vendor->passes);
  return all;
}

// The options of each pass that has any, from lines such as "sroa<preserve-cfg;modify-cfg>".
StringMap<std::string> passOptions() {
  std::string listing;
  raw_string_ostream out(listing);
  PassBuilder().printPassNames(out);
  StringMap<std::string> options;
  for (const StringRef line : split(listing, '\n')) {
    const auto [name, rest] = line.trim().split('<');
    if (!rest.empty()) options.try_emplace(name, rest.drop_back());
  }
  return options;
}

}  // namespace

void describeLlvmPasses(v1::DescribeResponse& description) {
  const StringMap<std::string> options = passOptions();
  for (const AllowedPass& allowed : allowedPasses()) {
    v1::Pass& pass = *description.add_passes();
    pass.set_name(allowed.name.str());
    pass.set_summary(allowed.summary.str());
    pass.set_options(options.lookup(allowed.name));
  }
}

Error checkLlvmPipeline(StringRef pipeline) {
  // PassBuilder cuts a pipeline into elements at exactly these characters, wherever they stand,
  // and looks an element up by what comes before its '<'.
  SmallVector<StringRef> elements;
  SplitString(pipeline, elements, ",()");
  for (const StringRef element : elements) {
    const StringRef name = element.split('<').first;
    if (none_of(allowedPasses(),
                [&](const AllowedPass& allowed) { return allowed.name == name; })) {
      return compileError("the pass '" + name +
                          "' is unknown or not allowed; 'passmill passes' lists those that are");
    }
  }
  return Error::success();
}

}  // namespace passmill::compiler
