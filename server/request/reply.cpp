#include "server/request/reply.h"

#include "support/results.h"

namespace passmill::server {

void Reply::add(const resolve::TargetJob& target, const Claim& claim, cache::Entry entry) {
  v1::Result& result = *response_.add_results() = std::move(*entry.mutable_result());
  result.set_target(target.spelling);
  result.set_vendor(target.resolved.vendor);
  result.set_key(storage::toHex(claim.flight->key()));
  result.set_toolchain(toolchain_);
  result.set_cached(claim.source != Source::kCompiled && result.outcome() == v1::OUTCOME_OK);
  if (result.cached()) {
    for (v1::Kernel& kernel : *result.mutable_kernels()) kernel.set_cached(true);
  }
  if (!trace_) result.clear_jobs();
  passes_.push_back(std::move(*entry.mutable_passes()));
  lookups_.push_back({.chip = target.resolved.chip, .source = claim.source});
}

Reply Reply::failed(const v1::CompileRequest& request, const cache::Entry& failure) && {
  response_ = failedResponse(request, failure.result());
  for (v1::Result& result : *response_.mutable_results()) result.set_toolchain(toolchain_);
  passes_.assign(response_.results_size(), failure.passes());
  return std::move(*this);
}

v1::CompileResponse Reply::unpacked() && {
  auto result = response_.mutable_results()->begin();
  for (const std::string& passes : passes_) (result++)->MergeFromString(passes);
  return std::move(response_);
}

// On the wire, two messages end to end are their merger, and an unknown field is like any other.
v1::CompileResponse Reply::forTheWire() const {
  v1::CompileResponse wire;
  auto& fields = *v1::CompileResponse::GetReflection()->MutableUnknownFields(&wire);
  auto result = response_.results().begin();
  for (const std::string& passes : passes_) {
    std::string& bytes = *fields.AddLengthDelimited(v1::CompileResponse::kResultsFieldNumber);
    bytes.reserve(result->ByteSizeLong() + passes.size());
    (result++)->AppendToString(&bytes);
    bytes += passes;
  }
  return wire;
}

}  // namespace passmill::server
