// What a request knows of its kernels' launches, folded into LLVM IR.
#pragma once

#include <llvm/ADT/APFloat.h>

#include "passmill/v1/compiler.pb.h"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace passmill::compiler {

struct KernelAbi;

// Decimal or, after 0x, hexadecimal, and true or false for one bit. It may be signed or unsigned.
llvm::Expected<llvm::APInt> integerValue(const v1::Specialization& fact, unsigned bits);
llvm::Expected<llvm::APFloat> floatValue(const v1::Specialization& fact,
                                         const llvm::fltSemantics& semantics);

llvm::Error cannotSpecialize(const v1::Specialization& fact, const llvm::Twine& reason);
llvm::Error checkPosition(const v1::Specialization& fact, size_t arguments);

// Within the kernel, replaces the calls of a function by one of the values: the first, or the one
// that a constant argument selects. It inlines what leads to those calls.
void foldCalls(llvm::Function& kernel, llvm::StringRef name, llvm::ArrayRef<unsigned> values);

llvm::Error specialize(llvm::Module& module, const v1::Specialization& fact, const KernelAbi& abi);

}  // namespace passmill::compiler
