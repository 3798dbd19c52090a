#include "support/text.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

namespace passmill {
namespace {

// The length of the UTF-8 character that the text starts with, or 0 if it starts with none. The
// range of the second byte rules out longer forms than needed, surrogates, and all past U+10FFFF.
size_t characterBytes(std::string_view text) {
  const auto byteIn = [&](size_t at, unsigned low, unsigned high) {
    return at < text.size() && static_cast<uint8_t>(text[at]) >= low &&
           static_cast<uint8_t>(text[at]) <= high;
  };
  const auto follows = [&](size_t at) { return byteIn(at, 0x80, 0xBF); };
  if (byteIn(0, 0, 0x7F)) return 1;
  if (byteIn(0, 0xC2, 0xDF) && follows(1)) return 2;
  if (byteIn(0, 0xE0, 0xEF) && follows(2) &&
      byteIn(1, text[0] == '\xE0' ? 0xA0 : 0x80, text[0] == '\xED' ? 0x9F : 0xBF)) {
    return 3;
  }
  if (byteIn(0, 0xF0, 0xF4) && follows(2) && follows(3) &&
      byteIn(1, text[0] == '\xF0' ? 0x90 : 0x80, text[0] == '\xF4' ? 0x8F : 0xBF)) {
    return 4;
  }
  return 0;
}

// A surrogate without its partner is kept, so nothing is lost of bytes that only look like UTF-16.
std::string fromUtf16(std::string_view bytes) {
  const size_t low = bytes.front() == '\xFF' ? 0 : 1;
  std::string text;
  const auto add = [&](unsigned byte) { text += static_cast<char>(byte); };
  const auto unit = [&](size_t at) {
    return static_cast<uint8_t>(bytes[at + low]) +
           (256U * static_cast<uint8_t>(bytes[at + 1 - low]));
  };
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    unsigned code = unit(at);
    if (at + 3 < bytes.size() && (code & 0xFC00) == 0xD800 && (unit(at + 2) & 0xFC00) == 0xDC00) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10) + (unit(at) & 0x3FF);
      add(0xF0 | (code >> 18));
    }
    if (code >= 0x800) add((code >= 0x10000 ? 0x80 : 0xE0) | ((code >> 12) & 0x3F));
    if (code >= 0x80) add((code >= 0x800 ? 0x80 : 0xC0) | ((code >> 6) & 0x3F));
    add(code >= 0x80 ? 0x80 | (code & 0x3F) : code);
  }
  return text;
}

}  // namespace

std::string validUtf8(std::string_view text) {
  std::string valid;
  while (true) {
    size_t good = 0;
    while (const size_t bytes = characterBytes(text.substr(good))) good += bytes;
    valid += text.substr(0, good);
    if (good == text.size()) return valid;
    valid += "\uFFFD";
    text.remove_prefix(good + 1);
  }
}

std::string printable(std::string_view text) {
  const std::string valid = validUtf8(text);
  std::string shown;
  for (size_t at = 0; at < valid.size(); ++at) {
    const auto c = static_cast<unsigned char>(valid[at]);
    // U+0080 to U+009F are control characters too.
    const bool c1 = c == 0xC2 && static_cast<unsigned char>(valid[at + 1]) < 0xA0;
    if (c1 || c == 0x7F || (c < ' ' && c != '\n' && c != '\t')) {
      constexpr std::string_view kDigits = "0123456789ABCDEF";
      const auto code = c1 ? static_cast<unsigned char>(valid[++at]) : c;
      shown += {'\\', 'x', kDigits[code / 16], kDigits[code % 16]};
    } else {
      shown += valid[at];
    }
  }
  return shown;
}

std::string plainText(std::string_view contents) {
  const bool utf16 = contents.starts_with("\xFF\xFE") || contents.starts_with("\xFE\xFF");
  std::string text = utf16 ? fromUtf16(contents) : std::string(contents);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '\r' || text[at + 1] != '\n') plain += text[at] == '\r' ? '\n' : text[at];
  }
  return plain;
}

std::string_view trimmed(std::string_view text) {
  constexpr auto kSpaces = std::to_array<std::string_view>({" ", "\t", "\r", "\n", "\u00A0"});
  for (size_t before = 0; std::exchange(before, text.size()) != text.size();) {
    for (const std::string_view space : kSpaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::optional<Quoted> splitQuoted(std::string_view text) {
  constexpr auto kPairs = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"\"", "\""}, {"'", "'"}, {"\u201C", "\u201D"}, {"\u2018", "\u2019"}});
  for (const auto& [open, close] : kPairs) {
    if (!text.starts_with(open)) continue;
    text.remove_prefix(open.size());
    const size_t end = text.find(close);
    if (end == std::string_view::npos) return Quoted{.inside = text, .rest = std::nullopt};
    return Quoted{.inside = text.substr(0, end), .rest = text.substr(end + close.size())};
  }
  return std::nullopt;
}

std::string_view unquoted(std::string_view text) {
  const std::optional<Quoted> quoted = splitQuoted(text);
  return quoted && quoted->rest == "" ? quoted->inside : text;
}

bool isMadeOf(std::string_view word, std::string_view punctuation) {
  return !word.empty() && std::ranges::all_of(word, [&](char c) {
    return (c >= '0' && c <= '9') || (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z') ||
           punctuation.find(c) != std::string_view::npos;
  });
}

}  // namespace passmill
