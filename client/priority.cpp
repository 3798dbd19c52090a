#include "client/priority.h"

#include "support/environment.h"

namespace passmill {

absl::StatusOr<v1::Priority> priorityVariable() {
  const std::string word = settingVariable("PASSMILL_PRIORITY");
  if (word.empty()) return v1::PRIORITY_UNSPECIFIED;
  if (word == "interactive") return v1::PRIORITY_INTERACTIVE;
  if (word == "batch") return v1::PRIORITY_BATCH;
  return absl::InvalidArgumentError("PASSMILL_PRIORITY is interactive or batch, not '" + word +
                                    "'");
}

}  // namespace passmill
