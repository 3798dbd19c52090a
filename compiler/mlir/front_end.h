// MLIR input, for code that does not include MLIR's headers.
#pragma once

#include <llvm/Support/Error.h>

#include <memory>
#include <string>

#include "compiler/driver/context/job_context.h"
#include "compiler/llvm/parse.h"
#include "compiler/mlir/target.h"

namespace passmill::compiler {

// One module on its way down. The steps are in order.
class MlirFrontEnd {
 public:
  virtual ~MlirFrontEnd() = default;

  virtual llvm::Error parse(const DecodedInput& input) = 0;
  // From the module's target attributes. Empty if it has none.
  virtual std::string namedTarget() = 0;
  // False if the fact is one for the LLVM IR that the module becomes.
  virtual llvm::Expected<bool> specialize(const v1::Specialization& fact,
                                          const MlirTarget& target) = 0;
  // Runs the request's pipeline or the default one, and what every target needs.
  virtual llvm::Error transform(const MlirTarget& target) = 0;

  // One of these comes last. The lowerings add the launch plan to the result, and lowerToSpirv the
  // kernels too.
  virtual std::string print() = 0;
  virtual llvm::Expected<std::unique_ptr<llvm::Module>> lowerToLlvm(const MlirTarget& target,
                                                                    llvm::LLVMContext& context) = 0;
  virtual llvm::Expected<std::string> lowerToSpirv() = 0;
};

std::unique_ptr<MlirFrontEnd> makeMlirFrontEnd(const JobContext& job);

void describeMlirPasses(v1::DescribeResponse& description);

}  // namespace passmill::compiler
