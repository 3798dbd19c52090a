// LLVM's global options, set for the length of one job.
#pragma once

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Error.h>

#include <optional>
#include <utility>

namespace llvm::cl {
class Option;
}

namespace passmill::v1 {
class DescribeResponse;
class Options;
}  // namespace passmill::v1

namespace passmill::compiler {

// Lists the options that a request may set.
void describeBackendOptions(v1::DescribeResponse& description);

// The value that a resolved request gives the option, if it does.
std::optional<llvm::StringRef> backendOption(const v1::Options& options, llvm::StringRef name);

// Whether any of the request's options is LLVM's to apply, and not passmill's.
bool setsLlvmOptions(const v1::Options& options);

// Whether the request wants a part for each kernel, even where that does not pay.
bool wantsEveryKernelSplit(const v1::Options& options);

// Whether the request wants math lowered by LLVM's back end alone, as another compiler's would be.
bool wantsStockMath(const v1::Options& options);

// The destructor puts every option that was set back to its default.
class ScopedLlvmOptions {
 public:
  ScopedLlvmOptions() = default;
  ScopedLlvmOptions(ScopedLlvmOptions&& other) noexcept
      : changed_(std::exchange(other.changed_, {})) {}
  ScopedLlvmOptions& operator=(const ScopedLlvmOptions&) = delete;
  ~ScopedLlvmOptions();

  // Any option. Not for names that come from a request.
  llvm::Error set(llvm::StringRef name, llvm::StringRef value);
  // The request's options, if they are all on the list.
  llvm::Error setRequested(const v1::Options& options);

 private:
  llvm::SmallVector<llvm::cl::Option*> changed_;
};

}  // namespace passmill::compiler
