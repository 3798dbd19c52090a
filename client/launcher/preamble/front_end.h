// Most of an ordinary GPU source's front end is spent on headers that other sources read too. A
// preamble is such a prefix (prefix.h), precompiled. The source is compiled unchanged, after the
// preamble, so its own #include lines find those headers already read.
//
// Clang does not save all that it knows in a precompiled header. These are lost or changed:
//
//   the device variables that host code uses       compared in making.cpp, and see declarations.h
//   the order of the headers' initializers         compared in making.cpp
//   the order of their definitions                 put back by ir_order.h
//   the numbering of lambdas and unnamed types     declarations.h, suspects.h
//   errors that wait for a function to be emitted  suspects.h
//   warnings, and the state of some pragmas        survey.h, macros.h, fit.h
//   the spelling of relative paths                 fit.h, dependencies.h
//   using-declarations in debug information        lines.h
//
// In any doubt the front end runs as it would have, so its IR, messages and dependency file never
// depend on whether there was a preamble. Templates are instantiated at the end of each source.
#pragma once

#include "client/launcher/run/step.h"

namespace passmill::launcher {

// A Step::way for a line from frontEndOf.
absl::StatusOr<StepResult> runFrontEnd(const Step& step, const Means& means);

}  // namespace passmill::launcher
