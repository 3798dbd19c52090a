#pragma once

#include <string>

#include "compiler/driver/context/stopwatch.h"
#include "passmill/v1/compiler.pb.h"

namespace passmill::compiler {

class Diagnostics;
class IrPrinter;

// What every stage of a job is handed beside its input: the request to read, and the logs to add
// to. What a stage makes, it returns.
struct JobContext {
  const v1::Limits& limits;
  // In its canonical spelling. Empty for a job that is to find it.
  const std::string& target;
  const v1::Options& options;
  Stopwatch& watch;
  IrPrinter& printer;
  Diagnostics& diagnostics;
};

}  // namespace passmill::compiler
