// The preprocessor's directives with which a file starts.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace passmill::launcher {

struct Directive {
  // Such as "include".
  std::string name;
  // On one line, without comments.
  std::string rest;
};

// Those before the first token. It stops early at anything that it might misread.
std::vector<Directive> leadingDirectives(std::string_view text);

bool isInIdentifier(char c);
// The one that `text` starts with. Empty if there is none.
std::string_view identifierAt(std::string_view text);

}  // namespace passmill::launcher
