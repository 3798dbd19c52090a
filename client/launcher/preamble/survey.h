// What the preprocessor's output shows of a prefix. Its input is the prefix, kSecondPass, and the
// prefix again, since a source that uses precompiled headers still runs its own directives.
#pragma once

#include <absl/status/statusor.h>

#include "cache/launcher.pb.h"
#include "client/launcher/command.h"

namespace passmill::launcher {

inline constexpr std::string_view kSecondPass = "passmill_second_pass";

// Why a prefix must not be precompiled. Any other error may pass.
inline absl::Status refusal(const std::string& why) { return absl::FailedPreconditionError(why); }

// `preprocessed` is from -E -dD. The result has what that shows, or says
// why precompiling would change something. Files whose names start with `ours` are left out.
absl::StatusOr<cache::Preamble> survey(std::string_view preprocessed, std::string_view ours,
                                       std::string_view prefix);

// As a whole identifier.
bool mentions(std::string_view text, std::string_view name);
int countOf(std::string_view word, std::string_view text);

// A precompiled header knows its files by their full paths, without "." in them.
bool isRenamedByPrecompiling(std::string_view header);

}  // namespace passmill::launcher
