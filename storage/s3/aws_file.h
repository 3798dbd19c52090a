// AWS's files `config` and `credentials`:
//
//   [profile farm]
//   region = eu-west-1   # a comment
//   s3 =
//     addressing_style = path
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace passmill::storage {

// Keys are in lower case, and a nested one is like "s3.addressing_style".
using AwsSection = std::map<std::string, std::string>;

// By the sections' names, such as "profile farm". Other programs keep their settings in these files
// too, so a line that means nothing here is skipped.
std::map<std::string, AwsSection> parseAwsFile(std::string_view text);

}  // namespace passmill::storage
