#include "compiler/targets/amd/rocm_libraries.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/Analysis/InstructionSimplify.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Local.h>

#include <set>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/llvm/math_modes.h"
#include "compiler/llvm/optimize.h"
#include "compiler/targets/amd/resolve/names.h"

namespace passmill::compiler::amd {

using namespace llvm;

namespace {

// OpenCL's built-in functions have mangled names, which only opencl.bc can tell from the user's.
bool mayCallOpenCl(const Module& module, ArrayRef<StringRef> undefined) {
  return any_of(undefined, [&](StringRef name) {
    return name == "printf" || name == "__printf_alloc" ||
           (!hasLibraryPrefix(name) && (name.starts_with("_Z") || name.starts_with("__")) &&
            module.getFunction(name) != nullptr);
  });
}

std::string isaLibrary(StringRef chip) { return ("oclc_isa_version_" + chip.drop_front(3)).str(); }

std::string abiLibrary(unsigned code_object_version) {
  return "oclc_abi_version_" + std::to_string(code_object_version * 100);
}

std::vector<std::string> librariesFor(const MathModes& modes, bool opencl,
                                      const LibraryVariant& variant) {
  const auto control = [](StringRef name, bool on) {
    return ("oclc_" + name + (on ? "_on" : "_off")).str();
  };
  return {opencl ? "opencl" : "",
          "ocml",
          "ockl",
          control("daz_opt", modes.flush_denormals),
          control("finite_only", modes.finite_only),
          control("unsafe_math", modes.unsafe),
          control("correctly_rounded_sqrt", !modes.approximate_sqrt),
          control("wavefrontsize64", variant.wave_size == 64),
          isaLibrary(variant.chip),
          abiLibrary(variant.code_object_version)};
}

}  // namespace

bool hasLibraryPrefix(StringRef name) {
  return name.starts_with("__ocml_") || name.starts_with("__ockl_") ||
         name.starts_with(kControlPrefix);
}

RocmLibraries::RocmLibraries(ToolFiles& files) : folder_(files.path(resolve::kRocmLibraries)) {
  namespace fs = std::filesystem;
  std::error_code no_folder;
  // Sorted, since their order is part of the fingerprint.
  for (const fs::path& file : std::set<fs::path>(fs::directory_iterator(folder_, no_folder), {})) {
    if (file.extension() != ".bc") continue;
    const std::string name = file.stem();
    if (auto bitcode = files.read(name, file)) bitcode_.add(name, std::move(*bitcode));
  }
}

bool RocmLibraries::supports(StringRef chip) const { return bitcode_.has(isaLibrary(chip)); }

Expected<bool> RocmLibraries::link(Module& module, const LibraryVariant& variant) {
  const std::vector<StringRef> undefined = undefinedSymbols(module);
  const bool opencl = mayCallOpenCl(module, undefined);
  const bool certain = any_of(undefined, hasLibraryPrefix) ||
                       (opencl && module.getNamedMetadata("opencl.ocl.version") != nullptr);
  if (!certain && (!opencl || errorToBool(check(variant)))) return false;
  PASSMILL_TRY(check(variant));
  for (const auto& [modes, calls] : relaxedCalls(module))
    PASSMILL_TRY(bitcode_.linkCopy(module, librariesFor(modes, opencl, variant), calls));
  PASSMILL_TRY(bitcode_.link(module, librariesFor(MathModes{}, opencl, variant)));
  return true;
}

Error RocmLibraries::check(const LibraryVariant& variant) const {
  if (!found()) {
    return compileError("the module calls the ROCm device libraries, and the daemon has none: " +
                        kInstallAdvice);
  }
  for (const std::string& name :
       {isaLibrary(variant.chip), abiLibrary(variant.code_object_version)}) {
    if (bitcode_.has(name)) continue;
    return compileError("the daemon's ROCm device libraries are too old for " + variant.chip +
                        " with code object version " + Twine(variant.code_object_version) +
                        " (they have no " + name + ".bc): " + kInstallAdvice);
  }
  return Error::success();
}

void foldControlConstants(Module& module) {
  SetVector<Function*> changed;
  for (GlobalVariable& control : module.globals()) {
    if (!control.getName().starts_with(kControlPrefix) || !control.isConstant()) continue;
    for (const WeakVH& user : SmallVector<WeakVH>(control.users())) {
      auto* load = dyn_cast_or_null<LoadInst>(user);
      Constant* value = load ? ConstantFoldInstruction(load, module.getDataLayout()) : nullptr;
      if (value == nullptr) continue;
      changed.insert(load->getFunction());
      replaceAndRecursivelySimplify(load, value);
    }
  }
  for (Function* function : changed) removeUnreachableBlocks(*function);
  if (!changed.empty()) removeUnreachable(module);
}

}  // namespace passmill::compiler::amd
