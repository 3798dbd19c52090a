#include "storage/rotating_file.h"

#include "support/files.h"
#include "support/text.h"

namespace passmill::storage {

absl::StatusOr<std::string> RotatingFile::read() {
  constexpr size_t kMaxBytes = size_t{4} << 20;
  const std::scoped_lock lock(mutex_);
  if (std::error_code error; text_ && !std::filesystem::is_regular_file(path_, error))
    return *text_;
  const std::optional<std::string> contents = readFile(path_, kMaxBytes + 1);
  const std::string cause = contents ? "it is over 4 MiB" : lastError();
  if (contents && contents->size() <= kMaxBytes) text_ = plainText(*contents);
  if (text_) return *text_;
  return absl::InvalidArgumentError("cannot read " + name() + ": " + cause);
}

}  // namespace passmill::storage
