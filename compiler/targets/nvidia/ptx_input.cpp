#include "compiler/targets/nvidia/ptx_input.h"

#include <algorithm>
#include <cctype>

namespace passmill::compiler::nvidia {
namespace {

// A line marker of the C preprocessor counts as one.
bool isComment(std::string_view token) {
  return token.starts_with("//") || token.starts_with("/*") || token.starts_with('#');
}

bool startsWithDigit(std::string_view token) {
  return !token.empty() && std::isdigit(static_cast<unsigned char>(token.front())) != 0;
}

// Takes a comment, a string, a word or one other character. A directive's dot starts a word, so
// ".ptr.global" is two, and so is "8.8". Empty at the end.
std::string_view takePtxToken(std::string_view& text) {
  const auto isInWord = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '$' || c == '%';
  };
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n\f\v"), text.size()));
  if (text.empty()) return text;
  size_t size = 1;
  if (text.starts_with("//") || text.starts_with('#')) {
    size = text.find('\n');
  } else if (text.starts_with("/*")) {
    size = std::min(text.find("*/", 2), text.size()) + 2;
  } else if (text.front() == '"') {
    size = std::min(text.find_first_of("\"\n", 1), text.size()) + 1;
  } else if (text.front() == '.' || isInWord(text.front())) {
    size = std::find_if_not(text.begin() + 1, text.end(), isInWord) - text.begin();
  }
  const std::string_view token = text.substr(0, size);
  text.remove_prefix(token.size());
  return token;
}

// The tokens but for the comments.
class PtxTokens {
 public:
  explicit PtxTokens(std::string_view ptx) : rest_(ptx) { take(); }

  [[nodiscard]] std::string_view next() const { return next_; }
  [[nodiscard]] bool done() const { return next_.empty(); }

  std::string_view take() {
    const std::string_view taken = next_;
    do {
      next_ = takePtxToken(rest_);
    } while (isComment(next_));
    return taken;
  }

  bool skip(std::string_view token) { return next_ == token && !take().empty(); }

 private:
  std::string_view rest_;
  std::string_view next_;
};

unsigned readVersion(PtxTokens& tokens) {
  unsigned version = 0;
  for (const std::string_view part : {tokens.take(), tokens.take()}) {
    for (const char c : part) {
      if (c >= '0' && c <= '9') version = (version * 10) + (c - '0');
    }
  }
  return version;
}

std::string readChip(PtxTokens& tokens) {
  std::string chip;
  do {
    const std::string_view word = tokens.take();
    if (word.starts_with("sm_") || word.starts_with("compute_"))
      chip = "sm" + std::string(word.substr(word.find('_')));
  } while (tokens.skip(","));
  return chip;
}

// Such as ".param .align 8 .b8 name[24]" and ".param .u64 .ptr .global .align 16 name".
PtxOutline::Parameter readParameter(PtxTokens& tokens) {
  PtxOutline::Parameter parameter;
  while (!tokens.done() && tokens.next() != "," && tokens.next() != ")") {
    const std::string_view token = tokens.take();
    if (!parameter.name.empty()) {
      parameter.type += token;
    } else if (!token.starts_with('.')) {
      if (!startsWithDigit(token)) parameter.name = token;
    } else if (token != ".param" && token != ".align" && parameter.type.empty()) {
      parameter.type = token.substr(1);
    }
  }
  return parameter;
}

void readEntry(PtxTokens& tokens, PtxOutline& outline) {
  PtxOutline::Entry entry{.name = std::string(tokens.take()), .parameters = {}};
  if (tokens.skip("(") && !tokens.skip(")")) {
    do {
      entry.parameters.push_back(readParameter(tokens));
    } while (tokens.skip(","));
  }
  // Directives may stand before the body, and a .pragma among them has a semicolon of its own.
  bool in_pragma = false;
  for (; !tokens.done() && tokens.next() != "{"; tokens.take()) {
    if (tokens.next() == ".entry" || tokens.next() == ".func") return;
    if (tokens.next() == ";" && !in_pragma) return;
    in_pragma = tokens.next() == ".pragma" || (in_pragma && tokens.next() != ";");
  }
  if (!tokens.done()) outline.entries.push_back(std::move(entry));
}

}  // namespace

PtxOutline outlinePtx(std::string_view ptx) {
  PtxOutline outline;
  for (PtxTokens tokens(ptx); !tokens.done();) {
    const std::string_view token = tokens.take();
    if (token == ".version" && outline.version == 0) outline.version = readVersion(tokens);
    if (token == ".target" && outline.chip.empty()) outline.chip = readChip(tokens);
    if (token == ".entry") readEntry(tokens, outline);
  }
  return outline;
}

std::string tidyPtx(std::string_view ptx) {
  const size_t null = ptx.find('\0');
  if (ptx.find_first_not_of(std::string_view("\0 \t\r\n", 5), null) == std::string_view::npos)
    ptx = ptx.substr(0, null);
  std::string text(ptx);
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');

  const auto isForeign = [](unsigned char c) { return c > 0x7F; };
  if (std::ranges::none_of(text, isForeign)) return text;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view token = takePtxToken(rest);
    if (!isComment(token)) continue;
    const auto end = text.end() - std::ssize(rest);
    std::replace_if(end - std::ssize(token), end, isForeign, '?');
  }
  return text;
}

}  // namespace passmill::compiler::nvidia
