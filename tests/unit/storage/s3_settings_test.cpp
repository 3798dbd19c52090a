// Nothing here sends a request.
#include <gmock/gmock.h>
#include <unistd.h>

#include "storage/s3/address.h"
#include "storage/s3/bucket.h"
#include "support/files.h"
#include "support/temporary_folder.h"

namespace passmill::storage {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::Pair;

TEST(S3Address, ReadsAUrl) {
  EXPECT_THAT(S3Address::parse("s3://b").value(), FieldsAre("b", ""));
  EXPECT_THAT(S3Address::parse("s3://a.b/").value(), FieldsAre("a.b", ""));
  EXPECT_THAT(S3Address::parse("s3://b//x y/%41").value(), FieldsAre("b", "x y/%41/"));
  for (const char* url : {"s3://", "s3:b", "s3:///x", "s3://..", "s3://b:9000/x", "s3://k:s@b",
                          "s3://b/../c", "s3://b/x?region=r", "s3://b/\n", "s3://b/\xff"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(S3Address::parse(url).status())) << url;
  }
}

TEST(AwsFile, ReadsSectionsCommentsAndNestedKeys) {
  const auto sections = parseAwsFile(
      "stray = 1\n# [no]\n[ profile  \"a b\" ] ; why\n  Region: x # near\n  s3 =\n    style = "
      "path\n"
      "  key = a#b;c==\nno sign\n[default]\nempty =\nnext = 'q'");
  EXPECT_THAT(
      sections,
      ElementsAre(Pair("default", ElementsAre(Pair("empty", ""), Pair("next", "q"))),
                  Pair("profile a b", ElementsAre(Pair("key", "a#b;c=="), Pair("region", "x"),
                                                  Pair("s3", ""), Pair("s3.style", "path")))));
}

class Bucket : public testing::Test {
 protected:
  void SetUp() override {
    TearDown();
    setenv("AWS_SHARED_CREDENTIALS_FILE", (folder.path() / "credentials").c_str(), 1);
    setenv("AWS_CONFIG_FILE", (folder.path() / "config").c_str(), 1);
    write("credentials", "[default]\naws_access_key_id=file\naws_secret_access_key=secret");
  }

  void TearDown() override {
    std::vector<std::string> names;
    for (char** each = environ; *each != nullptr; ++each) {
      const std::string_view assignment = *each;
      if (assignment.starts_with("AWS_"))
        names.emplace_back(assignment.substr(0, assignment.find('=')));
    }
    for (const std::string& name : names) unsetenv(name.c_str());
  }

  void write(const char* file, const char* text) const {
    ASSERT_TRUE(replaceFile(folder.path() / file, text, 0600));
  }
  static std::string urlOf(const char* name) { return S3Bucket::locate(name).value()->url; }
  static AwsKeys keys() { return S3Bucket::locate("b").value()->profile->keys(); }

  const TemporaryFolder folder;
};

TEST_F(Bucket, IsAtAmazonInItsRegionByDefault) {
  EXPECT_EQ(urlOf("b"), "https://b.s3.us-east-1.amazonaws.com");
  write("config", "[default]\nregion = cn-north-1");
  EXPECT_EQ(urlOf("b"), "https://b.s3.cn-north-1.amazonaws.com.cn");
  setenv("AWS_DEFAULT_REGION", "eu-west-2", 1);
  setenv("AWS_REGION", "eu-west-1\r", 1);
  EXPECT_EQ(urlOf("a.b"), "https://s3.eu-west-1.amazonaws.com/a.b");
}

TEST_F(Bucket, IsAtTheMostParticularEndpoint) {
  write("config", "[default]\nendpoint_url = http://one\ns3 =\n addressing_style = virtual");
  EXPECT_EQ(urlOf("b"), "http://b.one");
  write("config",
        "[default]\nendpoint_url = http://one\nservices = s\n"
        "[services s]\ns3 =\n endpoint_url = http://two:1/s3/");
  EXPECT_EQ(urlOf("b"), "http://two:1/s3/b");
  setenv("AWS_ENDPOINT_URL", "http://three", 1);
  EXPECT_EQ(urlOf("b"), "http://three/b");
  setenv("AWS_ENDPOINT_URL_S3", "HTTP://[::1]:4", 1);
  EXPECT_EQ(urlOf("b"), "http://[::1]:4/b");
  for (const char* url : {"ftp://a", "http://", "http://k:s@a", "http://a?b", "http://a:99999"}) {
    setenv("AWS_ENDPOINT_URL_S3", url, 1);
    EXPECT_TRUE(absl::IsInvalidArgument(S3Bucket::locate("b").status())) << url;
  }
}

TEST_F(Bucket, TakesKeysAndTheirTokenFromOnePlace) {
  write("config",
        "[default]\naws_access_key_id=config\naws_secret_access_key=other\naws_session_token=t");
  EXPECT_THAT(keys(), FieldsAre("file", "secret", ""));
  write("credentials", "");
  EXPECT_THAT(keys(), FieldsAre("config", "other", "t"));
  setenv("AWS_ACCESS_KEY_ID", "variable", 1);
  setenv("AWS_SECRET_ACCESS_KEY", "its secret", 1);
  EXPECT_THAT(keys(), FieldsAre("variable", "its secret", ""));
}

}  // namespace
}  // namespace passmill::storage
