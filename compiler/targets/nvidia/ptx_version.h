#pragma once

#include <llvm/IR/Constants.h>
#include <llvm/IR/Module.h>

#include "passmill/v1/compiler.pb.h"

namespace passmill::compiler::nvidia {

// The module flag that carries the version of #nvvm.target to the back end, and into each part.
constexpr llvm::StringLiteral kPtxVersionFlag = "passmill-ptx-version";

// The request's, or else the module's: 80 for 8.0. 0 if neither has one.
inline unsigned ptxVersionAskedFor(const v1::Options& options, const llvm::Module& module) {
  const auto* stated =
      llvm::mdconst::dyn_extract_or_null<llvm::ConstantInt>(module.getModuleFlag(kPtxVersionFlag));
  if (options.ptx_version() != 0 || stated == nullptr) return options.ptx_version();
  return stated->getLimitedValue(UINT_MAX);
}

}  // namespace passmill::compiler::nvidia
