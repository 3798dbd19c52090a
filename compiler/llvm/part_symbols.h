// Readies a part for being joined with the others.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/ADT/StringRef.h>

#include <string>

namespace llvm {
class ConstantDataSequential;
class GlobalObject;
class GlobalVariable;
class Module;
}  // namespace llvm

namespace passmill::compiler {

// Marks a variable that another part defines.
inline constexpr llvm::StringLiteral kImportAttribute = "passmill-import";
// Marks a constant that the module kept to itself, and that is linkonce only so that the parts'
// copies become one.
inline constexpr llvm::StringLiteral kWasLocalAttribute = "passmill-was-local";

// Says that the name means this very function or variable in every part.
void markNameAsKept(llvm::GlobalObject& object);

// A name that is the same for the same bytes.
std::string nameAfter(const llvm::ConstantDataSequential& data);

// Makes a constant one with those of its name in other parts, when they are joined.
void makeMergeable(llvm::GlobalVariable& constant);

// Does so for the tables that the device libraries have just brought into the part.
void mergeLibraryTables(llvm::Module& part);

// After optimization, turns imported constants into declarations, and makes copied functions
// internal. Each copy was compiled for its own part's workgroup memory, so a linker must not take
// one for another.
void sealPart(llvm::Module& part);

// Renames the definitions whose names another part may use for something else.
void renameCopies(llvm::Module& part, llvm::function_ref<std::string(llvm::StringRef)> rename);

}  // namespace passmill::compiler
