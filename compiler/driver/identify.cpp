#include "compiler/driver/identify.h"

#include "compiler/targets/vendor.h"

namespace passmill::compiler {

using namespace llvm;

namespace {

Expected<std::string> identifyMlir(const DecodedInput& input, Workspace& workspace) {
  auto parsed = parseMlir(input, workspace.mlir.emplace(workspace.job));
  if (!parsed) return parsed.takeError();
  if (std::string named = targetNamedBy(*parsed); !named.empty()) return named;
  if (workspace.job.options.emit() == v1::EMIT_MLIR) {
    for (const Vendor* vendor : vendors()) {
      if (!vendor->portable_target.empty()) return vendor->portable_target.str();
    }
  }
  return compileError("the module names no GPU to compile for; give a target with -t");
}

Expected<std::string> identifyAssembly(const DecodedInput& input) {
  for (const Vendor* vendor : vendors()) {
    if (vendor->targetNamedByAssembly == nullptr) continue;
    if (std::string named = vendor->targetNamedByAssembly(input.content); !named.empty())
      return named;
  }
  return compileError("the PTX has no .target line that names a GPU");
}

}  // namespace

Expected<std::string> identifyTarget(const DecodedInput& input, Workspace& workspace) {
  if (input.isMlir()) return identifyMlir(input, workspace);
  if (input.found.kind == InputKind::kPtx) return identifyAssembly(input);
  PASSMILL_TRY(parseModule(input, "", workspace.context, workspace.job).moveInto(workspace.module));
  for (const Vendor* vendor : vendors()) {
    if (std::string named = vendor->targetNamedBy(*workspace.module); !named.empty()) return named;
  }
  const std::string& triple = workspace.module->getTargetTriple().str();
  return compileError("the module names no GPU to compile for" +
                      (triple.empty() ? "" : " (its triple is '" + triple + "')") +
                      "; give a target with -t");
}

}  // namespace passmill::compiler
