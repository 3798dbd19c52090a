// The file of --config:
//
//   line    = [ KEY "=" value | "[default]" ] [ comment ]
//   value   = text in quotes | text up to the comment, without the white space around it
//   comment = ( "#" | ";" ) text
//
// Outside quotes a comment's sign follows white space, or is a "#" after a number. So a path or a
// password may have either inside it. Any other "#" that ends a word could be meant either way, and
// is refused.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <set>
#include <string>
#include <string_view>

namespace passmill::server {

struct ConfigValue {
  std::string text;
  int line = 0;
};

// By key, in lower case and with '-' for '_'. An error names the line and the key, but no value,
// which may hold a password.
// A key of `lists` may stand on several lines, whose values are joined with colons.
absl::StatusOr<std::map<std::string, ConfigValue>> parseConfig(
    std::string_view contents, const std::set<std::string>& lists = {});

}  // namespace passmill::server
