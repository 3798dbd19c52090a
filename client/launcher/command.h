// Command lines, and the variables that go with them.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace passmill::launcher {

using Command = std::vector<std::string>;
// Each is NAME=VALUE.
using Environment = std::vector<std::string>;

// The program's name, without its folder.
std::string programOf(const Command& command);
bool has(const Command& command, std::string_view word);
bool startsWithAny(std::string_view word, std::span<const std::string_view> starts);
// The first word that starts with one of these. Empty if there is none.
std::string wordStarting(const Command& command, std::span<const std::string_view> starts);
// The word after the last `flag`. Empty if there is none.
std::string valueOf(const Command& command, std::string_view flag);
void setValue(Command& command, std::string_view flag, const std::string& value);
// The last word that looks like a source file. Empty if there is none.
std::string likelySource(const Command& command);

Environment ownEnvironment();
// Empty if it is not set.
std::string variableIn(const Environment& environment, std::string_view name);
void setVariable(Environment& environment, std::string_view name, std::string_view value);

// The programs of that name on the PATH, in its order. A name with a slash is its only match.
std::vector<std::filesystem::path> programsNamed(const std::string& name,
                                                 const Environment& environment);

}  // namespace passmill::launcher
