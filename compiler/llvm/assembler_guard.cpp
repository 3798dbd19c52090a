#include "compiler/llvm/assembler_guard.h"

#include <llvm/MC/MCParser/MCAsmParser.h>
#include <llvm/MC/MCParser/MCTargetAsmParser.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>

#include <map>

namespace passmill::compiler {
namespace {

using namespace llvm;

// Each guarded target as it was before, by its name.
std::map<std::string, llvm::Target>& originals() {
  static std::map<std::string, llvm::Target> targets;
  return targets;
}

class Refusal : public MCAsmParserExtension {
 public:
  // There is one parser at a time.
  static Refusal* of(MCAsmParser& parser) {
    static Refusal refusal;
    refusal.Initialize(parser);
    return &refusal;
  }

  static bool handle(MCAsmParserExtension* self, StringRef directive, SMLoc place) {
    return self->Error(place, "the assembler directive '" + directive + "' is not allowed");
  }
};

MCTargetAsmParser* createGuardedParser(const MCSubtargetInfo& subtarget, MCAsmParser& parser,
                                       const MCInstrInfo& instructions,
                                       const MCTargetOptions& options) {
  for (const char* directive : {".incbin", ".include", ".print"}) {
    // The handler gives a clear error for the usual spelling. The alias makes any other unknown.
    parser.addDirectiveHandler(directive, {Refusal::of(parser), Refusal::handle});
    parser.addAliasForDirective(directive, ".not_allowed");
  }
  std::string error;
  const llvm::Target* target = TargetRegistry::lookupTarget(subtarget.getTargetTriple(), error);
  return originals()
      .at(target->getName())
      .createMCAsmParser(subtarget, parser, instructions, options);
}

}  // namespace

void guardAssembler(const llvm::Target& target) {
  if (!target.hasMCAsmParser()) return;
  originals().try_emplace(target.getName(), target);
  // The registry owns the target, and hands it out as const.
  TargetRegistry::RegisterMCAsmParser(const_cast<llvm::Target&>(target), createGuardedParser);
}

}  // namespace passmill::compiler
