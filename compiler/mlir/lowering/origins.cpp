#include "compiler/mlir/lowering/origins.h"

#include <llvm/BinaryFormat/Dwarf.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/IR/Verifier.h>

#include "compiler/llvm/blame.h"
#include "compiler/mlir/attributes.h"
#include "compiler/mlir/vendor.h"

namespace passmill::compiler::portable {
namespace {

// The device libraries' names start with two underscores. Any other needs a library of the user's.
bool callsUsersLibrary(Operation* op, SymbolTableCollection& symbols) {
  auto call = dyn_cast<CallOpInterface>(op);
  if (!call) return false;
  auto callee = dyn_cast_or_null<FunctionOpInterface>(call.resolveCallableInTable(&symbols));
  return callee && callee.isExternal() && !callee.getName().starts_with("__");
}

bool mayFail(Operation* op) {
  const StringRef name = op->getName().getStringRef();
  if (const VendorDialect* dialect = vendorDialectOf(op); dialect != nullptr && dialect->wraps_llvm)
    return !startsWithAny(name, dialect->on_every_chip);
  return startsWithAny(
      name, {"gpu.cluster_", "gpu.subgroup_mma_", "llvm.inline_asm", "llvm.call_intrinsic"});
}

}  // namespace

Origins::Origins(Operation* root, StringRef target) : target_(target) {
  SymbolTableCollection symbols;
  root->walk([&](Operation* op) {
    const auto [entry, added] = names_.try_emplace(op->getLoc(), op->getName());
    if (!added && entry->second != op->getName()) entry->second.reset();
    if (mayFail(op) || callsUsersLibrary(op, symbols))
      may_fail_.try_emplace(op->getLoc(), op->getName());
  });
}

InFlightDiagnostic Origins::refuse(Location location, std::optional<OperationName> present) const {
  std::optional<OperationName> name = names_.lookup(location);
  if (!name) name = present;
  InFlightDiagnostic error = emitError(location);
  name ? error << "'" << *name << "' op" : error << "this";
  return std::move(error) << " cannot be compiled for " << target_;
}

LogicalResult Origins::verify(Operation* root) const {
  std::optional<Location> location;
  std::string reason;
  {
    const ScopedDiagnosticHandler first(root->getContext(), [&](Diagnostic& diagnostic) {
      if (location) return;
      location = diagnostic.getLocation();
      reason = diagnostic.str();
    });
    if (succeeded(mlir::verify(root))) return success();
  }
  return refuse(location.value_or(root->getLoc()), std::nullopt) << ": " << reason;
}

void Origins::keepThoseThatMayFail(gpu::GPUModuleOp kernels) const {
  if (may_fail_.empty()) return;
  MLIRContext* context = kernels.getContext();
  const auto distinct = [&] { return DistinctAttr::create(UnitAttr::get(context)); };
  const auto unit = LLVM::DICompileUnitAttr::get(distinct(), llvm::dwarf::DW_LANG_C,
                                                 LLVM::DIFileAttr::get(context, "module", ""),
                                                 StringAttr::get(context, kMlirOriginsProducer),
                                                 /*isOptimized=*/true, LLVM::DIEmissionKind::None);
  const auto inFunction = [&](StringAttr name, StringRef file_name, Location place) -> Location {
    const auto file = LLVM::DIFileAttr::get(context, file_name, "");
    return FusedLoc::get(
        context, place,
        LLVM::DISubprogramAttr::get(context, distinct(), unit, file, name, {}, file, 0, 0,
                                    LLVM::DISubprogramFlags::Definition,
                                    LLVM::DISubroutineTypeAttr::get(context, {}), {}, {}));
  };
  const Location nowhere = FileLineColLoc::get(context, "", 0, 0);

  for (LLVM::LLVMFuncOp function : kernels.getOps<LLVM::LLVMFuncOp>()) {
    // The module's own debug information has the lines already.
    if (function.getLoc()->findInstanceOf<FusedLocWith<LLVM::DISubprogramAttr>>()) continue;
    const WalkResult search = function.walk([&](Operation* op) {
      return may_fail_.contains(op->getLoc()) ? WalkResult::interrupt() : WalkResult::advance();
    });
    if (!search.wasInterrupted()) continue;
    function.walk([&](Operation* op) {
      const auto origin = may_fail_.find(op->getLoc());
      const auto place = op->getLoc()->findInstanceOf<FileLineColRange>();
      op->setLoc(nowhere);
      if (origin == may_fail_.end() || !place) return;
      const StringRef file = place.getFilename() == kOwnText ? "" : place.getFilename().getValue();
      const Location start =
          FileLineColLoc::get(place.getFilename(), place.getStartLine(), place.getStartColumn());
      op->setLoc(
          CallSiteLoc::get(inFunction(origin->second.getIdentifier(), file, start), nowhere));
    });
    function->setLoc(inFunction(function.getSymNameAttr(), "", nowhere));
  }
}

}  // namespace passmill::compiler::portable
