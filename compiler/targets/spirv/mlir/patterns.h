#pragma once

#include "compiler/mlir/dialects.h"

namespace mlir {
class SPIRVTypeConverter;
}

namespace passmill::compiler::portable {

// Conversions that upstream lacks, or gets wrong for Vulkan. These take precedence over its own.
void addOwnSpirvPatterns(const SPIRVTypeConverter& types, RewritePatternSet& patterns);

inline constexpr arith::FastMathFlags kFusesAndReorders =
    arith::FastMathFlags::contract | arith::FastMathFlags::reassoc;

// Conversions that forbid a driver to fuse or reorder arithmetic, unless it has both of those
// flags.
void addNoContractionPatterns(const SPIRVTypeConverter& types, RewritePatternSet& patterns);

}  // namespace passmill::compiler::portable
