#include "compiler/mlir/analysis/combiner_laws.h"

#include <cmath>

namespace passmill::compiler::portable {
namespace {

// More than rounding explains, even with the 8 bits of a bf16.
constexpr double kTolerance = 0.05;

// Null for a type that is too narrow to tell. `spread` repeats an integer in every byte, so that
// samples differ in each field that may be packed into it.
Attribute sampleOf(Type type, unsigned number, bool spread) {
  if (const auto vector = dyn_cast<VectorType>(type)) {
    const Attribute element = sampleOf(vector.getElementType(), number, spread);
    return element ? DenseElementsAttr::get(vector, element) : Attribute();
  }
  if (!type.isIntOrIndexOrFloat()) return {};
  const unsigned bits =
      type.isIndex() ? IndexType::kInternalStorageBitWidth : type.getIntOrFloatBitWidth();
  if (isa<FloatType>(type)) return bits < 16 ? Attribute() : FloatAttr::get(type, number);
  if (bits < 8) return {};
  const APInt byte(8, number);
  return IntegerAttr::get(type, spread ? APInt::getSplat(bits, byte) : byte.zext(bits));
}

// False if either is not known.
bool differ(Attribute a, Attribute b) {
  if (!a || !b) return false;
  if (isa<DenseElementsAttr>(a) && isa<DenseElementsAttr>(b)) {
    return !llvm::all_of_zip(cast<DenseElementsAttr>(a).getValues<Attribute>(),
                             cast<DenseElementsAttr>(b).getValues<Attribute>(),
                             [](Attribute x, Attribute y) { return !differ(x, y); });
  }
  if (isa<FloatAttr>(a) && isa<FloatAttr>(b)) {
    const double x = cast<FloatAttr>(a).getValueAsDouble();
    const double y = cast<FloatAttr>(b).getValueAsDouble();
    return std::abs(x - y) > kTolerance * std::max({std::abs(x), std::abs(y), 1.0});
  }
  return isa<IntegerAttr>(a) && isa<IntegerAttr>(b) && a != b;
}

// What `body` yields, given the values in `known`. Null if that does not fold.
Attribute evaluate(Block& body, DenseMap<Value, Attribute> known) {
  const auto valueOf = [&](Value value) {
    Attribute constant = known.lookup(value);
    if (!known.contains(value)) matchPattern(value, m_Constant(&constant));
    return constant;
  };
  for (Operation& op : body.without_terminator()) {
    const SmallVector<Attribute> operands = llvm::map_to_vector(op.getOperands(), valueOf);
    if (op.getNumRegions() > 0 || llvm::is_contained(operands, Attribute())) continue;
    // Folding may change an operation.
    const OwningOpRef<Operation*> copy = op.clone();
    SmallVector<OpFoldResult> folded;
    if (failed(copy.get()->fold(operands, folded))) continue;
    for (const auto [result, outcome] : llvm::zip(op.getResults(), folded)) {
      const Attribute value =
          isa<Value>(outcome) ? valueOf(cast<Value>(outcome)) : cast<Attribute>(outcome);
      known[result] = value;
    }
  }
  return valueOf(body.getTerminator()->getOperand(0));
}

}  // namespace

BrokenLaw lawBrokenBy(Block& body, Value a, Value b) {
  const auto combine = [&](Attribute left, Attribute right) {
    return evaluate(body, {{a, left}, {b, right}});
  };
  const auto sample = [&](unsigned number, bool spread) {
    return sampleOf(a.getType(), number, spread);
  };
  // Small, so that a product with a modulus does not overflow.
  const std::array small = {sample(2, false), sample(3, false), sample(7, false)};
  if (differ(combine(combine(small[0], small[1]), small[2]),
             combine(small[0], combine(small[1], small[2])))) {
    return BrokenLaw::kAssociative;
  }
  const std::array wide = {sample(2, true), sample(3, true), sample(7, true)};
  for (const auto [x, y] : llvm::zip(wide, llvm::drop_begin(wide))) {
    if (differ(combine(x, y), combine(y, x))) return BrokenLaw::kCommutative;
  }
  return BrokenLaw::kNone;
}

BrokenLaw lawBrokenBy(scf::ParallelOp loop) {
  BrokenLaw worst = BrokenLaw::kNone;
  for (Region& region : loop.getBody()->getTerminator()->getRegions()) {
    worst =
        std::max(worst, lawBrokenBy(region.front(), region.getArgument(0), region.getArgument(1)));
  }
  return worst;
}

}  // namespace passmill::compiler::portable
