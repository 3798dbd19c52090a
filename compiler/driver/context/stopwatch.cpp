#include "compiler/driver/context/stopwatch.h"

#include <utility>

#include "passmill/v1/compiler.pb.h"

namespace passmill::compiler {
namespace {

const char* stageName(Stage stage) {
  constexpr std::array kNames = {"parse",    "mlir",    "check",    "split", "libraries",
                                 "optimize", "codegen", "assemble", "link",  "validate"};
  return kNames.at(static_cast<size_t>(stage));
}

}  // namespace

Stopwatch::RowId Stopwatch::row(Stage stage, llvm::StringRef name) {
  const auto [entry, added] = ids_.at(static_cast<size_t>(stage)).try_emplace(name, rows_.size());
  if (added) rows_.push_back({.stage = stage, .name = entry->getKey()});
  return entry->getValue();
}

void Stopwatch::switchTo(RowId row) {
  const Clock::time_point now = Clock::now();
  // The first row has the job's setup too.
  if (running_ != kNoRow) rows_[running_].time += now - std::exchange(switched_, now);
  running_ = row;
}

void Stopwatch::resume(RowId row) {
  switchTo(row);
  breadcrumb_.stage.set(stageName(rows_[row].stage));
  breadcrumb_.pass.set(rows_[row].name);
}

void Stopwatch::start(RowId row) {
  ++rows_[row].runs;
  resume(row);
}

void Stopwatch::start(Stage stage, llvm::StringRef name) {
  setFunction("");
  start(row(stage, name));
}

void Stopwatch::push(RowId row) {
  nested_.push_back(row);
  start(row);
}

void Stopwatch::pop() {
  nested_.pop_back();
  if (!nested_.empty()) resume(nested_.back());
}

void Stopwatch::finish(v1::Result& result) {
  switchTo(kNoRow);
  breadcrumb_.pass.set("");
  using Seconds = std::chrono::duration<double>;
  result.set_seconds(Seconds(Clock::now() - began_).count());
  for (const Row& row : rows_) {
    if (row.time == Clock::duration::zero()) continue;
    v1::PassTiming& timing = *result.add_passes();
    timing.set_stage(stageName(row.stage));
    timing.set_name(row.name.str());
    timing.set_seconds(Seconds(row.time).count());
    timing.set_runs(std::max(row.runs, 1U));
  }
}

}  // namespace passmill::compiler
