// What a vendor does, from LLVM IR to a binary. target.h has the facts.
//
//   Backend ──adopt(module)──▶ CodeGenerator ──emitObject──▶ object ──Backend::link──▶ Binary
//
// A Backend lasts as long as its worker, and holds the vendor's device libraries and tools. A
// CodeGenerator serves one module, and only adopt makes one, so nothing can ask for a target
// machine before the module has been checked against the chip.
#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/Error.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/driver/context/job_context.h"
#include "compiler/llvm/kernel_table.h"
#include "compiler/targets/target.h"
#include "passmill/v1/build.pb.h"
#include "worker/worker.pb.h"

namespace llvm {
class TargetMachine;
}  // namespace llvm

namespace passmill::compiler {

// How much of its request's module a job has.
enum class Scope : uint8_t {
  kWholeModule,
  // A part that becomes a binary of its own, for EMIT_KERNELS.
  kStandalonePart,
  // A part whose object is linked with those of the others.
  kLinkedPart,
};

// The actions work on the module that was adopted. None relies on another having run.
class CodeGenerator {
 public:
  virtual ~CodeGenerator() = default;

  // compiler/llvm/codegen.h has createMachine for this, and runCodegen for emitObject.
  virtual llvm::TargetMachine& machine() = 0;
  // Hides what nobody outside a binary of these kernels can reach.
  virtual void internalize() {}
  // Defines what the module now needs of the vendor's device libraries.
  virtual llvm::Error linkLibraries() { return llvm::Error::success(); }
  // The same for another module, to see what the code that this one calls is like.
  virtual llvm::Error linkLibrariesInto(llvm::Module& /*other*/) { return llvm::Error::success(); }
  // Rewrites or refuses what the back end would get wrong.
  virtual llvm::Error legalize() { return llvm::Error::success(); }
  // Returns an input for Backend::link, which is how text for EMIT_ASM goes too. In a kLinkedPart,
  // any name that could meet one of another part gets `unique_suffix`.
  virtual llvm::Expected<std::string> emitObject(llvm::StringRef unique_suffix) = 0;
};

// A validated binary, or its text for EMIT_ASM.
struct Binary {
  std::string bytes;
  // By symbol. The job fails if a kernel of the module has no entry, though that may be empty.
  KernelFacts kernels;
  // The fields of the reply that only the vendor can fill, such as the requirements.
  v1::Result details = {};
  // If set, `bytes` is still assembly, and all else is empty. The daemon makes this call, and
  // Backend::finish gets what it wrote.
  std::optional<worker::ToolCall> tool_call = {};
};

// An input that is in a vendor's assembly language.
struct Assembly {
  // As the assembler takes it, with every line where it was.
  std::string text;
  KernelTable table;
};

class Backend {
 public:
  virtual ~Backend() = default;

  // The programs that the sandbox must let it run.
  [[nodiscard]] virtual std::vector<std::string> programs() const { return {}; }
  // No job has come for a while. It ends what it keeps running for the next.
  virtual void rest() {}
  // Adds the vendor's tools, and its targets, whose names must be in lower case. The caller fills
  // in their `vendor`.
  virtual void describe(v1::DescribeResponse& description) = 0;

  // Checks what the module says of its chip against the target, and makes it say the target.
  virtual llvm::Expected<std::unique_ptr<CodeGenerator>> adopt(llvm::Module& module, Scope scope,
                                                               const Target& target,
                                                               const JobContext& job) = 0;
  // There is one object, unless the target has SplitRules.
  virtual llvm::Expected<Binary> link(llvm::ArrayRef<llvm::StringRef> objects, const Target& target,
                                      const JobContext& job) = 0;

  // For a vendor that takes PTX as input. Errors are at the input's lines.
  virtual llvm::Expected<Assembly> readAssembly(llvm::StringRef input, const Target& target);
  virtual llvm::Expected<Binary> assemble(llvm::StringRef text, const Target& target,
                                          const JobContext& job);
  // For a vendor whose Binary may have a tool_call.
  virtual llvm::Expected<Binary> finish(const worker::Unfinished& before,
                                        const v1::ToolOutput& written, const Target& target,
                                        const JobContext& job);
};

}  // namespace passmill::compiler
