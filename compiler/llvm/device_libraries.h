#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Support/Error.h>

#include <memory>
#include <string>
#include <vector>

namespace llvm {
class CallBase;
class Module;
}  // namespace llvm

namespace passmill::compiler {

struct IrRules;

// A vendor's bitcode libraries, held in memory.
//
// Opening a library costs more than compiling a small kernel, and most modules need the same few
// functions. So what a set of symbols reaches is cut out once, as a small extract, and every job
// links an extract. A job that has to make its extract first gets the same bytes as a later one.
class DeviceLibraries {
 public:
  void add(const std::string& name, std::string bitcode);
  [[nodiscard]] bool has(llvm::StringRef name) const { return libraries_.contains(name); }

  // Defines, as internal symbols, what `module` needs from the named libraries. A library may use
  // those after it. Names that are not in the set are skipped.
  llvm::Error link(llvm::Module& module, llvm::ArrayRef<std::string> names);

  // Gives these calls of undefined functions a copy of the libraries' code that no other call
  // shares. `adjust` may change the copy first. Calls of what the libraries lack stay as they are.
  llvm::Error linkCopy(llvm::Module& module, llvm::ArrayRef<std::string> names,
                       llvm::ArrayRef<llvm::CallBase*> calls,
                       llvm::function_ref<void(llvm::Module&)> adjust = {});

 private:
  llvm::Expected<std::unique_ptr<llvm::Module>> openExtract(
      const llvm::Module& module, llvm::ArrayRef<std::string> names,
      llvm::ArrayRef<llvm::StringRef> symbols);
  llvm::Expected<std::string> makeExtract(const llvm::Module& module,
                                          llvm::ArrayRef<std::string> names,
                                          llvm::ArrayRef<llvm::StringRef> symbols);

  llvm::StringMap<std::string> libraries_;
  llvm::StringMap<std::string> extracts_;
  size_t extract_bytes_ = 0;
};

// The names that `module` uses and does not define, sorted. Intrinsics are not among them.
std::vector<llvm::StringRef> undefinedSymbols(const llvm::Module& module);

// Moves what `module` needs from the caller's `library` into it. Functions become internal.
// Variables keep their linkage, since the host may look them up, apart from those that set
// the library's own modes.
llvm::Error linkUserLibrary(llvm::Module& module, std::unique_ptr<llvm::Module> library,
                            const IrRules& rules);

// Where a call's result is not used, it does not matter whether its callee has one. Makes such
// calls agree with their callees, so that a placeholder result may be declared either way.
void dropUnusedResults(llvm::Module& module);

}  // namespace passmill::compiler
