#include "compiler/resolve/options.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include "compiler/resolve/target_names.h"
#include "compiler/resolve/vendor_rules.h"

namespace passmill::resolve {
namespace {

constexpr size_t kMaxPipelineBytes = size_t{64} << 10;
constexpr size_t kMaxValueBytes = 256;
constexpr int kMaxBlockThreads = 1024;

absl::StatusOr<std::string> resolveValue(const v1::BackendOption& option,
                                         const std::string& value) {
  const auto& allowed = option.values();
  if (allowed.empty()) {
    if (int32_t number = 0; absl::SimpleAtoi(value, &number) && number >= 0) {
      return std::to_string(number);
    }
  } else if (allowed[0] == "true") {
    if (bool on = true; value.empty() || absl::SimpleAtob(value, &on)) return on ? "true" : "false";
  } else {
    const std::set<std::string> items = absl::StrSplit(value, ',');
    if ((option.list() || items.size() == 1) && std::ranges::all_of(items, [&](const auto& item) {
          return std::find(allowed.begin(), allowed.end(), item) != allowed.end();
        })) {
      return absl::StrJoin(items, ",");
    }
  }
  return absl::InvalidArgumentError(
      "the back-end option '" + option.name() + "' does not take '" + excerpt(value) +
      "'; it takes " + (allowed.empty() ? "a whole number" : absl::StrJoin(allowed, ", ")));
}

// Only between the options of an MLIR pass, which are in braces, does a space mean something.
std::string withoutSpaces(std::string pipeline) {
  std::ranges::replace_if(pipeline, absl::ascii_isspace, ' ');
  absl::RemoveExtraAsciiWhitespace(&pipeline);
  int depth = 0;
  std::string kept;
  for (const char c : pipeline) {
    depth += (c == '{' ? 1 : 0) - (c == '}' ? 1 : 0);
    if (c != ' ' || depth > 0) kept += c;
  }
  return kept;
}

absl::Status resolveBackendOptions(v1::Options& options, v1::Vendor vendor,
                                   const v1::DescribeResponse& known) {
  // As on any command line, the last value wins.
  std::map<std::string, std::string> values;
  for (const std::string& setting : options.backend_options()) {
    const std::pair<std::string, std::string> split =
        absl::StrSplit(setting.substr(std::min(setting.find_first_not_of('-'), setting.size())),
                       absl::MaxSplits('=', 1));
    const auto option =
        std::ranges::find(known.backend_options(), split.first, &v1::BackendOption::name);
    if (option == known.backend_options().end()) {
      std::vector<std::string> names;
      for (const v1::BackendOption& other : known.backend_options()) names.push_back(other.name());
      const std::string hint = suggestion(split.first, names);
      return absl::InvalidArgumentError(
          "the back-end option '" + excerpt(split.first) + "' is unknown or not allowed" +
          (hint.empty() ? "; 'passmill passes' lists those that are" : hint));
    }
    absl::StatusOr<std::string> value = resolveValue(*option, split.second);
    if (!value.ok()) return value.status();
    if (option->vendor() == vendor || option->vendor() == v1::VENDOR_UNSPECIFIED) {
      values[split.first] = *std::move(value);
    }
  }
  options.clear_backend_options();
  for (const auto& [name, value] : values)
    options.add_backend_options(absl::StrCat(name, "=", value));
  return absl::OkStatus();
}

// Null if nothing is.
const char* whatIsWrongWith(const v1::Specialization& fact) {
  if (fact.fact_case() == v1::Specialization::FACT_NOT_SET)
    return "has no value, alignment or block";
  if (fact.value().size() > kMaxValueBytes) return "has a value of more than 256 characters";
  if (fact.has_alignment() && !std::has_single_bit(fact.alignment()))
    return "has an alignment that is not a power of 2";
  const v1::Specialization::Block& block = fact.block();
  const double threads = 1.0 * block.x() * block.y() * block.z();
  return fact.has_block() && (threads < 1 || threads > kMaxBlockThreads)
             ? "must have a block of 1 to 1024 threads"
             : nullptr;
}

// Their order does not matter, so it is not in the key.
absl::Status resolveSpecializations(v1::Options& options) {
  std::map<std::pair<std::string, int64_t>, v1::Specialization> facts;
  for (const v1::Specialization& fact : options.specializations()) {
    const int64_t subject = fact.has_block() ? -1 : int64_t{fact.argument()};
    const auto& earlier = facts.try_emplace({fact.kernel(), subject}, fact).first->second;
    const char* problem = earlier.SerializeAsString() == fact.SerializeAsString()
                              ? whatIsWrongWith(fact)
                              : "contradicts another";
    if (problem != nullptr)
      return absl::InvalidArgumentError("a specialization of '" + excerpt(fact.kernel()) + "' " +
                                        problem);
  }
  options.clear_specializations();
  for (auto& [subject, fact] : facts) *options.add_specializations() = std::move(fact);
  return absl::OkStatus();
}

absl::Status resolvePassNames(google::protobuf::RepeatedPtrField<std::string>& names) {
  constexpr int kMaxNames = 64;
  if (names.size() > kMaxNames || std::ranges::any_of(names, [](const std::string& name) {
        return name.empty() || name.size() > kMaxValueBytes;
      })) {
    return absl::InvalidArgumentError(
        "printing and remarks take up to 64 names of passes, each of 1 to 256 characters");
  }
  const std::set<std::string> sorted(names.begin(), names.end());
  names.Assign(sorted.begin(), sorted.end());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Options> resolveOptions(v1::Options options, v1::Vendor vendor,
                                           const v1::DescribeResponse& known) {
  // A newer client may be asking for something that this daemon would silently not do.
  if (!v1::Options::GetReflection()->GetUnknownFields(options).empty() ||
      !v1::Emit_IsValid(options.emit()) || !v1::FpContract_IsValid(options.fp_contract())) {
    return absl::InvalidArgumentError("the request has an option that passmilld " PASSMILL_VERSION
                                      " does not know");
  }
  if (!options.has_opt_level()) options.set_opt_level(3);
  if (options.opt_level() > 3) return absl::InvalidArgumentError("opt_level must be 0 to 3");
  if (options.emit() == v1::EMIT_UNSPECIFIED) options.set_emit(v1::EMIT_BINARY);
  if (options.fp_contract() == v1::FP_CONTRACT_UNSPECIFIED) {
    options.set_fp_contract(v1::FP_CONTRACT_ON);
  }
  if (options.emit() != v1::EMIT_BINARY) options.clear_allow_no_kernels();

  if (options.passes().size() > kMaxPipelineBytes) {
    return absl::InvalidArgumentError("the pipeline is longer than the limit of 64 KiB");
  }
  options.set_passes(withoutSpaces(options.passes()));
  if (options.codegen_only() && !options.passes().empty()) {
    return absl::InvalidArgumentError("codegen-only runs no passes, so it cannot take a pipeline");
  }
  absl::Status status = resolveSpecializations(options);
  status.Update(resolveBackendOptions(options, vendor, known));
  for (const VendorRules* rules : vendorRules()) {
    if (rules->resolveOptions != nullptr)
      status.Update(rules->resolveOptions(options, rules == rulesOf(vendor)));
  }
  status.Update(resolvePassNames(*options.mutable_print_after()));
  status.Update(resolvePassNames(*options.mutable_remarks()));
  if (!status.ok()) return status;
  return options;
}

}  // namespace passmill::resolve
