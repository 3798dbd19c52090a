#include "client/launcher/preamble/declarations.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "client/launcher/preamble/directives.h"
#include "support/lines.h"

namespace passmill::launcher {
namespace {

bool isOneOf(std::string_view token, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, token) != words.end();
}

bool isNumber(std::string_view token) {
  return !token.empty() && absl::ascii_isdigit(static_cast<unsigned char>(token.front()));
}

bool isName(std::string_view token) {
  return !token.empty() && isInIdentifier(token.back()) && !isNumber(token);
}

bool isForDevice(std::string_view attribute) {
  return isOneOf(attribute, {"device", "__device__", "constant", "__constant__"});
}

// What follows in round brackets is no list of parameters.
bool takesOperand(std::string_view token) {
  return isOneOf(token, {"__attribute__", "__attribute", "__declspec", "alignas", "decltype",
                         "__decltype", "__typeof__", "__typeof", "typeof", "explicit", "noexcept",
                         "throw", "sizeof", "static_assert", "__asm__", "__asm", "asm"});
}

size_t endOfLiteral(std::string_view text, size_t quote) {
  if (quote > 0 && text[quote] == '"' &&
      isOneOf(text.substr(0, quote), {"R", "LR", "uR", "UR", "u8R"})) {
    const size_t open = text.find('(', quote);
    const std::string close = ')' + std::string(text.substr(quote + 1, open - quote - 1)) + '"';
    const size_t end = text.find(close, open);
    return end == kNone ? text.size() : end + close.size();
  }
  size_t at = quote + 1;
  for (; at < text.size() && text[at] != text[quote] && text[at] != '\n'; ++at) {
    if (text[at] == '\\') ++at;
  }
  return std::min(at + 1, text.size());
}

size_t tokenLength(std::string_view text) {
  size_t length = identifierAt(text).size();
  while (isNumber(text) && text.substr(length).starts_with('\''))
    length += 1 + identifierAt(text.substr(length + 1)).size();
  if (length < text.size() && (text[length] == '"' || text[length] == '\''))
    return endOfLiteral(text, length);
  if (length > 0) return length;
  const std::string_view pair = text.substr(0, 2);
  const bool compares_or_assigns =
      pair.size() == 2 && pair[1] == '=' && std::string_view("=!<>+-*/%&|^").find(pair[0]) != kNone;
  return compares_or_assigns || isOneOf(pair, {"->", "::", "<<"}) ? 2 : 1;
}

}  // namespace

bool asksForFileNames(std::string_view text) {
  return text.find("__builtin_FILE") != kNone || text.find("source_location") != kNone ||
         text.find("__builtin_dump_struct") != kNone;
}

void DeclarationReader::readLine(std::string_view& text, bool in_system_header) {
  in_system_header_ = in_system_header;
  while (!text.empty() && text.front() != '\n') {
    if (text.front() == ' ' || text.front() == '\t') {
      text.remove_prefix(1);
      continue;
    }
    const std::string_view token = text.substr(0, tokenLength(text));
    text.remove_prefix(token.size());
    read(token);
    before_previous_ = std::exchange(previous_, token);
  }
}

const Findings& DeclarationReader::finish() {
  noteOpenAngles();
  return findings_;
}

bool DeclarationReader::showsLambda(std::string_view token) {
  const bool ambiguous = isOneOf(before_previous_, {")", ">", "*", "&"});
  // As in `(F)[](int x) {...}`, but not in `int (*p)[];`.
  if (std::exchange(after_empty_brackets_, previous_ == "[" && token == "]" && ambiguous))
    return isOneOf(token, {"(", "{", "<", "__attribute__", "mutable"});
  // Only now is it known that the bracket does not start an attribute.
  return previous_ == "[" && token != "[" && !ambiguous &&
         (before_previous_ == "return" ||
          !(isName(before_previous_) || isOneOf(before_previous_, {"]", "["})));
}

void DeclarationReader::read(std::string_view token) {
  Declaration& declaration = scopes_.back().declaration;
  if (showsLambda(token)) noteLambda();
  declaration.has_auto |= token == "auto";
  if ((token.starts_with("__builtin_") && asksForFileNames(token)) ||
      (declaration.in_attribute && isOneOf(token, {"annotate", "__annotate__"})) ||
      (previous_ == "::" && before_previous_ == "clang" && token == "annotate")) {
    findings_.asks_for_file_name = token;
  }
  if (declaration.depth > 0 && !declaration.in_attribute) readInBrackets(token, declaration);
  if (declaration.angles > 0 && isName(token)) declaration.in_angles.push_back(token);
  if (token == "{") {
    openBrace();
  } else if (token == "}") {
    closeBrace();
  } else if (token == "(" || token == "[") {
    openBracket(token, declaration);
  } else if (token == ")" || token == "]") {
    closeBracket(declaration);
  } else if (declaration.in_attribute) {
    declaration.host |= isOneOf(token, {"host", "__host__"});
    declaration.device |= isForDevice(token);
    if (isOneOf(token, {"section", "__section__", "type_tag_for_datatype"}))
      findings_.lasting_attribute = token;
  } else if (declaration.depth == 0) {
    readOutsideBrackets(token, declaration);
  }
}

void DeclarationReader::openBracket(std::string_view token, Declaration& declaration) {
  declaration.in_attribute |= declaration.depth == 1 && previous_ == "[" && token == "[";
  if (declaration.depth++ > 0 || token != "(" || declaration.angles > 0) return;
  declaration.in_attribute = takesOperand(previous_);
  if (declaration.in_attribute || declaration.has_value) return;
  declaration.has_parameters = true;
  if (!declaration.has_tail && !declaration.last_name.empty())
    declaration.names.push_back(declaration.last_name);
  // As in `int (max)(int a, int b)`.
  if (previous_ == ")" && declaration.may_wrap_name && isName(before_previous_))
    declaration.names.push_back(before_previous_);
}

// A name may stand in brackets, as in `int (max)(int)` or `int (*volatile (*hook)(int))(int)`.
void DeclarationReader::readInBrackets(std::string_view token, Declaration& declaration) const {
  const bool after_pointer =
      before_previous_ == "(" && isOneOf(previous_, {"*", "&"}) && isName(token);
  const bool before_end =
      declaration.depth == 1 && isOneOf(token, {")", "["}) && isName(previous_) &&
      isOneOf(before_previous_,
              {"(", "*", "&", "::", "const", "volatile", "__restrict", "__restrict__"});
  if (!after_pointer && !before_end) return;
  declaration.may_wrap_name = true;
  declaration.words.push_back(after_pointer ? token : previous_);
}

void DeclarationReader::closeBracket(Declaration& declaration) {
  declaration.depth = std::max(declaration.depth - 1, 0);
  declaration.in_attribute &= declaration.depth > 0;
}

void DeclarationReader::readOutsideBrackets(std::string_view token, Declaration& declaration) {
  if (token == ";") {
    noteOpenAngles();
    noteVariable();
    noteFunction();
    declaration = {};
  } else if (declaration.angles > 0 || (token == "<" && previous_ == "template")) {
    // A full specialization is no template.
    declaration.templated |= token != "<" && token != ">";
    declaration.angles += static_cast<int>(token == "<") - static_cast<int>(token == ">");
    if (declaration.angles == 0) declaration.in_angles.clear();
  } else if (token == "=") {
    declaration.has_value |= previous_ != kAnyOperator;
  } else if (token == ":" && isOneOf(previous_, {"private", "protected", "public"})) {
    const Declaration& outer =
        scopes_[scopes_.size() - std::min<size_t>(scopes_.size(), 2)].declaration;
    if (previous_ == "private" && !in_system_header_ && !outer.templated &&
        !outer.class_name.empty())
      findings_.classes_with_private_members.insert(outer.class_name);
    declaration = {};
  } else if (token == ":" || token == "->" || token == "requires") {
    declaration.has_bases |= token == ":";
    declaration.has_tail |= declaration.has_parameters;
  } else if (token == "<") {
    declaration.past_class_name |= !declaration.class_name.empty();
  } else if (isOneOf(token, {"struct", "class", "union", "enum"})) {
    if (declaration.class_key.empty()) declaration.class_key = token;
  } else if (isName(token) && !takesOperand(token) && token != "final") {
    readName(token, declaration);
  }
}

void DeclarationReader::readName(std::string_view token, Declaration& declaration) {
  declaration.words.push_back(token);
  declaration.opens_namespace |= token == "namespace";
  declaration.is_inline |= isOneOf(token, {"inline", "__inline__", "__inline"});
  declaration.is_constexpr |= token == "constexpr";
  declaration.is_friend |= token == "friend";
  if (declaration.last_name != kAnyOperator && !declaration.has_value)
    declaration.last_name = token;
  if (declaration.class_key.empty() || declaration.has_bases) return;
  if (previous_ == declaration.class_name || (previous_ == ">" && declaration.past_class_name)) {
    // In `struct Point origin{}`, the class is not defined.
    declaration.class_key = {};
  } else if (!declaration.past_class_name) {
    declaration.class_name = token;
  }
}

// The instances of most function templates are made at the end of each source, with their errors.
bool DeclarationReader::waitsForEnd(const Scope& scope) const {
  const Declaration& declaration = scope.declaration;
  return declaration.has_parameters && !declaration.is_constexpr && !declaration.has_auto &&
         std::any_of(scopes_.data(), &scope + 1,
                     [](const Scope& outer) { return outer.declaration.templated; });
}

void DeclarationReader::noteLambda() {
  const auto encloses = [](const Scope& scope) { return scope.kind != Kind::kNamespace; };
  const auto first_inner = std::ranges::find_if(scopes_, encloses);
  const Declaration& outermost = std::prev(first_inner)->declaration;
  const bool in_function_or_class = std::ranges::any_of(scopes_, [](const Scope& scope) {
    return scope.kind == Kind::kBody || scope.kind == Kind::kClass;
  });
  // Such a variable has a numbering of its own.
  const bool of_named_variable = (outermost.templated || outermost.is_inline) &&
                                 outermost.angles == 0 &&
                                 (outermost.has_value || !outermost.has_parameters);
  findings_.lambda_in_namespace |= !in_function_or_class && !of_named_variable;
  if (in_system_header_) return;
  for (const Scope& scope : scopes_) {
    if ((scope.kind != Kind::kNamespace && scope.kind != Kind::kClass) || waitsForEnd(scope)) break;
    findings_.two_sided.insert(scope.declaration.names.begin(), scope.declaration.names.end());
    if (!scope.declaration.last_name.empty())
      findings_.two_sided.insert(scope.declaration.last_name);
  }
}

// After `template <bool B = N < 3>`, whole declarations have passed for the template's parameters.
void DeclarationReader::noteOpenAngles() {
  const std::vector<std::string_view>& names = scopes_.back().declaration.in_angles;
  if (!in_system_header_) findings_.two_sided.insert(names.begin(), names.end());
  if (std::ranges::any_of(names, isForDevice))
    findings_.inline_device_variables.insert(names.begin(), names.end());
}

void DeclarationReader::noteVariable() {
  const auto& [kind, declaration] = scopes_.back();
  if (declaration.device && !declaration.host &&
      (declaration.is_inline || (declaration.is_constexpr && kind == Kind::kClass))) {
    findings_.inline_device_variables.insert(declaration.words.begin(), declaration.words.end());
  }
}

void DeclarationReader::noteFunction() {
  const auto& [kind, declaration] = scopes_.back();
  const std::vector<std::string_view>& names = declaration.names;
  if (kind == Kind::kNamespace || kind == Kind::kClass) {
    (declaration.device && !declaration.host ? findings_.for_device : findings_.for_host)
        .insert(names.begin(), names.end());
  }
  if (in_system_header_) return;
  if (declaration.is_friend) findings_.friends.insert(names.begin(), names.end());
  if (declaration.host != declaration.device || (!declaration.host && !declaration.is_constexpr))
    return;
  if (waitsForEnd(scopes_.back())) return;
  findings_.two_sided.insert(names.begin(), names.end());
  // In the symbol of a template's operator, only the name of its class is easily found.
  if (kind == Kind::kClass && declaration.last_name == kAnyOperator)
    findings_.two_sided.insert(scopes_[scopes_.size() - 2].declaration.class_name);
}

DeclarationReader::Kind DeclarationReader::kindOfBrace() const {
  const Declaration& declaration = scopes_.back().declaration;
  if (declaration.depth > 0 || declaration.angles > 0 || declaration.has_value)
    return Kind::kInitializer;
  if (declaration.opens_namespace || (before_previous_ == "extern" && previous_.starts_with('"')))
    return Kind::kNamespace;
  if (!declaration.class_key.empty() && !declaration.has_parameters) return Kind::kClass;
  const bool ends_heading = !isName(previous_) && previous_ != ">" && previous_ != "]";
  const bool qualifies = isOneOf(
      previous_, {"const", "volatile", "noexcept", "override", "final", "try", "__restrict"});
  // After a constructor's colon, a name and a brace initialize a member.
  const bool ends_type = declaration.has_tail && !declaration.has_bases;
  return declaration.has_parameters && (ends_heading || qualifies || ends_type)
             ? Kind::kBody
             : Kind::kInitializer;
}

void DeclarationReader::openBrace() {
  const Kind outer = scopes_.back().kind;
  const Declaration& declaration = scopes_.back().declaration;
  const Kind kind = kindOfBrace();
  if (kind == Kind::kBody) noteFunction();
  if (kind == Kind::kBody && declaration.may_wrap_name) noteVariable();
  if (kind == Kind::kClass && declaration.class_key == "class" && !declaration.templated &&
      !in_system_header_ && outer != Kind::kBody && !declaration.class_name.empty()) {
    findings_.classes_with_private_members.insert(declaration.class_name);
  }
  scopes_.push_back({.kind = kind});
}

void DeclarationReader::closeBrace() {
  if (scopes_.size() == 1) return;
  noteOpenAngles();
  const Kind kind = scopes_.back().kind;
  scopes_.pop_back();
  auto& [outer, declaration] = scopes_.back();
  const bool was_block = outer == Kind::kBody && declaration.depth == 0 && !declaration.has_value;
  if (kind == Kind::kBody || kind == Kind::kNamespace || was_block) declaration = {};
  declaration.class_key = {};
}

}  // namespace passmill::launcher
