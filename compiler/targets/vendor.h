// A vendor is one folder here, and one line of compiler/CMakeLists.txt. The folder `acme` has:
//
//   vendor.cpp    `extern const Vendor kAcmeVendor = {...};`, in the namespace passmill::compiler
//   resolve/      kAcmeRules, if it has fields of Options or files to find
//                 (compiler/resolve/vendor_rules.h)
//   mlir/         kAcmeMlir, if it takes MLIR (compiler/mlir/vendor.h)
//   vendor.cmake  the libraries that it links, if any
//
// A Vendor finds a Target (target.h), and loads a Backend (backend.h). In all of these, a member
// that has a default may be left out, and the build fails if another is.
#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/StringRef.h>

#include <memory>
#include <optional>
#include <string>

#include "compiler/targets/backend.h"

namespace passmill::compiler {

class ToolFiles;

// An option of LLVM's that a request may set. It belongs on a list only if it names no file, prints
// nothing, changes no more of the code's meaning than its precision, and is read anew by each
// compile.
struct AllowedOption {
  static constexpr llvm::StringRef kFlag = "true false";
  static constexpr llvm::StringRef kNumber = "";

  llvm::StringRef name;
  // With spaces between.
  llvm::StringRef values;
  // It takes several values, with commas between.
  bool list = false;
  // If not, passmill applies it itself.
  bool for_llvm = true;
  // For an option that LLVM does not have, and so does not describe.
  llvm::StringRef summary = {};
};

// A pass that a request's pipeline may name. It belongs on a list only if it keeps the program's
// meaning, prints nothing, and neither it nor its options name a file.
struct AllowedPass {
  llvm::StringRef name;
  llvm::StringRef summary;
};

struct BundleMember {
  // In its canonical spelling.
  llvm::StringRef target;
  // It starts with a whole ELF header. Nothing else is known of it.
  llvm::StringRef binary;
};

struct Vendor {
  // For messages, such as "AMD".
  llvm::StringRef name;
  // Beside those that every vendor has.
  llvm::ArrayRef<AllowedOption> options = {};
  llvm::ArrayRef<AllowedPass> passes = {};
  // For a name that Backend::describe lists, with any features. Nothing, if it is another vendor's.
  std::optional<Target> (*findTarget)(llvm::StringRef name, const v1::Options& options);
  // Empty if the module is another vendor's, or names no target.
  std::string (*targetNamedBy)(const llvm::Module& module);
  // Sets up LLVM's back end and reads the vendor's files. It runs once, before the sandbox closes.
  std::unique_ptr<Backend> (*load)(ToolFiles& files);
  // One file with a binary for each of several targets. Null if the vendor has no such format.
  llvm::Expected<std::string> (*writeBundle)(llvm::ArrayRef<BundleMember> members,
                                             bool compress) = nullptr;
  // The target for --emit mlir, if neither the request nor the module names one. Before a vendor's
  // lowering, the targets differ little.
  llvm::StringRef portable_target = {};
  // Readies a library of --link for being linked into a module. It runs whatever the target, since
  // one library may serve several vendors and have the module flags of each.
  void (*prepareLibrary)(llvm::Module& library) = nullptr;
  // As targetNamedBy, for a vendor that has Backend::readAssembly.
  std::string (*targetNamedByAssembly)(llvm::StringRef input) = nullptr;
};

// Every vendor in the build.
llvm::ArrayRef<const Vendor*> vendors();

// The build picks it: VENDOR_ACME for the folder `acme`, or else a number that no other vendor has.
v1::Vendor idOf(const Vendor& vendor);

}  // namespace passmill::compiler
