// What pragmas do to macros. A precompiled header loses it, and -E does not show it.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace passmill::launcher {

using MacroNames = std::set<std::string>;

// Those that follow "push_macro" or "pop_macro" in the text. A name that is not spelt out is empty.
MacroNames operandsOf(std::string_view pragma, std::string_view text);

// Whether the text may pop one of these.
bool mayPop(std::string_view text, const MacroNames& pushed);

// Directives that pop each once, and then those for which Clang's messages show a push.
std::string popsOf(const MacroNames& macros);
MacroNames pushedAmong(MacroNames macros, std::string_view messages);

// Those whose use the text makes a warning.
MacroNames markedIn(std::string_view text);

// The #define lines of the output of -E -dD.
std::string definitionsIn(std::string_view preprocessed);

// With all that may expand to one of them.
MacroNames withUsers(MacroNames macros, std::string_view definitions);

}  // namespace passmill::launcher
