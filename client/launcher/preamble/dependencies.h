// With a precompiled header, Clang's dependency file lists that header's files first, under other
// names. These put the plain compiler's file together again.
#pragma once

#include <optional>

#include "cache/launcher.pb.h"
#include "client/launcher/preamble/prefix.h"

namespace passmill::launcher {

// Fills `dependencies` from the rules for a prefix in which an #include of a file whose path starts
// with `marks` comes before each item.
void addDependencies(std::string_view rules, const std::string& marks, cache::Preamble& preamble);

// Nothing if it is none of them, or the rules leave it out.
std::optional<size_t> itemThatReads(const std::string& header, const cache::Preamble& preamble);

// `rules` are those of the compile with the preamble. Nothing if they are not as expected.
std::optional<std::string> plainRules(std::string_view rules, const std::string& source,
                                      const Prefix& prefix, const cache::Preamble& preamble,
                                      bool phony_targets);

}  // namespace passmill::launcher
