#include "server/access/token_file.h"

#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include "posix/files.h"

namespace passmill::server {
namespace {

std::string version1() { return readFile(PASSMILL_TEST_INPUTS "/formats/tokens-v1").value_or(""); }

std::string describe(const std::optional<Tenant>& tenant) {
  return tenant ? tenant->name + " in " + tenant->space + (tenant->admin ? ", admin" : "")
                : "nobody";
}

TEST(TokenFile, ReadsVersion1HoweverItWasSaved) {
  const std::string windows = absl::StrReplaceAll(version1(), {{"\n", "\r\n"}, {"   ", "\t"}});
  std::string utf16 = "\xFF\xFE";
  for (const char c : windows) utf16 += {c, '\0'};
  for (const std::string& text : {version1(), "\xEF\xBB\xBF" + windows, utf16}) {
    const TokenFile file = TokenFile::parse(text).value();
    EXPECT_EQ(describe(file.byToken("0123456789abcdef-ops")), "ops in tenant ops, admin");
    EXPECT_EQ(describe(file.byToken("0123456789abcdef-builds")), "ops in tenant ops");
    EXPECT_EQ(describe(file.byToken("0123456789abcdef-a")), "farm-a in namespace farm");
    EXPECT_EQ(describe(file.byToken("0123456789abcdef/+=")), "farm in tenant farm");
    EXPECT_EQ(describe(file.byCertificate("farm-b")), "farm-b in namespace farm, admin");
    EXPECT_EQ(describe(file.byCertificate("ops")), "ops in tenant ops");
    for (const char* wrong : {"", "-", "0123456789abcdef", "0123456789abcdef-opss"}) {
      EXPECT_EQ(describe(file.byToken(wrong)), "nobody");
    }
  }
}

TEST(PlainText, KeepsWhatIsNotAscii) {
  EXPECT_EQ(plainText(std::string("\xFE\xFF\0a\0\xE9\x20\xAC\0\r", 10)), "a\u00E9\u20AC\n");
}

TEST(TokenFile, NamesABadLineWithoutQuotingIt) {
  for (const char* line :
       {"SECRET0123456789ab", "a SECRET", "a SECRET0123456789ab SECRET", "a SECRET0123456789ab\"",
        "a/SECRET 0123456789abcdefgh", "b 0123456789abcdef", "a - namespace=SECRET"}) {
    const absl::Status status =
        TokenFile::parse(std::string("a 0123456789abcdef\n") + line).status();
    EXPECT_THAT(std::string(status.message()), testing::StartsWith("line 2: ")) << line;
    EXPECT_THAT(std::string(status.message()), testing::Not(testing::HasSubstr("SECRET")));
  }
}

}  // namespace
}  // namespace passmill::server
