// The dialects and the passes that passmill knows, the vendors' included.
#pragma once

#include "compiler/mlir/passes/passes.h"

namespace passmill::compiler::portable {

// A module can mention no dialect but these.
DialectRegistry knownDialects();

// Makes the passes known to pipelines. It may be called more than once.
void registerPasses();

// Both are sorted by name.
ArrayRef<const OwnPass*> ownPasses();
ArrayRef<StringRef> allowedUpstreamPasses();

// Whether a request's pipeline may have the pass.
bool isAllowedPass(StringRef name);

}  // namespace passmill::compiler::portable
