#include "support/text.h"

#include <gtest/gtest.h>

#include <cstring>

namespace passmill {
namespace {

TEST(ValidUtf8, KeepsTheFirstAndLastCharacterOfEachRange) {
  const std::string text =
      std::string(1, '\0') + "\x7F\u0080\u07FF\u0800\uD7FF\uE000\uFFFF\U00010000\U0010FFFF";
  EXPECT_EQ(validUtf8(text), text);
  EXPECT_EQ(validUtf8(""), "");
}

TEST(ValidUtf8, ReplacesEachByteOfWhatIsNoCharacter) {
  for (const char* bad : {"\x80", "\xFF",
                          // Longer than needed.
                          "\xC1\xBF", "\xE0\x9F\xBF", "\xF0\x8F\xBF\xBF",
                          // Surrogates, and beyond the last character.
                          "\xED\xA0\x80", "\xED\xBF\xBF", "\xF4\x90\x80\x80", "\xF5\x80\x80\x80",
                          // Cut short.
                          "\xC3", "\xE2\x82", "\xF0\x9F\x98"}) {
    std::string replaced;
    for (size_t at = 0; at < std::strlen(bad); ++at) replaced += "\uFFFD";
    EXPECT_EQ(validUtf8(bad), replaced);
    EXPECT_EQ(validUtf8(std::string("\u00E9") + bad + "z"), "\u00E9" + replaced + "z");
  }
}

TEST(ValidUtf8, ReadsNothingPastTheEndOfItsText) {
  EXPECT_EQ(validUtf8(std::string_view("\u00E9", 1)), "\uFFFD");
}

TEST(PlainText, HasNoByteOrderMarkAndOneKindOfLineEnd) {
  EXPECT_EQ(plainText("\uFEFFa\r\nb\rc\n\r"), "a\nb\nc\n\n");
}

TEST(Trimmed, DropsAnyMixOfSpacesAtTheEndsOnly) {
  EXPECT_EQ(trimmed("\u00A0 \t\u00A0a b\u00A0\r\n"), "a b");
  EXPECT_EQ(trimmed(" \u00A0 "), "");
}

TEST(Unquoted, DropsOnlyAPairThatEnclosesEverything) {
  for (const char* quoted : {"\"a b\"", "'a b'", "\u201Ca b\u201D", "\u2018a b\u2019"}) {
    EXPECT_EQ(unquoted(quoted), "a b");
  }
  for (const char* other : {"\"a", "'a\"", "'a' 'b'", "a'b'", ""})
    EXPECT_EQ(unquoted(other), other);
}

TEST(IsMadeOf, TakesAsciiLettersDigitsAndTheGivenPunctuation) {
  EXPECT_TRUE(isMadeOf("azAZ09-", "-"));
  for (const char* other : {"", "a_b", "a b", "\u00E9", "@", "[", "`", "{", "/", ":"}) {
    EXPECT_FALSE(isMadeOf(other, "-")) << other;
  }
}

}  // namespace
}  // namespace passmill
