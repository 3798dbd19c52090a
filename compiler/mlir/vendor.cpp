#include "compiler/mlir/vendor.h"

namespace passmill::compiler {

bool goesThroughLlvm(const MlirVendor& vendor) { return vendor.actions.to_llvm != nullptr; }

namespace portable {

std::optional<LoopTarget> loopTargetNamed(StringRef name, Operation* where) {
  if (name == "any") return LoopTarget{kPortableLaunch, 64, false};
  std::string choices = "any";
  for (const MlirVendor* vendor : mlirVendors()) {
    const VendorFacts& facts = vendor->facts;
    if (facts.name == name)
      return LoopTarget{facts.launch_limits, facts.index_bits, facts.has_pointers};
    choices += (vendor == mlirVendors().back() ? " or " : ", ") + facts.name.str();
  }
  where->emitError("vendor must be ") << choices;
  return std::nullopt;
}

const VendorDialect* vendorDialectOf(Operation* op) {
  const StringRef name = op->getName().getDialectNamespace();
  for (const MlirVendor* vendor : mlirVendors()) {
    const VendorDialect& dialect = vendor->facts.dialect;
    if (dialect.name == name || dialect.higher_name == name) return &dialect;
  }
  return nullptr;
}

bool isListedIn(Operation* op, ArrayRef<StringLiteral> VendorDialect::* list) {
  const VendorDialect* dialect = vendorDialectOf(op);
  return dialect != nullptr && startsWithAny(op->getName().getStringRef(), dialect->*list);
}

bool isBlockBarrier(Operation* op) {
  const VendorDialect* dialect = vendorDialectOf(op);
  return dialect == nullptr
             ? isa<gpu::BarrierOp>(op)
             : llvm::is_contained(dialect->block_barriers, op->getName().getStringRef());
}

bool anyVendorDialect(function_ref<bool(const VendorDialect&)> holds) {
  return llvm::any_of(mlirVendors(),
                      [&](const MlirVendor* vendor) { return holds(vendor->facts.dialect); });
}

bool startsWithAny(StringRef name, ArrayRef<StringLiteral> prefixes) {
  return llvm::any_of(prefixes, [&](StringRef prefix) { return name.starts_with(prefix); });
}

}  // namespace portable
}  // namespace passmill::compiler
