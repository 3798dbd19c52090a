#include "compiler/mlir/analysis/mapped_loops.h"

#include "compiler/mlir/attributes.h"

namespace passmill::compiler::portable {
namespace {

SmallVector<Attribute> mappingOf(Operation* op) {
  Attribute mapping = op->getAttr(kMappingAttribute);
  if (!mapping && isa<LoopLikeOpInterface>(op)) mapping = op->getAttr("mapping");
  if (const auto list = dyn_cast_or_null<ArrayAttr>(mapping))
    return llvm::to_vector(list.getValue());
  return mapping ? SmallVector<Attribute>{mapping} : SmallVector<Attribute>();
}

std::optional<Id> idOf(Attribute mapping) {
  const auto block = dyn_cast<gpu::GPUBlockMappingAttr>(mapping);
  const auto thread = dyn_cast<gpu::GPUThreadMappingAttr>(mapping);
  if (!block && !thread) return std::nullopt;
  const auto axis = static_cast<Id>(block ? block.getBlock() : thread.getThread());
  if (axis >= kThreadX) return std::nullopt;
  return block ? axis : kThreadX + axis;
}

}  // namespace

IdSet varyingIds(const Extents& extents) {
  IdSet varying;
  for (Id id = 0; id < kIdCount; ++id) varying[id] = extents.at(id) != 1;
  return varying;
}

bool hasMapping(Operation* op) { return !mappingOf(op).empty(); }

std::optional<MappedLoop> MappedLoop::match(Operation* op) {
  if (!isa<scf::ForOp, scf::ForallOp, scf::ParallelOp>(op)) return std::nullopt;
  auto loop = cast<LoopLikeOpInterface>(op);
  const SmallVector<Attribute> mapping = mappingOf(op);
  const SmallVector<Value> variables = loop.getLoopInductionVars().value_or(SmallVector<Value>());
  if (mapping.empty() || mapping.size() != variables.size()) return std::nullopt;

  const SmallVector<OpFoldResult> none;
  MappedLoop mapped{.op = op, .body = &op->getRegion(0).front(), .dimensions = {}, .ids = {}};
  for (const auto [attribute, variable, lower, upper, step] :
       llvm::zip(mapping, variables, loop.getLoopLowerBounds().value_or(none),
                 loop.getLoopUpperBounds().value_or(none), loop.getLoopSteps().value_or(none))) {
    const std::optional<Id> id = idOf(attribute);
    if (!id || mapped.ids[*id]) return std::nullopt;
    mapped.ids[*id] = true;
    mapped.dimensions.push_back({*id, variable, lower, upper, step});
  }
  return mapped;
}

IdSet enclosingIds(Operation* op) {
  IdSet ids;
  while ((op = op->getParentOp()) != nullptr) {
    if (const std::optional<MappedLoop> loop = MappedLoop::match(op)) ids |= loop->ids;
  }
  return ids;
}

}  // namespace passmill::compiler::portable
