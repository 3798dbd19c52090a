#include "compiler/llvm/blame.h"

#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/Regex.h>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/targets/target.h"
#include "support/text.h"

namespace passmill::compiler {
namespace {

using namespace llvm;

// Empty unless the instruction remembers its MLIR operation.
StringRef mlirOperationOf(const Instruction& instruction) {
  const DILocation* place = instruction.getDebugLoc().get();
  if (place == nullptr || place->getLine() == 0) return {};
  const DISubprogram* scope = place->getScope()->getSubprogram();
  const DICompileUnit* unit = scope->getUnit();
  return unit != nullptr && unit->getProducer() == kMlirOriginsProducer ? scope->getName() : "";
}

// The pattern's last group, or nothing.
StringRef find(StringRef pattern, StringRef text) {
  SmallVector<StringRef> groups;
  return Regex(pattern).match(text, &groups) ? groups.back() : "";
}

// What an error says of its cause.
class Clues {
 public:
  Clues(const v1::Diagnostic& error, StringRef assembler)
      : error_(&error),
        intrinsic_(find(R"(intrinsic( %|\(@)(llvm\.[a-z0-9_.]+))", error.message())),
        mnemonic_(find("(^" + assembler.str() +
                           ": .*[ (]at '|<inline asm>[^\n]*\n)[ \t]*(@[^ ]+ +)?([a-z0-9_.:]+)",
                       error.message())) {}

  [[nodiscard]] bool namesIntrinsic() const { return !intrinsic_.empty(); }

  [[nodiscard]] bool fit(const Instruction& instruction) const {
    if (namesIntrinsic()) {
      const auto* call = dyn_cast<IntrinsicInst>(&instruction);
      return call != nullptr && Intrinsic::getBaseName(call->getIntrinsicID()) == intrinsic_;
    }
    if (!mnemonic_.empty() && error_->line() == 0) {
      const auto* call = dyn_cast<CallBase>(&instruction);
      return call != nullptr && call->isInlineAsm() &&
             cast<InlineAsm>(call->getCalledOperand())->getAsmString().contains(mnemonic_);
    }
    if (mlirOperationOf(instruction).empty()) return false;
    const Location place = locationOf(instruction);
    // A dump of a node has its place at the end of the first line.
    return (place.line == error_->line() && place.column == error_->column()) ||
           StringRef(error_->message())
               .split('\n')
               .first.contains((":" + Twine(place.line) + ":" + Twine(place.column) + " @[").str());
  }

 private:
  const v1::Diagnostic* error_;
  StringRef intrinsic_;
  StringRef mnemonic_;
};

const Instruction* findCulprit(const Module& module, StringRef suspect, const Clues& clues) {
  const Instruction* elsewhere = nullptr;
  for (const Function& function : module) {
    for (const Instruction& instruction : instructions(function)) {
      if (!clues.fit(instruction)) continue;
      if (function.getName() == suspect) return &instruction;
      if (elsewhere == nullptr) elsewhere = &instruction;
    }
  }
  return elsewhere;
}

}  // namespace

void blameOperations(const Module& module, StringRef function, const Target& target,
                     Diagnostics& diagnostics) {
  for (v1::Diagnostic& error : diagnostics.all()) {
    if (error.severity() != v1::SEVERITY_ERROR) continue;
    const Clues clues(error, target.ir->assembler);
    const StringRef named = find("in function '([^']+)'", error.message());
    const Instruction* culprit = findCulprit(module, named.empty() ? function : named, clues);
    if (culprit == nullptr) continue;

    std::string message = error.message();
    if (clues.namesIntrinsic()) {
      message = cannotCompile(*culprit, quoted(*cast<CallBase>(culprit)->getCalledFunction()),
                              target.name) +
                find(R"( \(in pass .*$)", error.message()).str();
    }
    if (const StringRef operation = mlirOperationOf(*culprit); !operation.empty())
      message =
          ("'" + operation + "' op cannot be compiled for " + target.name + ": " + message).str();
    error.set_message(validUtf8(message));
    const Location place = locationOf(*culprit);
    error.set_file(validUtf8(place.file));
    error.set_line(place.line);
    error.set_column(place.column);
  }
}

std::string cannotCompile(const Instruction& instruction, StringRef what, StringRef target) {
  return ("function " + quoted(*instruction.getFunction()) + " uses " + what +
          ", which cannot be compiled for " + target)
      .str();
}

}  // namespace passmill::compiler
