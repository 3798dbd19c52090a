// The stages of MLIR input, for code that does not include MLIR's headers.
//
//   input ▸ parseMlir ▸ ParsedMlir ▸ makeKernels ▸ KernelsMlir ▸ printMlir      text
//                                                              ▸ lowerToLlvm    LLVM IR
//                                                              ▸ lowerToBinary  the vendor's binary
//
// MLIR rewrites a module in place, so a stage that changes its form consumes its argument.
#pragma once

#include <llvm/IR/Module.h>
#include <llvm/Support/Error.h>

#include <memory>
#include <string>
#include <vector>

#include "compiler/driver/context/job_context.h"
#include "compiler/llvm/kernel_table.h"
#include "compiler/llvm/parse.h"
#include "compiler/mlir/target.h"

namespace passmill::compiler {

// Owns MLIR's context and one job's module, to which the stages' types refer. Destroying it takes a
// while, so keep it until the reply is sent.
class MlirWorkspace {
 public:
  explicit MlirWorkspace(const JobContext& job);
  MlirWorkspace(const MlirWorkspace&) = delete;
  MlirWorkspace& operator=(const MlirWorkspace&) = delete;
  ~MlirWorkspace();

  struct State;
  // Points to the state without owning it, and can only be moved.
  struct Keep {
    void operator()(State* /*state*/) const {}
  };
  using Handle = std::unique_ptr<State, Keep>;
  Handle handle() { return Handle(state_.get()); }

 private:
  std::unique_ptr<State> state_;
};

// A valid module, in any of the dialects that passmill takes.
struct ParsedMlir {
  MlirWorkspace::Handle state;
};

// A module whose device code is in kernels, made for one target.
struct KernelsMlir {
  MlirWorkspace::Handle state;
  // With the subgroup size that the module asks for.
  MlirTarget target;
  TargetSettings settings;
};

// In both of these, the launches' arguments have values, but no places yet: see
// placeLaunchArguments.
struct LlvmFromMlir {
  std::unique_ptr<llvm::Module> module;
  // Only the launch plan. The kernels are those of the module.
  KernelTable table;
};
struct BinaryFromMlir {
  std::string object;
  KernelTable table;
};

llvm::Expected<ParsedMlir> parseMlir(const DecodedInput& input, MlirWorkspace& workspace);

// From the module's target attributes. Empty if it has none.
std::string targetNamedBy(const ParsedMlir& parsed);

// Applies the request's specializations. Returns those that are left for the LLVM IR that the
// module becomes.
llvm::Expected<std::vector<v1::Specialization>> specializeMlir(ParsedMlir& parsed,
                                                               const MlirTarget& target);

// Runs the request's pipeline or the default one, and what every target needs. If the request wants
// MLIR back from its own pipeline, only that runs.
llvm::Expected<KernelsMlir> makeKernels(ParsedMlir parsed, const MlirTarget& target);

std::string printMlir(const KernelsMlir& kernels);

// A vendor has one of these two, as goesThroughLlvm says.
llvm::Expected<LlvmFromMlir> lowerToLlvm(KernelsMlir kernels, llvm::LLVMContext& context);
llvm::Expected<BinaryFromMlir> lowerToBinary(KernelsMlir kernels);

void describeMlirPasses(v1::DescribeResponse& description);

}  // namespace passmill::compiler
