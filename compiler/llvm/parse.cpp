#include "compiler/llvm/parse.h"

#include <llvm/AsmParser/LLParser.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/SourceMgr.h>

#include "compiler/driver/context/diagnostics.h"

namespace passmill::compiler {
namespace {

using namespace llvm;

// The file's name is not part of a request, so every module has this one.
constexpr StringLiteral kModuleName = "module";

Expected<std::unique_ptr<Module>> parseBitcode(StringRef bitcode,
                                               const DataLayoutCallbackFuncTy& layout,
                                               LLVMContext& context) {
  const MemoryBufferRef buffer(bitcode, kModuleName);
  const std::string producer = expectedToOptional(getBitcodeProducerString(buffer)).value_or("");
  StringRef version = producer;
  unsigned major = 0;
  if (version.consume_front("LLVM") && !StringRef(version).consumeInteger(10, major) &&
      major > LLVM_VERSION_MAJOR) {
    return compileError("this bitcode is from a newer LLVM (" + version +
                        "); passmill reads bitcode up to LLVM " + Twine(LLVM_VERSION_MAJOR));
  }
  auto module = parseBitcodeFile(buffer, context, ParserCallbacks(layout));
  if (!module) {
    return compileError("the bitcode is truncated or corrupt: " + toString(module.takeError()));
  }
  return module;
}

// `text` is followed by a null byte, which the lexer needs.
Expected<std::unique_ptr<Module>> parseText(StringRef text, const DataLayoutCallbackFuncTy& layout,
                                            LLVMContext& context) {
  SourceMgr sources;
  sources.AddNewSourceBuffer(MemoryBuffer::getMemBuffer(text, kModuleName), SMLoc());
  auto module = std::make_unique<Module>(kModuleName, context);
  SMDiagnostic error;
  if (LLParser(text, sources, error, module.get(), nullptr, context)
          .Run(/*UpgradeDebugInfo=*/false, layout)) {
    return compileError(error.getMessage(),
                        {.file = "",
                         .line = static_cast<unsigned>(std::max(error.getLineNo(), 0)),
                         .column = static_cast<unsigned>(error.getColumnNo() + 1)});
  }
  return module;
}

}  // namespace

DecodedInput::DecodedInput(const std::string& input) : content(input) {
  const ArrayRef<char> bytes(input.data(), input.size());
  if (hasUTF16ByteOrderMark(bytes) && convertUTF16ToUTF8String(bytes, converted_)) {
    content = converted_;
  }
  content.consume_front("\xEF\xBB\xBF");
  found = classifyInput(content);
}

Error DecodedInput::checkNesting(const v1::Limits& limits) const {
  if (found.kind != InputKind::kLlvmText && found.kind != InputKind::kMlirText)
    return Error::success();
  const auto offset = findDeepNesting(content, isMlir() ? "//" : ";", limits.nesting());
  if (!offset) return Error::success();
  return limitError("brackets on line " + Twine(content.take_front(*offset).count('\n') + 1) +
                    " are nested deeper than the limit of " + Twine(limits.nesting()) +
                    " (--max-nesting)");
}

Expected<std::unique_ptr<Module>> parseModule(const DecodedInput& input, StringRef default_layout,
                                              LLVMContext& context, const JobContext& job) {
  job.watch.start(Stage::kParse, "parse");
  const StringRef content = input.content;
  if (content.ltrim().empty()) return compileError("the input is empty");
  PASSMILL_TRY(input.checkNesting(job.limits));

  const DataLayoutCallbackFuncTy layout = [&](StringRef, StringRef own) {
    return own.empty() ? std::optional(default_layout.str()) : std::nullopt;
  };
  switch (input.found.kind) {
    case InputKind::kLlvmBitcode:
      return parseBitcode(content, layout, context);
    case InputKind::kLlvmText:
      return parseText(content, layout, context);
    case InputKind::kMlirText:
    case InputKind::kMlirBytecode:
      return compileError("the input is MLIR, not LLVM IR");
    case InputKind::kPtx:
      return compileError("the input is PTX, not LLVM IR");
    case InputKind::kOther:
      break;
  }
  return compileError("the input is " + Twine(input.found.description) +
                      ", not LLVM IR, MLIR or PTX; Clang writes IR with -emit-llvm");
}

Error verify(Module& module, const JobContext& job) {
  job.watch.start(Stage::kCheck, "verify");
  if (getDebugMetadataVersionFromModule(module) != DEBUG_METADATA_VERSION &&
      StripDebugInfo(module)) {
    job.diagnostics.report(v1::SEVERITY_WARNING,
                           "ignoring debug information with no valid \"Debug Info Version\"");
  }
  std::string problems;
  raw_string_ostream out(problems);
  bool broken_debug_info = false;
  if (verifyModule(module, &out, &broken_debug_info)) {
    const auto culprit = find_if(module, [](const Function& function) {
      return !function.isDeclaration() && verifyFunction(function);
    });
    return compileError("invalid IR" +
                        (culprit == module.end() ? "" : " in function " + quoted(*culprit)) + ": " +
                        StringRef(problems).rtrim());
  }
  if (broken_debug_info) {
    StripDebugInfo(module);
    job.diagnostics.report(v1::SEVERITY_WARNING, "ignoring invalid debug information: " +
                                                     StringRef(problems).split('\n').first);
  }
  return Error::success();
}

}  // namespace passmill::compiler
