#include "client/cli/specializations.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <array>
#include <vector>

#include "support/text.h"

namespace passmill::cli {

std::optional<v1::Specialization> parseSpecialization(const std::string& text) {
  // The kernel's name may have either character in it.
  const size_t equals = text.rfind('=');
  const size_t colon = text.rfind(':', equals);
  if (equals == std::string::npos || colon == std::string::npos || colon == 0) return std::nullopt;
  const std::string subject = text.substr(colon + 1, equals - colon - 1);
  const std::string value = text.substr(equals + 1);

  v1::Specialization fact;
  fact.set_kernel(validUtf8(text.substr(0, colon)));
  if (subject == "block") {
    const std::vector<std::string> given = absl::StrSplit(value, absl::MaxSplits(',', 2));
    std::array<uint32_t, 3> block = {1, 1, 1};
    for (size_t axis = 0; axis < given.size(); ++axis) {
      if (!absl::SimpleAtoi(given[axis], &block.at(axis))) return std::nullopt;
    }
    fact.mutable_block()->set_x(block[0]);
    fact.mutable_block()->set_y(block[1]);
    fact.mutable_block()->set_z(block[2]);
    return fact;
  }
  uint32_t number = 0;
  if (!absl::SimpleAtoi(subject, &number) || value.empty()) return std::nullopt;
  fact.set_argument(number);
  if (absl::string_view bytes = value; absl::ConsumePrefix(&bytes, "align:")) {
    if (!absl::SimpleAtoi(bytes, &number)) return std::nullopt;
    fact.set_alignment(number);
  } else {
    fact.set_value(validUtf8(value));
  }
  return fact;
}

}  // namespace passmill::cli
