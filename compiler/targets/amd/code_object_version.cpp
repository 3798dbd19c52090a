#include "compiler/targets/amd/code_object_version.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/BinaryFormat/ELF.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/Module.h>

#include <array>

#include "compiler/driver/context/diagnostics.h"

namespace passmill::compiler::amd {
namespace {

using namespace llvm;

constexpr StringLiteral kFlag = "amdhsa_code_object_version";
constexpr unsigned kDefaultVersion = 6;

struct Release {
  StringRef rocm;
  // The code object version and the chips that its runtime is the first to load.
  unsigned version;
  StringRef chips;
};

constexpr std::array kReleases = std::to_array<Release>({
    {"4.1", 4,
     "gfx700 gfx701 gfx702 gfx801 gfx802 gfx803 gfx805 gfx810 gfx900 gfx902 gfx904 gfx906 gfx908 "
     "gfx1010 gfx1011 gfx1012 gfx1030 gfx1031 gfx1032"},
    {"4.2", 0, "gfx1033"},
    {"4.3", 0, "gfx909 gfx90a gfx90c"},
    {"4.5", 0, "gfx1034 gfx1035"},
    {"5.0", 0, "gfx1013"},
    {"5.2", 5, ""},
    {"5.3", 0, "gfx1036 gfx1100 gfx1102 gfx1103"},
    {"5.5", 0, "gfx1101"},
    {"5.7", 0, "gfx942"},
    {"6.1", 0, "gfx1150 gfx1151"},
    {"6.2", 0, "gfx1200 gfx1201"},
    {"6.3", 6, "gfx1152"},
    {"6.4", 0, "gfx9-generic gfx10-1-generic gfx10-3-generic gfx11-generic gfx12-generic"},
    {"7.0", 0, "gfx950 gfx1153 gfx9-4-generic"},
});

// Version 5 moved the block's size and the hidden arguments. Clang writes their offsets into the
// code, and 6 has those of 5.
Error checkArgumentLayout(const Module& module, unsigned own, unsigned requested) {
  const Function* reader = module.getFunction("llvm.amdgcn.implicitarg.ptr");
  if (reader == nullptr || reader->use_empty()) return Error::success();
  return compileError("the module reads the hidden kernel arguments of code object version " +
                      Twine(own) + ", which lie elsewhere in version " + Twine(requested) +
                      "; give its front end -mcode-object-version=" + Twine(requested));
}

// Which of these the back end reads depends on the version, so what an optimizer found is void.
void forgetUnusedInputs(Module& module) {
  for (Function& function : module) {
    for (const StringRef input : {"implicitarg-ptr", "queue-ptr", "dispatch-ptr"})
      function.removeFnAttr(("amdgpu-no-" + input).str());
  }
}

}  // namespace

Expected<unsigned> adoptCodeObjectVersion(Module& module, unsigned requested, StringRef chip) {
  const auto* flag = mdconst::dyn_extract_or_null<ConstantInt>(module.getModuleFlag(kFlag));
  const uint64_t stated = flag != nullptr ? flag->getLimitedValue() : kDefaultVersion * 100;
  if (!is_contained({400U, 500U, 600U}, stated)) {
    return compileError("the module asks for code object version " + Twine(stated) +
                        "; LLVM writes 400, 500 and 600");
  }
  const auto own = static_cast<unsigned>(stated / 100);
  const unsigned version = requested != 0 ? requested : own;
  if (chip.ends_with("-generic") && version < 6)
    return compileError(chip + " needs code object version 6, not " + Twine(version));
  if (version == own) return version;

  if (own == 4 || version == 4) {
    PASSMILL_TRY(checkArgumentLayout(module, own, version));
    forgetUnusedInputs(module);
  }
  module.setModuleFlag(Module::Error, kFlag, version * 100);
  // The device libraries read this one.
  GlobalVariable* control = module.getNamedGlobal("__oclc_ABI_version");
  if (control != nullptr && control->hasInitializer() && control->getValueType()->isIntegerTy(32))
    control->setInitializer(ConstantInt::get(control->getValueType(), uint64_t{version} * 100));
  return version;
}

v1::Requirements rocmRequirements(StringRef output, StringRef chip) {
  unsigned version = 0;
  if (output.starts_with(ELF::ElfMagic)) {
    version = 4 + (output[ELF::EI_ABIVERSION] - ELF::ELFABIVERSION_AMDGPU_HSA_V4);
  } else {
    output.split("\t.amdhsa_code_object_version ").second.consumeInteger(10, version);
  }
  v1::Requirements needs;
  needs.set_code_object_version(version);
  const auto* for_chip = find_if(kReleases, [&](const Release& release) {
    return is_contained(split(release.chips, ' '), chip);
  });
  const auto* for_version = std::ranges::find(kReleases, version, &Release::version);
  if (const auto* later = std::max(for_chip, for_version); later != kReleases.end())
    needs.set_min_rocm(later->rocm.str());
  return needs;
}

}  // namespace passmill::compiler::amd
