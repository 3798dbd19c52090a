#pragma once

#include <string>

#include "compiler/driver/context/stopwatch.h"
#include "passmill/v1/compiler.pb.h"

namespace passmill::compiler {

class IrPrinter;
struct Toolchain;

// What every stage of a job reads and writes.
struct JobContext {
  Toolchain& toolchain;
  const v1::Limits& limits;
  const std::string& target;
  const v1::Options& options;
  Stopwatch& watch;
  IrPrinter& printer;
  v1::Result& result;
};

}  // namespace passmill::compiler
