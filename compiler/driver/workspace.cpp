#include "compiler/driver/workspace.h"

#include <llvm/IR/DiagnosticHandler.h>

namespace passmill::compiler {

Workspace::Workspace(const worker::Job& message, const v1::Limits& limits,
                     worker::Breadcrumb& breadcrumb)
    : message(message),
      watch(breadcrumb),
      printer(message.options()),
      job{.limits = limits,
          .target = message.target(),
          .options = message.options(),
          .watch = watch,
          .printer = printer,
          .diagnostics = diagnostics} {
  // That upgrade aborts on a broken module. verify() does its work instead.
  llvm::cantFail(llvm_options.set("disable-auto-upgrade-debug-info", "true"));
  context.setDiagnosticHandler(makeDiagnosticHandler(job.options, diagnostics, breadcrumb));
}

}  // namespace passmill::compiler
