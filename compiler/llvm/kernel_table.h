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

class Backend;

// What a host needs to know of a module to run it. Each stage adds what it learns.
struct KernelTable {
  google::protobuf::RepeatedPtrField<v1::Kernel> kernels;
  // The launch plan, which only MLIR has.
  google::protobuf::RepeatedPtrField<v1::Function> functions;
  google::protobuf::RepeatedPtrField<v1::Launch> launches;
};

uint64_t threadsIn(llvm::ArrayRef<unsigned> block);

// Adds the module's kernels and their arguments to the result.
void listKernels(const llvm::Module& module, const Backend& backend, v1::Result& result);

// Gives the arguments of the result's launches the types and places of their kernels'.
void placeLaunchArguments(v1::Result& result);

// What an output says of its kernels, by symbol.
using KernelFacts = std::map<std::string, v1::Kernel>;

// Fills in the result's kernels. Fails if the output lacks one of them.
llvm::Error completeKernels(const KernelFacts& facts, v1::Result& result);

// Fails if what is known of a kernel so far rules out its own block size, or one of its launches.
llvm::Error checkLaunchable(const v1::Result& result, const Backend& backend,
                            llvm::StringRef target);

// For EMIT_KERNELS: says that the whole output is each kernel's binary, with a warning if there are
// several.
void placeKernelsInOneBinary(v1::Result& result);

}  // namespace passmill::compiler
