#pragma once

#include <optional>
#include <string>

#include "passmill/v1/compiler.pb.h"

namespace passmill::cli {

// KERNEL:ARG=VALUE, KERNEL:ARG=align:BYTES or KERNEL:block=X[,Y[,Z]]. Nothing if it is none of
// them.
std::optional<v1::Specialization> parseSpecialization(const std::string& text);

}  // namespace passmill::cli
