#include "compiler/targets/nvidia/ptxas_log.h"

#include <llvm/ADT/StringExtras.h>

#include "compiler/targets/nvidia/ptx_text.h"
#include "compiler/targets/nvidia/ptxas_runner.h"

namespace passmill::compiler::nvidia {

using namespace llvm;

namespace {

// The number in front of `unit`, as in "24 registers". 0 if the line has none.
uint64_t numberBefore(StringRef line, StringRef unit) {
  uint64_t number = 0;
  const size_t end = line.find(unit);
  if (end != StringRef::npos)
    line.take_front(end).rtrim().rsplit(' ').second.getAsInteger(10, number);
  return number;
}

}  // namespace

KernelFacts readResources(StringRef log, const Chip& chip) {
  KernelFacts facts;
  v1::Kernel* kernel = nullptr;
  bool properties_are_kernels = false;
  StringRef name;
  for (const StringRef line : split(log, '\n')) {
    if (line.contains("Compiling entry function")) {
      name = line.split('\'').second.split('\'').first;
      kernel = &facts[name.str()];
    } else if (line.contains("Function properties for")) {
      properties_are_kernels = line.rsplit(' ').second == name;
    } else if (kernel != nullptr && line.contains("bytes stack frame") && properties_are_kernels) {
      kernel->set_scratch_bytes(numberBefore(line, "bytes stack frame"));
      kernel->set_spills(numberBefore(line, "bytes spill stores") / 4);
    } else if (kernel != nullptr && line.contains(": Used ")) {
      kernel->set_registers(numberBefore(line, "registers"));
      kernel->set_max_block_threads(chip.threadsThatFit(kernel->registers()));
      kernel->set_shared_bytes(numberBefore(line, "bytes smem"));
      kernel->set_scratch_bytes(
          std::max(kernel->scratch_bytes(), numberBefore(line, "bytes cumulative stack size")));
    }
  }
  return facts;
}

// The lines are "ptxas SEVERITY : TEXT" and "ptxas FILE, line N; SEVERITY : TEXT". The scanner's
// errors have the first form, and end in "on line N".
void reportProblems(StringRef log, StringRef ptx, bool is_input, Diagnostics& diagnostics) {
  for (const StringRef line : split(log, '\n')) {
    const auto [head, text] = line.split(" : ");
    const StringRef severity = head.rtrim().rsplit(' ').second;
    if (!is_contained({"error", "fatal", "warning"}, severity) || text.contains("aborted due to")) {
      continue;
    }
    Location place;
    const auto [file, after_file] = head.split(' ').second.rsplit(", line ");
    if (after_file.split(';').first.getAsInteger(10, place.line)) {
      text.rsplit(" on line ").second.trim().getAsInteger(10, place.line);
    } else if (file != kPtxasInputName) {
      // A line marker of the C preprocessor names it.
      place.file = file.str();
    }
    const std::string quote = is_input ? "" : describePtxLine(ptx, place.line);
    diagnostics.report(severity == "warning" ? v1::SEVERITY_WARNING : v1::SEVERITY_ERROR,
                       "ptxas: " + text.trim() + quote, is_input ? place : Location());
  }
}

}  // namespace passmill::compiler::nvidia
