// A rough reading of preprocessed C++, for the few kinds of declarations whose effects a
// precompiled header loses. Where it is unsure, it reports one.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace passmill::launcher {

// Stands for the name of any operator.
inline constexpr std::string_view kAnyOperator = "operator";

struct Findings {
  // Clang numbers these from one again after the header, so that two get one name and one body.
  bool lambda_in_namespace = false;
  // The host registers such a variable only if it saw a use of it.
  std::set<std::string_view> inline_device_variables;
  // The rest are of the project's headers alone. These are the functions that are for the
  // host and the device at once, and what holds a lambda, which is too.
  std::set<std::string_view> two_sided;
  // Those among them that have C's linkage.
  std::set<std::string_view> unmangled;
  std::set<std::string_view> classes_with_private_members;
};

class DeclarationReader {
 public:
  // Takes the tokens up to the end of a line off `text`. The findings point into it.
  void readLine(std::string_view& text, bool in_system_header);

  [[nodiscard]] const Findings& findings() const { return findings_; }

 private:
  enum class Kind : uint8_t { kNamespace, kClass, kBody, kInitializer };

  // What has been seen of the declaration or statement in progress.
  struct Declaration {
    // Of round and square brackets, and of the angles of `template <...>`.
    int depth = 0;
    int angles = 0;
    bool in_attribute = false;
    std::vector<std::string_view> names;
    std::string_view last_name;
    std::string_view class_key;
    std::string_view class_name;
    bool has_bases = false;
    bool opens_namespace = false;
    bool unmangled = false;
    bool templated = false;
    bool is_inline = false;
    bool is_constexpr = false;
    bool host = false;
    bool device = false;
    bool has_parameters = false;
    bool has_tail = false;
    bool has_value = false;
  };

  struct Scope {
    Kind kind = Kind::kNamespace;
    Declaration declaration = {};
  };

  void read(std::string_view token);
  void readOutsideBrackets(std::string_view token, Declaration& declaration);
  void openBracket(std::string_view token, Declaration& declaration);
  void noteLambda();
  void noteVariable();
  void noteFunction();
  [[nodiscard]] Kind kindOfBrace() const;
  void openBrace();
  void closeBrace();

  Findings findings_;
  std::vector<Scope> scopes_ = {Scope()};
  std::string_view previous_;
  std::string_view before_previous_;
  bool in_system_header_ = false;
};

}  // namespace passmill::launcher
