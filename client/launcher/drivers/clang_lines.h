// One `clang -cc1` line as two: a front end that stops at unoptimized IR, and a back end that
// starts there. Flags are passed on as they are, known or not.
#pragma once

#include "client/launcher/command.h"

namespace passmill::launcher {

// The flag that gives a translation unit the ID by which its host and device code find each other.
inline constexpr std::string_view kUnitIdFlag = "-cuid=";
// The whole word. Empty if the line has none.
std::string unitIdWordOf(const Command& compile);
// A line that has none stays as it is.
void setUnitIdWord(Command& compile, const std::string& word);

// Whether the two halves together do just what the line does.
bool canCut(const Command& compile);

// `ir` is text if it ends in .ll, and otherwise bitcode.
Command frontEndOf(Command compile, const std::string& ir);

// It names no path but these two, unless a flag that we do not know does.
Command backEndOf(const Command& compile, const std::string& ir, const std::string& output);

// Whether any multiplication and addition may be fused. That is an option of the language, which a
// line that reads IR ignores. Its back end is then these two lines: the first turns the text into
// bitcode, and the second links that into an empty source of the language.
bool contractsEverywhere(const Command& compile);
Command bitcodeWriterOf(const Command& compile, const std::string& ir, const std::string& bitcode);
Command backEndWithLanguageOf(const Command& compile, const std::string& bitcode,
                              const std::string& output);

}  // namespace passmill::launcher
