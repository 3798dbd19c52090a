// Compiling one module: which stages it goes through.
#pragma once

#include <variant>

#include "compiler/driver/stages.h"

namespace passmill::compiler {

// A module that was split. Other jobs make its output.
struct SplitModule {
  worker::Continuation continuation;
  KernelTable table;
};

using Answer = std::variant<Output, SplitModule>;

// The input's kind picks the stage where it enters, and --emit the one where it leaves.
llvm::Expected<Answer> compile(const std::string& input, const StageContext& context);

}  // namespace passmill::compiler
