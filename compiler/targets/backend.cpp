#include "compiler/targets/backend.h"

#include "compiler/driver/context/diagnostics.h"

namespace passmill::compiler {

using namespace llvm;

Expected<Assembly> Backend::readAssembly(StringRef /*input*/, const Target& target) {
  return compileError("the input is PTX, which does not compile for " + target.name);
}

Expected<Binary> Backend::assemble(StringRef text, const Target& target, const JobContext& job) {
  return link({text}, target, job);
}

Expected<Binary> Backend::finish(const worker::Unfinished& /*before*/,
                                 const v1::ToolOutput& /*written*/, const Target& target,
                                 const JobContext& /*job*/) {
  return compileError("no tool makes binaries for " + target.name);
}

}  // namespace passmill::compiler
