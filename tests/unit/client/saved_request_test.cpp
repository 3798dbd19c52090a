
#include <gmock/gmock.h>

#include "support/files.h"
#include "support/request_file.h"

namespace passmill {
namespace {

TEST(SavedRequest, Version1StillOpens) {
  const std::string file = readFile(PASSMILL_TEST_INPUTS "/formats/request-v1").value_or("");
  const v1::CompileRequest request = decodeRequest(file).value();
  EXPECT_EQ(request.module(), "module");
  EXPECT_THAT(request.targets(), testing::ElementsAre("sm_80"));
  EXPECT_EQ(request.options().opt_level(), 1U);
  EXPECT_EQ(encodeRequest(request), file);
}

TEST(SavedRequest, SaysWhyAFileDoesNotOpen) {
  for (const auto& [file, reason] : {std::pair("define void @f()", "not a request"),
                                     {"passmill request 2\n", "newer"},
                                     {"passmill request 1\n\x0A\x7F", "truncated"}}) {
    EXPECT_THAT(std::string(decodeRequest(file).status().message()), testing::HasSubstr(reason));
  }
}

}  // namespace
}  // namespace passmill
