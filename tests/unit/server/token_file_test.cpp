#include "server/access/token_file.h"

#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include "support/files.h"
#include "support/text.h"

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
    const TokenFile file(text);
    EXPECT_EQ(file.mistake(), "");
    EXPECT_EQ(describe(file.byToken("0123456789abcdef-ops")), "ops in tenant ops, admin");
    EXPECT_EQ(describe(file.byToken("0123456789abcdef-builds")), "ops in tenant ops");
    EXPECT_EQ(describe(file.byToken("0123456789abcdef-a")), "farm-a in namespace farm");
    EXPECT_EQ(describe(file.byToken("0123456789abcdef/+=")), "farm in tenant farm");
    EXPECT_EQ(describe(file.byCertificate("farm-b")), "farm-b in namespace farm, admin");
    for (const char* wrong : {"", "-", "0123456789abcdef", "0123456789abcdef-opss"}) {
      EXPECT_EQ(describe(file.byToken(wrong)), "nobody");
    }
  }
}

TEST(TokenFile, OnlyItsOwnLineLetsATokenPublish) {
  const TokenFile file(readFile(PASSMILL_TEST_INPUTS "/formats/tokens-v2").value_or(""));
  EXPECT_EQ(file.mistake(), "");
  EXPECT_TRUE(file.byToken("0123456789abcdef-main").value_or(Tenant()).mayPublish());
  EXPECT_EQ(describe(file.byToken("0123456789abcdef-pulls")), "ci in namespace farm");
  EXPECT_FALSE(file.byToken("0123456789abcdef-pulls").value_or(Tenant()).mayPublish());
  EXPECT_TRUE(file.byCertificate("nightly").mayPublish());
  EXPECT_FALSE(file.byCertificate("ci").mayPublish());
}

TEST(PlainText, KeepsWhatIsNotAscii) {
  EXPECT_EQ(plainText(std::string("\xFE\xFF\0a\0\xE9\x20\xAC\0\r", 10)), "a\u00E9\u20AC\n");
  EXPECT_EQ(plainText("\xFF\xFE\x42\xD8\xB7\xDF\x3D\xD8\x01\xDE"), "\U00020BB7\U0001F601");
}

TEST(TokenFile, ABadLineIsNamedWithoutQuotingItAndGivesNothing) {
  for (const char* line : {"SECRET0123456789ab", "a SECRET", "c SECRET0123456789ab admin SECRET",
                           "a SECRET0123456789ab\"", "a/SECRET SECRET0123456789ab",
                           "b 0123456789abcdef admin", "a SECRET0123456789ab namespace=SECRET",
                           "c SECRET0123456789ab namespace=", "c SECRET namespace=x",
                           "c - admin SECRET", "d - admin namespace=SECRET"}) {
    const TokenFile file(std::string("a 0123456789abcdef\nd -\n") + line + "\nc fedcba9876543210");
    EXPECT_THAT(file.mistake(), testing::StartsWith("line 3: ")) << line;
    EXPECT_THAT(file.mistake(), testing::Not(testing::HasSubstr("SECRET")));
    EXPECT_EQ(describe(file.byToken("SECRET0123456789ab")), "nobody") << line;
    EXPECT_EQ(describe(file.byToken("0123456789abcdef")), "a in tenant a") << line;
    EXPECT_EQ(describe(file.byToken("fedcba9876543210")), "c in tenant c") << line;
    EXPECT_FALSE(file.byCertificate("c").admin) << line;
    EXPECT_EQ(describe(file.byCertificate("d")), "d in tenant d") << line;
  }
}

TEST(TokenFile, ACertificateGetsOnlyWhatItsOwnLineGivesIt) {
  const TokenFile file(
      "ops  0123456789abcdef-1 admin\n"
      "farm 0123456789abcdef-2 namespace=builds\n"
      "both 0123456789abcdef-3 namespace=builds admin\n"
      "both -\n"
      "late - namespace=other\n"
      "late 0123456789abcdef-4\n");
  EXPECT_EQ(file.mistake(), "");
  EXPECT_EQ(describe(file.byCertificate("ops")), "certificate ops in certificate ops");
  EXPECT_EQ(describe(file.byCertificate("farm")), "certificate farm in certificate farm");
  EXPECT_EQ(describe(file.byCertificate("builds")), "builds in certificate builds");
  EXPECT_EQ(describe(file.byCertificate("both")), "both in tenant both");
  EXPECT_EQ(describe(file.byCertificate("late")), "late in namespace other");
  EXPECT_EQ(describe(file.byToken("0123456789abcdef-4")), "late in tenant late");
}

}  // namespace
}  // namespace passmill::server
