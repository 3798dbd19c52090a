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

// Whether the text can ask for the name of a header later than that is read.
bool asksForFileNames(std::string_view text);

struct Findings {
  using Names = std::set<std::string_view>;

  // Clang numbers these from one again after the header, so that two get one name and one body.
  bool lambda_in_namespace = false;
  // A builtin or an attribute that gives the name of a file later than it is read.
  std::string_view asks_for_file_name;
  // One that later declarations are checked against. Empty if there is none.
  std::string_view lasting_attribute;
  // The host registers such a variable only if it saw a use of it. Many of these are other names.
  Names inline_device_variables;
  // Functions that are declared for the device alone, and the others.
  Names for_device;
  Names for_host;

  // The rest are of the project's headers alone. These are the functions that are for the host and
  // the device at once, what holds a lambda, which is too, and the classes of such operators.
  Names two_sided;
  Names classes_with_private_members;
  Names friends;
};

class DeclarationReader {
 public:
  // Takes the tokens up to the end of a line off `text`. The findings point into it.
  void readLine(std::string_view& text, bool in_system_header);

  const Findings& finish();

 private:
  enum class Kind : uint8_t { kNamespace, kClass, kBody, kInitializer };

  // What has been seen of the declaration or statement in progress.
  struct Declaration {
    // Of round and square brackets, and of the angles of `template <...>`.
    int depth = 0;
    int angles = 0;
    bool in_attribute = false;
    // Before a list of parameters.
    std::vector<std::string_view> names;
    // Wherever that of a variable may stand.
    std::vector<std::string_view> words;
    // All the names since the angles opened, in case one of those is a comparison.
    std::vector<std::string_view> in_angles;
    std::string_view last_name;
    std::string_view class_key;
    std::string_view class_name;
    bool past_class_name = false;
    bool has_bases = false;
    bool opens_namespace = false;
    bool is_friend = false;
    bool templated = false;
    bool has_auto = false;
    bool is_inline = false;
    bool is_constexpr = false;
    bool host = false;
    bool device = false;
    bool has_parameters = false;
    // The brackets may hold the name instead, as in `int (*hook)(int)`.
    bool may_wrap_name = false;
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
  void readInBrackets(std::string_view token, Declaration& declaration) const;
  static void closeBracket(Declaration& declaration);
  void readName(std::string_view token, Declaration& declaration);
  [[nodiscard]] bool showsLambda(std::string_view token);
  [[nodiscard]] bool waitsForEnd(const Scope& scope) const;
  void noteLambda();
  void noteOpenAngles();
  void noteVariable();
  void noteFunction();
  [[nodiscard]] Kind kindOfBrace() const;
  void openBrace();
  void closeBrace();

  Findings findings_;
  std::vector<Scope> scopes_ = {Scope()};
  std::string_view previous_;
  std::string_view before_previous_;
  // The last tokens were "[]", after one that may end a type or come before an operand.
  bool after_empty_brackets_ = false;
  bool in_system_header_ = false;
};

}  // namespace passmill::launcher
