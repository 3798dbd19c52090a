#include "server/settings/sources.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <map>

#include "server/access/secret_file.h"
#include "server/settings/config_file.h"
#include "support/environment.h"
#include "support/text.h"

namespace passmill::server {
namespace {

struct Given {
  std::string text;
  // Such as "--workers" or "a.conf, line 3: workers".
  std::string place;
};
// By the flag's name. The first source to give a value keeps it.
using Values = std::map<std::string, Given>;

void addFlagOrVariable(const CLI::App& app, const Flag& setting, Values& values) {
  const std::string& name = setting.name;
  const std::string flag = "--" + name;
  const std::string variable =
      "PASSMILL_" + absl::AsciiStrToUpper(absl::StrReplaceAll(name, {{"-", "_"}}));
  if (const CLI::results_t& given = app.get_option(flag)->results(); !given.empty()) {
    // A compose file or a pod passes its arguments on with their quotes.
    std::string text;
    for (const std::string& each : given) {
      if (!setting.is_list) text.clear();
      text.append(text.empty() ? "" : ":").append(unquoted(each));
    }
    values[name] = {std::move(text), flag};
  } else if (std::string text = settingVariable(variable.c_str()); !text.empty()) {
    values[name] = {std::move(text), variable + " (" + flag + ")"};
  }
}

absl::Status setIfGiven(const Flag& flag, const Values& values) {
  const auto given = values.find(flag.name);
  const absl::Status status =
      given == values.end() ? absl::OkStatus() : flag.set(given->second.text);
  if (status.ok()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(given->second.place, " ", status.message()));
}

absl::Status addFile(const std::filesystem::path& file, const std::vector<Flag>& flags,
                     Values& values) {
  const absl::StatusOr<std::string> contents = readSmallFile(file, "--config");
  if (!contents.ok()) return contents.status();
  std::set<std::string> lists;
  for (const Flag& flag : flags) {
    if (flag.is_list) lists.insert(flag.name);
  }
  const auto config = parseConfig(*contents, lists);
  if (!config.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(file.native(), ", ", config.status().message()));
  }
  for (const auto& [key, value] : *config) {
    const std::string place = absl::StrCat(file.native(), ", line ", value.line, ": ", key);
    if (std::ranges::count(flags, key, &Flag::name) == 0) {
      return absl::InvalidArgumentError(place + " is not a setting; --help lists them");
    }
    values.try_emplace(key, Given{value.text, place});
  }
  return absl::OkStatus();
}

}  // namespace

std::optional<int> readFlags(const std::vector<Flag>& flags, bool& is_private, int argc,
                             const char* const* argv) {
  CLI::App app("The passmill daemon: compiles GPU kernels for gRPC clients.", "passmilld");
  app.footer(
      "Each flag is also a key of the configuration file and a variable:\n"
      "--cache-size is cache-size and PASSMILL_CACHE_SIZE.");
  app.option_defaults()->take_last();
  app.set_version_flag("--version", "passmilld " PASSMILL_VERSION);
  app.add_flag("--private", is_private)->group("");
  std::filesystem::path file;
  const Flag config = pathFlag("config", file, "A file of 'key = value' lines");
  std::vector<Flag> all = {config};
  all.insert(all.end(), flags.begin(), flags.end());
  // CLI11 gives "--log-file=$UNSET" the next flag for its value.
  const auto isNoFlag = [](const std::string& text) {
    return text.starts_with("--") ? "it has no value before " + text.substr(0, text.find('=')) : "";
  };
  for (const Flag& flag : all) {
    app.add_option("--" + flag.name, flag.help)->type_name(flag.type)->check(isNoFlag);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  Values values;
  for (const Flag& flag : all) addFlagOrVariable(app, flag, values);
  absl::Status status = setIfGiven(config, values);
  if (!file.empty()) status.Update(addFile(file, flags, values));
  for (const Flag& flag : flags) status.Update(setIfGiven(flag, values));
  if (status.ok()) return std::nullopt;
  std::cerr << "passmilld: " << status.message() << '\n';
  return 2;
}

}  // namespace passmill::server
