#include "server/schedule/parts.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

namespace passmill::server {
namespace {

const v1::Result& resultOf(const Claim& claim) { return *claim.flight->value(); }

}  // namespace

std::string linkInput(std::span<const Claim> parts) {
  worker::LinkInput input;
  for (const Claim& part : parts) {
    input.add_objects(resultOf(part).output());
    input.mutable_kernels()->MergeFrom(resultOf(part).kernels());
  }
  return input.SerializeAsString();
}

void addJobs(v1::Result& whole, std::span<const Claim> jobs) {
  absl::flat_hash_map<std::pair<absl::string_view, absl::string_view>, v1::PassTiming*> rows;
  for (v1::PassTiming& row : *whole.mutable_passes()) rows[{row.stage(), row.name()}] = &row;
  // Parts that have a copy of one function say the same about it.
  absl::flat_hash_set<std::string> said;
  for (const v1::Diagnostic& diagnostic : whole.diagnostics()) {
    said.insert(diagnostic.SerializeAsString());
  }

  for (const Claim& job : jobs) {
    const v1::Result& result = resultOf(job);
    whole.set_seconds(whole.seconds() + result.seconds());
    whole.mutable_jobs()->MergeFrom(result.jobs());
    for (const v1::PassTiming& row : result.passes()) {
      v1::PassTiming*& sum = rows[{row.stage(), row.name()}];
      if (sum == nullptr) {
        *(sum = whole.add_passes()) = row;
        continue;
      }
      sum->set_seconds(sum->seconds() + row.seconds());
      sum->set_runs(sum->runs() + row.runs());
    }
    if (whole.outcome() != v1::OUTCOME_OK) continue;
    whole.set_outcome(result.outcome());
    for (const v1::Diagnostic& diagnostic : result.diagnostics()) {
      if (said.insert(diagnostic.SerializeAsString()).second) *whole.add_diagnostics() = diagnostic;
    }
  }
  whole.clear_kernels();
}

void takeLinked(v1::Result& whole, const v1::Result& linked, std::span<const Claim> parts) {
  whole.set_output(linked.output());
  if (linked.has_ptx()) *whole.mutable_ptx() = linked.ptx();
  whole.set_ptxas_log(linked.ptxas_log());
  *whole.mutable_requirements() = linked.requirements();
  *whole.mutable_kernels() = linked.kernels();
  // They are in the order of linkInput.
  auto kernel = whole.mutable_kernels()->begin();
  for (const Claim& part : parts) {
    for (int i = 0; i < resultOf(part).kernels_size() && kernel != whole.kernels().end(); ++i) {
      (kernel++)->set_cached(part.source != Source::kCompiled);
    }
  }
}

void takeBinaries(v1::Result& whole, std::span<const Claim> parts) {
  for (const Claim& part : parts) {
    for (const v1::Kernel& own : resultOf(part).kernels()) {
      v1::Kernel& kernel = *whole.add_kernels() = own;
      kernel.set_cached(part.source != Source::kCompiled);
      kernel.mutable_binary()->set_offset(whole.output().size());
    }
    *whole.mutable_output() += resultOf(part).output();
    *whole.mutable_requirements() = resultOf(part).requirements();
    *whole.mutable_ptxas_log() += resultOf(part).ptxas_log();
  }
}

}  // namespace passmill::server
