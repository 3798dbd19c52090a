#include "server/settings/settings.h"

#include <gmock/gmock.h>
#include <pwd.h>

#include <array>
#include <fstream>

#include "server/settings/config_file.h"
#include "support/environment.h"
#include "support/quantities.h"
#include "support/temporary_folder.h"

namespace passmill::server {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr uint64_t kMiB = uint64_t{1} << 20;

TEST(Quantities, AreReadAsPeopleTypeThem) {
  for (const char* text :
       {"2560M", "2560 M", "2,560M", "2_560 MiB", "2 560 mb", "2\u00A0560\u00A0M", "02560M", "2.5G",
        "2.5 GB", "2,684,354,560", "2684354560 bytes", " 2560M\r", "2560M # why"}) {
    EXPECT_EQ(parseSize(text), 2560 * kMiB) << text;
  }
  EXPECT_EQ(parseSize("0.125T"), 128 * 1024 * kMiB);
  for (const char* text : {"2048", "2,048", "+2048", "02048"})
    EXPECT_EQ(parseCount(text), 2048U) << text;
  for (const char* text : {"5400", "5,400", "5400s", "5.4e3", "90 min", "1.5h", "0.0625 Days"}) {
    EXPECT_EQ(parseSeconds(text), 5400) << text;
  }
  EXPECT_EQ(parseWholeSeconds("1.1 h"), 3960);
  for (const char* text : {"0.25", ".25", "25%", "25 %"}) EXPECT_EQ(parseShare(text), 0.25) << text;
}

TEST(Quantities, AreRefusedIfAnyOfThemIsInDoubt) {
  for (const char* text : {"", "G", ".", "-1", "1,5", "0,250", "1,00,000", "1 2", "nan", "inf",
                           "1e999", "2 G B", "2X"}) {
    EXPECT_FALSE(parseSize(text) || parseCount(text) || parseSeconds(text) || parseShare(text))
        << text;
  }
  for (const char* text :
       {"2.500M", "2,5G", "1.5", "1G 500M", "16E", "99999999999999999999", "50%"}) {
    EXPECT_FALSE(parseSize(text)) << text;
  }
  for (const char* text : {"1.000", "2K", "1e3"}) EXPECT_FALSE(parseCount(text)) << text;
}

TEST(ConfigFile, GivesEachValueWhole) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"a-b = /x/my cache, too", "/x/my cache, too"},
      {"\tA_B=/x/it's  # why = 1", "/x/it's"},
      {"a-b = /x ; why", "/x"},
      {"a-b = 2 G# why/not", "2 G"},
      {"a-b = 2024#1", "2024#1"},
      {"a-b = '/src/C# tools'", "/src/C# tools"},
      {"a-b =\u00A0/x", "/x"},
      {"a-b = redis://:p#q;r=@host", "redis://:p#q;r=@host"},
      {"a-b = [::1]:7455", "[::1]:7455"},
      {R"(a-b = " /x # 'y', z" # why)", " /x # 'y', z"},
      {R"("a-b" = '/x\y')", R"(/x\y)"},
      {"a-b = \u201C/x y\u201D", "/x y"},
      {"a-b = # none", ""},
      {"; why\n[default]\n\na-b = 1\n#a-b = 2\na_b = '1'", "1"}};
  for (const auto& [text, value] : cases) {
    const auto config = parseConfig(text);
    ASSERT_TRUE(config.ok()) << text << ": " << config.status();
    EXPECT_EQ(config->size(), 1U) << text;
    EXPECT_EQ(config->at("a-b").text, value) << text;
  }
}

TEST(ConfigFile, IsTheSameHoweverItWasSaved) {
  std::string little = "\xFF\xFE";
  std::string big = "\xFE\xFF";
  for (const char c : std::string("a = 1\r\nb = \xE9 x\r\n")) {
    little += {c, '\0'};
    big += {'\0', c};
  }
  for (const std::string& text : {little, big, std::string("\uFEFFa = 1\rb = \u00E9 x")}) {
    const auto config = parseConfig(text).value();
    EXPECT_EQ(config.at("a").text + config.at("b").text, "1\u00E9 x");
  }
}

TEST(ConfigFile, NamesABadLineAndItsKeyButNotItsValue) {
  for (const char* line : {"key SECRET", "key: SECRET=", "key = \"SECRET", "key = 'SECRET' too",
                           "key = [SECRET, b]", "key == SECRET", "key = /SECRET/C# tools",
                           "key = SECRET#", "key = SECRET\x01", "[key]", "first_key = SECRET"}) {
    const std::string message(
        parseConfig(std::string("first-key = 1\nb = 2\n") + line).status().message());
    EXPECT_THAT(message, testing::AllOf(testing::StartsWith("line 3: "), HasSubstr("key"),
                                        Not(HasSubstr("SECRET"))))
        << line;
  }
}

TEST(ConfigFile, OnlyAListMayHaveSeveralLines) {
  EXPECT_EQ(parseConfig("a = /x\nb = 1\na = /y", {"a"}).value().at("a").text, "/x:/y");
  EXPECT_FALSE(parseConfig("b = 1\nb = 2", {"a"}).ok());
}

TEST(ConfigFile, ReadsVersion1) {
  const std::array arguments = {"passmilld", "--config", PASSMILL_TEST_INPUTS "/formats/config-v1"};
  unsetenv("PASSMILL_CACHE_DIR");
  const auto settings = std::get<Settings>(parseSettings(arguments.size(), arguments.data()));
  EXPECT_EQ(settings.listen, "unix:/run/passmill/socket");
  EXPECT_EQ(settings.cache_dir, "/var/cache/my passmill");
  EXPECT_EQ(settings.cache_size, 20 * 1024 * kMiB);
  EXPECT_EQ(settings.limits.nesting(), 500U);
  EXPECT_EQ(settings.verify_cache, 0.01);
}

TEST(Flags, OneWithoutAValueDoesNotTakeTheNext) {
  for (const char* empty : {"--log-file=", "--log-file"}) {
    const std::array arguments = {"passmilld", empty, "--token-file=tokens"};
    testing::internal::CaptureStderr();
    const auto parsed = parseSettings(arguments.size(), arguments.data());
    EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("--log-file: it has no value"));
    EXPECT_TRUE(std::holds_alternative<int>(parsed));
  }
}

enum class Origin : uint8_t { kFlag, kVariable, kFile };

class SettingsFrom : public testing::TestWithParam<Origin> {
 protected:
  // The settings, or what the daemon says instead.
  std::variant<Settings, std::string> given(const std::string& name, const std::string& variable,
                                            const std::string& value) {
    const std::string file = folder.path() / "a.conf";
    std::ofstream(file) << (GetParam() == Origin::kFile ? name + " = " + value : "");
    const std::string flag = "--" + name;
    std::vector<const char*> arguments = {"passmilld", "--config", file.c_str()};
    if (GetParam() == Origin::kFlag)
      arguments.insert(arguments.end(), {flag.c_str(), value.c_str()});
    if (GetParam() == Origin::kVariable) setenv(variable.c_str(), (value + "\r").c_str(), 1);
    testing::internal::CaptureStderr();
    const auto parsed = parseSettings(static_cast<int>(arguments.size()), arguments.data());
    std::string said = testing::internal::GetCapturedStderr();
    unsetenv(variable.c_str());
    if (const auto* settings = std::get_if<Settings>(&parsed)) return *settings;
    return said;
  }

  TemporaryFolder folder;
};

TEST_P(SettingsFrom, AnySourceAreReadWhole) {
  for (const char* text : {"2,048M", "2 G", "\"2G\""}) {
    EXPECT_EQ(
        std::get<Settings>(given("memory-budget", "PASSMILL_MEMORY_BUDGET", text)).memory_budget,
        2048 * kMiB);
  }
  EXPECT_EQ(std::get<Settings>(given("workers", "PASSMILL_WORKERS", "010")).workers, 10U);
  const auto cacheDir = [&](const char* text) {
    return std::get<Settings>(given("cache-dir", "PASSMILL_CACHE_DIR", text)).cache_dir;
  };
  EXPECT_EQ(cacheDir("/x/my cache,#1"), "/x/my cache,#1");
  EXPECT_EQ(cacheDir("'/x/my cache'"), "/x/my cache");
  const std::filesystem::path share = folder.path() / "$share";
  std::filesystem::create_directory(share);
  EXPECT_EQ(cacheDir((share / "new$").c_str()), share / "new$");
  EXPECT_EQ(cacheDir("~/x"), expandHome("~") / "x");
  EXPECT_EQ(cacheDir("~root/x"), std::filesystem::path(getpwnam("root")->pw_dir) / "x");
}

TEST_P(SettingsFrom, AnySourceAreRefusedByName) {
  for (const auto& [name, variable, value] :
       {std::tuple("cache-size", "PASSMILL_CACHE_SIZE", "-1"),
        {"cache-size", "PASSMILL_CACHE_SIZE", "1,5G"},
        {"max-input-size", "PASSMILL_MAX_INPUT_SIZE", "2G"},
        {"max-nesting", "PASSMILL_MAX_NESTING", "5000000000"},
        {"workers", "PASSMILL_WORKERS", "2 4"},
        {"verify-cache", "PASSMILL_VERIFY_CACHE", "nan"},
        {"verify-cache", "PASSMILL_VERIFY_CACHE", "5"},
        {"cuda-path", "PASSMILL_CUDA_PATH", "/nowhere /usr"},
        {"shared-cache-ttl", "PASSMILL_SHARED_CACHE_TTL", "604.800"},
        {"shared-cache-ttl", "PASSMILL_SHARED_CACHE_TTL", "36.000"},
        {"shared-cache-ttl", "PASSMILL_SHARED_CACHE_TTL", "1.5"},
        {"log-file", "PASSMILL_LOG_FILE", "$HOME/log"},
        {"log-file", "PASSMILL_LOG_FILE", "\"/x/log"},
        {"log-file", "PASSMILL_LOG_FILE", "~no-such-user/log"}}) {
    const auto parsed = given(name, variable, value);
    const auto* said = std::get_if<std::string>(&parsed);
    ASSERT_NE(said, nullptr) << name << " " << value;
    EXPECT_THAT(*said, HasSubstr(name));
    EXPECT_EQ(said->find(variable) != std::string::npos, GetParam() == Origin::kVariable) << *said;
    EXPECT_EQ(said->find("a.conf, line 1") != std::string::npos, GetParam() == Origin::kFile)
        << *said;
  }
}

INSTANTIATE_TEST_SUITE_P(Each, SettingsFrom,
                         testing::Values(Origin::kFlag, Origin::kVariable, Origin::kFile));

}  // namespace
}  // namespace passmill::server
