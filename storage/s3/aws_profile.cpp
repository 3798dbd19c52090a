#include "storage/s3/aws_profile.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "support/environment.h"

namespace passmill::storage {
namespace {

constexpr const char* kDefaultProfile = "default";

std::string chosenProfile() {
  for (const char* variable : {"AWS_PROFILE", "AWS_DEFAULT_PROFILE"}) {
    if (std::string name = settingVariable(variable); !name.empty()) return name;
  }
  return kDefaultProfile;
}

RotatingFile fileNamedBy(const char* variable, const char* usual) {
  const std::string named = settingVariable(variable);
  return {std::filesystem::absolute(expandHome(named.empty() ? usual : named)), variable};
}

std::string valueOf(const AwsSection& section, const char* key) {
  const auto found = section.find(key);
  return found == section.end() ? "" : found->second;
}

// They go into HTTP's headers.
bool isOneWord(const std::string& text) { return std::ranges::all_of(text, absl::ascii_isgraph); }

}  // namespace

AwsProfile::AwsProfile()
    : name_(chosenProfile()),
      credentials_(fileNamedBy("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")),
      config_(fileNamedBy("AWS_CONFIG_FILE", "~/.aws/config")) {}

absl::StatusOr<std::unique_ptr<AwsProfile>> AwsProfile::open() {
  std::unique_ptr<AwsProfile> profile(new AwsProfile());
  absl::StatusOr<AwsSection> settings = profile->readFiles();
  if (!settings.ok()) return settings.status();
  absl::StatusOr<AwsKeys> keys = profile->keysIn(*settings);
  if (!keys.ok()) return keys.status();
  profile->at_start_ = *std::move(settings);
  profile->keys_ = *std::move(keys);
  return profile;
}

absl::StatusOr<AwsSection> AwsProfile::readFiles() {
  const auto sectionsOf =
      [](RotatingFile& file) -> absl::StatusOr<std::map<std::string, AwsSection>> {
    const absl::StatusOr<std::string> text = file.read();
    if (text.ok()) return parseAwsFile(*text);
    // A service may be shut out of its home, and need nothing from there.
    if (std::error_code error; std::filesystem::exists(file.path(), error)) return text.status();
    return parseAwsFile("");
  };
  auto credentials = sectionsOf(credentials_);
  if (!credentials.ok()) return credentials.status();
  auto config = sectionsOf(config_);
  if (!config.ok()) return config.status();
  const std::string header = "profile " + name_;
  if (name_ != kDefaultProfile && !credentials->contains(name_) && !config->contains(header)) {
    return absl::InvalidArgumentError(
        absl::StrCat("AWS_PROFILE names '", name_, "', but there is no [", name_, "] in ",
                     credentials_.name(), " and no [", header, "] in ", config_.name()));
  }
  AwsSection from_config = (*config)[header];
  if (name_ == kDefaultProfile) from_config.merge((*config)[name_]);
  AwsSection settings = (*credentials)[name_];
  // A token belongs to the keys beside it.
  if (settings.contains("aws_access_key_id")) from_config.erase("aws_session_token");
  settings.merge(from_config);
  settings["services.s3.endpoint_url"] =
      valueOf((*config)["services " + valueOf(settings, "services")], "s3.endpoint_url");
  return settings;
}

absl::StatusOr<AwsKeys> AwsProfile::keysIn(const AwsSection& settings) const {
  AwsKeys keys{settingVariable("AWS_ACCESS_KEY_ID"), settingVariable("AWS_SECRET_ACCESS_KEY"),
               settingVariable("AWS_SESSION_TOKEN")};
  if (keys.id.empty() != keys.secret.empty()) {
    return absl::InvalidArgumentError(
        "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY go together, but " +
        std::string(keys.id.empty() ? "the first" : "the second") + " is not set");
  }
  if (keys.id.empty()) {
    keys = {valueOf(settings, "aws_access_key_id"), valueOf(settings, "aws_secret_access_key"),
            valueOf(settings, "aws_session_token")};
  }
  if (keys.id.empty() || keys.secret.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "there are no credentials for S3: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put "
        "aws_access_key_id and aws_secret_access_key under [",
        name_, "] in ", credentials_.name(),
        ". Roles, single sign-on, credential_process and metadata addresses are not used"));
  }
  if (!isOneWord(keys.id) || !isOneWord(keys.session_token)) {
    return absl::InvalidArgumentError(
        "AWS's access key ID or session token has white space in it, or is not ASCII");
  }
  return keys;
}

AwsKeys AwsProfile::keys() {
  const std::scoped_lock lock(mutex_);
  if (const auto now = std::chrono::steady_clock::now(); now >= next_read_) {
    next_read_ = now + std::chrono::seconds(1);
    if (const absl::StatusOr<AwsSection> settings = readFiles(); settings.ok()) {
      keys_ = keysIn(*settings).value_or(keys_);
    }
  }
  return keys_;
}

AwsProfile::Value AwsProfile::firstOf(std::initializer_list<const char*> variables,
                                      std::initializer_list<const char*> keys) const {
  for (const char* variable : variables) {
    if (std::string text = settingVariable(variable); !text.empty()) return {text, variable};
  }
  for (const char* key : keys) {
    if (std::string text = valueOf(at_start_, key); !text.empty()) {
      return {text, absl::StrCat(key, " of AWS's profile '", name_, "'")};
    }
  }
  return {"", variables.size() > 0 ? *variables.begin() : ""};
}

AwsProfile::Value AwsProfile::region() const {
  return firstOf({"AWS_REGION", "AWS_DEFAULT_REGION"}, {"region"});
}

AwsProfile::Value AwsProfile::endpoint() const {
  return firstOf({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"},
                 {"services.s3.endpoint_url", "s3.endpoint_url", "endpoint_url"});
}

AwsProfile::Value AwsProfile::caBundle() const { return firstOf({"AWS_CA_BUNDLE"}, {"ca_bundle"}); }

AwsProfile::Value AwsProfile::addressingStyle() const {
  return firstOf({}, {"s3.addressing_style"});
}

}  // namespace passmill::storage
