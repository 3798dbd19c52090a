#include "server/settings/flags.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "support/environment.h"
#include "support/quantities.h"
#include "support/text.h"

namespace passmill::server {
namespace {

namespace fs = std::filesystem;

absl::Status takes(const std::string& what, const std::string& text) {
  return absl::InvalidArgumentError(absl::StrCat("takes ", what, ", not '", text, "'"));
}

// `kind` and `range` are for the errors.
template <class Value, class Parsed>
auto setWithin(Value& value, std::optional<Parsed> (*parse)(std::string_view), Value least,
               Value most, const std::string& kind, const std::string& range) {
  return [=, &value](const std::string& text) {
    const std::optional<Parsed> parsed = parse(text);
    if (!parsed) return takes(kind, text);
    if (*parsed < least || *parsed > most) return takes(range, text);
    value = static_cast<Value>(*parsed);
    return absl::OkStatus();
  };
}

// Whether a part of it looks like work for a shell, and nothing has that very name yet.
bool isMeantForAShell(const fs::path& path) {
  fs::path prefix;
  return std::ranges::any_of(path, [&](const fs::path& part) {
    const std::string& name = part.native();
    const bool suspect =
        name.starts_with('$') || (prefix.empty() && (name.starts_with('~') || splitQuoted(name)));
    std::error_code error;
    prefix /= part;
    return suspect && !fs::exists(prefix, error);
  });
}

absl::Status setPath(fs::path& value, const std::string& text) {
  const fs::path path = expandHome(text);
  if (isMeantForAShell(path)) {
    return takes("a path without $VARIABLES, stray quotes or an unknown ~USER", text);
  }
  value = path.empty() ? path : fs::absolute(path);
  return absl::OkStatus();
}

absl::Status setExistingFolder(fs::path& value, const std::string& text) {
  absl::Status status = setPath(value, text);
  std::error_code error;
  if (!status.ok() || fs::is_directory(value, error)) return status;
  return takes("a folder that exists", text);
}

}  // namespace

Flag textFlag(std::string name, std::string& value, std::string help) {
  return {std::move(name), "TEXT", std::move(help), [&value](const std::string& text) {
            value = text;
            return absl::OkStatus();
          }};
}

Flag pathFlag(std::string name, fs::path& value, std::string help) {
  return {std::move(name), "PATH", std::move(help),
          [&value](const std::string& text) { return setPath(value, text); }};
}

Flag existingFolderFlag(std::string name, fs::path& value, std::string help) {
  return {std::move(name), "PATH", std::move(help),
          [&value](const std::string& text) { return setExistingFolder(value, text); }};
}

Flag folderListFlag(std::string name, std::vector<fs::path>& value, std::string help) {
  const auto set = [&value](const std::string& text) {
    absl::Status status;
    for (const absl::string_view folder : absl::StrSplit(text, ':', absl::SkipEmpty())) {
      status.Update(setExistingFolder(value.emplace_back(), std::string(folder)));
    }
    return status;
  };
  return {std::move(name), "PATH", std::move(help), set, /*is_list=*/true};
}

Flag countFlag(std::string name, unsigned& value, unsigned least, unsigned most, std::string help) {
  const std::string range = absl::StrCat("a whole number from ", least, " to ", most);
  return {std::move(name), "NUMBER", std::move(help),
          setWithin(value, parseCount, least, most, range, range)};
}

Flag sizeFlag(std::string name, uint64_t& value, uint64_t least, uint64_t most, std::string help) {
  return {std::move(name), "SIZE", std::move(help),
          setWithin(value, parseSize, least, most, "a size such as 2500M or 2.5G",
                    absl::StrCat(least, " to ", most, " bytes"))};
}

Flag secondsFlag(std::string name, double& value, double least, double most, std::string help) {
  return {std::move(name), "SECONDS", std::move(help),
          setWithin(value, parseSeconds, least, most, "a time such as 0.5, 90s or 10min",
                    absl::StrFormat("%.10g to %.10g seconds", least, most))};
}

Flag wholeSecondsFlag(std::string name, double& value, double least, double most,
                      std::string help) {
  const std::string range = absl::StrFormat("whole seconds from %.10g to %.10g", least, most);
  return {std::move(name), "SECONDS", std::move(help),
          setWithin(value, parseWholeSeconds, least, most, range, range)};
}

Flag shareFlag(std::string name, double& value, std::string help) {
  const std::string range = "a share from 0 to 1, such as 0.05 or 5%";
  return {std::move(name), "SHARE", std::move(help),
          setWithin(value, parseShare, 0.0, 1.0, range, range)};
}

}  // namespace passmill::server
