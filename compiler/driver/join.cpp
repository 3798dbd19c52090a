#include "compiler/driver/join.h"

namespace passmill::compiler {
namespace {

// For EMIT_KERNELS, where each part is a binary already: those end to end, and their kernels with
// the place of each.
Output concatenate(const worker::StepInput& parts) {
  Output whole;
  for (const v1::Result& part : parts.needed()) {
    for (const v1::Kernel& kernel : part.kernels()) {
      (*whole.table.kernels.Add() = kernel).mutable_binary()->set_offset(whole.bytes.size());
    }
    whole.bytes += part.output();
    *whole.details.mutable_requirements() = part.requirements();
  }
  return whole;
}

}  // namespace

llvm::Expected<Output> joinParts(const worker::StepInput& parts, const StageContext& context) {
  if (context.emits(v1::EMIT_KERNELS)) return concatenate(parts);
  std::vector<llvm::StringRef> objects;
  KernelTable table;
  for (const v1::Result& part : parts.needed()) {
    objects.emplace_back(part.output());
    table.kernels.MergeFrom(part.kernels());
  }
  return link(objects, std::move(table), context);
}

}  // namespace passmill::compiler
