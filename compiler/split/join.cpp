#include "compiler/split/join.h"

namespace passmill::compiler {

std::vector<llvm::StringRef> objectsOf(const worker::StepInput& parts) {
  std::vector<llvm::StringRef> objects;
  for (const v1::Result& part : parts.needed()) objects.emplace_back(part.output());
  return objects;
}

google::protobuf::RepeatedPtrField<v1::Kernel> kernelsOf(const worker::StepInput& parts) {
  google::protobuf::RepeatedPtrField<v1::Kernel> kernels;
  for (const v1::Result& part : parts.needed()) kernels.MergeFrom(part.kernels());
  return kernels;
}

void concatenateBinaries(const worker::StepInput& parts, v1::Result& whole) {
  for (const v1::Result& part : parts.needed()) {
    for (const v1::Kernel& kernel : part.kernels()) {
      (*whole.add_kernels() = kernel).mutable_binary()->set_offset(whole.output().size());
    }
    *whole.mutable_output() += part.output();
    *whole.mutable_requirements() = part.requirements();
  }
}

}  // namespace passmill::compiler
