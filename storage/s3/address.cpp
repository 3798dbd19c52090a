#include "storage/s3/address.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "support/text.h"

namespace passmill::storage {

absl::StatusOr<S3Address> S3Address::parse(const std::string& url) {
  // An object's whole name may have 1,024.
  constexpr size_t kMaxBytes = 900;
  constexpr std::string_view kScheme = "s3://";
  std::vector<std::string> words;
  if (url.starts_with(kScheme)) words = absl::StrSplit(url.substr(kScheme.size()), '/');
  if (words.empty() || !isMadeOf(words.front(), "._-") || !absl::ascii_isalnum(words[0][0]) ||
      url.size() > kMaxBytes || validUtf8(url) != url ||
      std::ranges::any_of(url, [](char c) { return absl::ascii_iscntrl(c) || c == '?'; })) {
    return absl::InvalidArgumentError(
        "takes s3://BUCKET[/PREFIX]; the endpoint, the region and the keys come from AWS's "
        "variables or files");
  }
  S3Address address{.bucket = words.front(), .prefix = ""};
  for (size_t i = 1; i < words.size(); ++i) {
    // HTTP would resolve them, and S3 would not.
    if (words[i] == "." || words[i] == "..") {
      return absl::InvalidArgumentError("takes no '.' or '..' in the prefix");
    }
    if (!words[i].empty()) address.prefix += words[i] + "/";
  }
  return address;
}

}  // namespace passmill::storage
