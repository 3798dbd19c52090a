#include "storage/digest.h"

#include <gtest/gtest.h>

#include "support/files.h"
#include "support/temporary_folder.h"

namespace passmill::storage {
namespace {

TEST(HashFile, IsTheHashOfItsContents) {
  const TemporaryFolder folder("digest-");
  for (const size_t size : {0, 1, 65535, 65536, 65537, 300000}) {
    std::string contents(size, '\0');
    for (size_t i = 0; i < size; ++i) contents[i] = static_cast<char>(i % 251);
    ASSERT_TRUE(replaceFile(folder.path() / "file", contents, 0600));
    EXPECT_EQ(hashFile(folder.path() / "file"), hashFields({contents})) << size;
  }
}

TEST(HashFile, IsNothingForWhatCannotBeRead) {
  const TemporaryFolder folder("digest-");
  EXPECT_EQ(hashFile(folder.path() / "missing"), std::nullopt);
  EXPECT_EQ(hashFile(folder.path()), std::nullopt);
}

}  // namespace
}  // namespace passmill::storage
