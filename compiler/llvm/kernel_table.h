#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/Error.h>

#include <map>
#include <string>

#include "passmill/v1/compiler.pb.h"

namespace llvm {
class Module;
}

namespace passmill::compiler {

struct KernelAbi;
struct Target;

// What an output says of its kernels, by symbol.
using KernelFacts = std::map<std::string, v1::Kernel>;

// What a host needs to know of a module to run it. Each stage adds what it learns.
struct KernelTable {
  google::protobuf::RepeatedPtrField<v1::Kernel> kernels;
  // The launch plan, which only MLIR has.
  google::protobuf::RepeatedPtrField<v1::Function> functions;
  google::protobuf::RepeatedPtrField<v1::Launch> launches;
};

uint64_t threadsIn(llvm::ArrayRef<unsigned> block);

// Adds the module's kernels and their arguments to the table.
void listKernels(const llvm::Module& module, const KernelAbi& abi, KernelTable& table);

// Gives the arguments of the table's launches the types and places of their kernels'.
void placeLaunchArguments(KernelTable& table);

// Adds what an output says of the kernels. Fails if it lacks one of them.
llvm::Error completeKernels(const KernelFacts& facts, KernelTable& table);

// Fails if what is known of a kernel so far rules out its own block size, or one of its launches.
llvm::Error checkLaunchable(const KernelTable& table, const Target& target);

}  // namespace passmill::compiler
