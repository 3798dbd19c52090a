// The timing rows of one job.
//
// Exactly one row runs at any moment, and each change of row reads the clock once. So a row is a
// pass's own time, and the rows add up to the job's. Each change also goes to the breadcrumb.
#pragma once

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringMap.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <vector>

#include "compiler/driver/context/breadcrumb.h"

namespace passmill::v1 {
class Result;
}

namespace passmill::compiler {

enum class Stage : uint8_t {
  kParse,
  kMlir,
  kCheck,
  kSplit,
  kLibraries,
  kOptimize,
  kCodegen,
  kAssemble,
  kLink,
  kValidate,
};

class Stopwatch {
 public:
  using RowId = size_t;

  explicit Stopwatch(worker::Breadcrumb& breadcrumb) : breadcrumb_(breadcrumb) {}

  RowId row(Stage stage, llvm::StringRef name);

  // Ends the running row and starts a run of another.
  void start(RowId row);
  void start(Stage stage, llvm::StringRef name);
  // Like start, for more time of a run that was already counted.
  void resume(RowId row);

  // A nested pass. At its end the enclosing one resumes; the outermost runs on until the next.
  void push(RowId row);
  void pop();

  void setFunction(llvm::StringRef name) { breadcrumb_.function.set(name); }
  [[nodiscard]] worker::Breadcrumb& breadcrumb() const { return breadcrumb_; }

  // Stops, and writes the rows and the total.
  void finish(v1::Result& result);

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr RowId kNoRow = SIZE_MAX;

  struct Row {
    Stage stage;
    llvm::StringRef name;
    Clock::duration time{};
    uint32_t runs = 0;
  };

  void switchTo(RowId row);

  worker::Breadcrumb& breadcrumb_;
  const Clock::time_point began_ = Clock::now();
  Clock::time_point switched_ = began_;
  RowId running_ = kNoRow;
  std::vector<Row> rows_;
  std::array<llvm::StringMap<RowId>, static_cast<size_t>(Stage::kValidate) + 1> ids_;
  llvm::SmallVector<RowId> nested_;
};

}  // namespace passmill::compiler
