// What the last job of a split module makes of the parts' results.
#pragma once

#include <llvm/ADT/StringRef.h>

#include <vector>

#include "worker/worker.pb.h"

namespace passmill::compiler {

// The inputs of the link. They point into `parts`.
std::vector<llvm::StringRef> objectsOf(const worker::StepInput& parts);

// What the linked binary must hold.
google::protobuf::RepeatedPtrField<v1::Kernel> kernelsOf(const worker::StepInput& parts);

// For EMIT_KERNELS, where each part is a binary already. Gives `whole` those end to end, their
// requirements, and their kernels with the place of each.
void concatenateBinaries(const worker::StepInput& parts, v1::Result& whole);

}  // namespace passmill::compiler
