#include "server/request/reply.h"

#include "support/results.h"

namespace passmill::server {

absl::Status Reply::add(const resolve::TargetJob& target, const Claim& claim, Product product,
                        const Account& account) {
  // Any number of requests may share one product, and each copies all but its output.
  constexpr uint64_t kSmallCopyBytes = uint64_t{64} << 10;
  const uint64_t bytes = product.bytesOfCopy();
  absl::StatusOr<Charge> charge = bytes > kSmallCopyBytes ? account.take(bytes) : Charge();
  if (!charge.ok()) return charge.status();

  v1::Result& result = *response_.add_results() = std::move(*product.entry.mutable_result());
  result.set_target(target.spelling);
  result.set_vendor(target.resolved.vendor);
  result.set_key(storage::toHex(claim.flight->key()));
  result.set_toolchain(toolchain_);
  result.set_cached(claim.source != Source::kCompiled && result.outcome() == v1::OUTCOME_OK);
  if (result.cached()) {
    for (v1::Kernel& kernel : *result.mutable_kernels()) kernel.set_cached(true);
  }
  if (!trace_) result.clear_jobs();
  passes_.push_back(std::move(*product.entry.mutable_passes()));
  outputs_.push_back(std::move(product.output));
  charges_.push_back(*std::move(charge));
  lookups_.push_back({.chip = target.resolved.chip, .source = claim.source});
  return absl::OkStatus();
}

Reply Reply::failed(const v1::CompileRequest& request, const Product& failure) && {
  response_ = failedResponse(request, failure.result());
  for (v1::Result& result : *response_.mutable_results()) result.set_toolchain(toolchain_);
  const auto count = static_cast<size_t>(response_.results_size());
  passes_.assign(count, failure.entry.passes());
  outputs_.assign(count, failure.output);
  charges_.resize(count);
  lookups_.clear();
  return std::move(*this);
}

v1::CompileResponse Reply::takeAllButOutputs() {
  auto result = response_.mutable_results()->begin();
  for (const std::string& passes : passes_) (result++)->MergeFromString(passes);
  return std::move(response_);
}

std::vector<storage::Bytes> Reply::forTheWire() && {
  std::vector<storage::Bytes> pieces;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const size_t output_bytes = outputs_[i]->size();
    const std::string rest = response_.results(static_cast<int>(i)).SerializeAsString() +
                             passes_[i] + fieldHeader(v1::Result::kOutputFieldNumber, output_bytes);
    pieces.push_back(std::move(charges_[i])
                         .attachTo(fieldHeader(v1::CompileResponse::kResultsFieldNumber,
                                               rest.size() + output_bytes) +
                                   rest));
    pieces.push_back(std::move(outputs_[i]));
  }
  return pieces;
}

}  // namespace passmill::server
