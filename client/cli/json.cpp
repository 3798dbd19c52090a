#include "client/cli/json.h"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "support/results.h"

namespace passmill::cli {
namespace {

using Json = nlohmann::ordered_json;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json toJson(const Message& message);

// An `index` of -1 is the value of a field that is not repeated.
Json valueOf(const Message& message, const FieldDescriptor* field, int index) {
  using Reflection = google::protobuf::Reflection;
  const Reflection& reflection = *message.GetReflection();
  const auto get = [&](auto single, auto repeated) -> decltype(auto) {
    return index < 0 ? (reflection.*single)(message, field)
                     : (reflection.*repeated)(message, field, index);
  };
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return get(&Reflection::GetInt32, &Reflection::GetRepeatedInt32);
    case FieldDescriptor::CPPTYPE_INT64:
      return get(&Reflection::GetInt64, &Reflection::GetRepeatedInt64);
    case FieldDescriptor::CPPTYPE_UINT32:
      return get(&Reflection::GetUInt32, &Reflection::GetRepeatedUInt32);
    case FieldDescriptor::CPPTYPE_UINT64:
      return get(&Reflection::GetUInt64, &Reflection::GetRepeatedUInt64);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return get(&Reflection::GetDouble, &Reflection::GetRepeatedDouble);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return get(&Reflection::GetFloat, &Reflection::GetRepeatedFloat);
    case FieldDescriptor::CPPTYPE_BOOL:
      return get(&Reflection::GetBool, &Reflection::GetRepeatedBool);
    case FieldDescriptor::CPPTYPE_ENUM:
      return enumWord(get(&Reflection::GetEnum, &Reflection::GetRepeatedEnum)->name());
    case FieldDescriptor::CPPTYPE_STRING: {
      std::string text = get(&Reflection::GetString, &Reflection::GetRepeatedString);
      return field->type() == FieldDescriptor::TYPE_BYTES ? absl::BytesToHexString(text) : text;
    }
    case FieldDescriptor::CPPTYPE_MESSAGE:
      break;
  }
  const Message& inner = index < 0 ? reflection.GetMessage(message, field)
                                   : reflection.GetRepeatedMessage(message, field, index);
  const auto* size = dynamic_cast<const v1::Size*>(&inner);
  if (size == nullptr) return toJson(inner);
  return size->has_expression() ? Json(size->expression()) : Json(size->constant());
}

// protobuf's own JSON has 64-bit numbers as strings, and enums in capitals with their prefix.
Json toJson(const Message& message) {
  Json json = Json::object();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    // Such as the output, which is in a file.
    if (field->type() == FieldDescriptor::TYPE_BYTES && !field->is_repeated()) continue;
    if (field->is_repeated()) {
      Json& items = json[field->name()] = Json::array();
      for (int index = 0; index < message.GetReflection()->FieldSize(message, field); ++index) {
        items.push_back(valueOf(message, field, index));
      }
    } else if (!field->has_presence() || message.GetReflection()->HasField(message, field)) {
      json[field->name()] = valueOf(message, field, -1);
    }
  }
  return json;
}

class Trace {
 public:
  void addJob(const std::string& name, const v1::JobTrace& job, int64_t origin_micros,
              const std::string& track_name, uint64_t track) {
    if (tracks_.insert(track).second) {
      events_.push_back({{"ph", "M"},
                         {"name", "thread_name"},
                         {"pid", 1},
                         {"tid", track},
                         {"args", {{"name", track_name}}}});
    }
    int64_t now = (job.start_unix_micros() - origin_micros) * 1000;
    add(name, "job", track, now, nanos(job.seconds()), 1);

    std::vector<std::string> stages;
    for (const v1::PassTiming& row : job.passes()) {
      if (std::ranges::find(stages, row.stage()) == stages.end()) stages.push_back(row.stage());
    }
    for (const std::string& stage : stages) {
      int64_t length = 0;
      for (const v1::PassTiming& row : job.passes()) {
        if (row.stage() == stage) length += nanos(row.seconds());
      }
      add(stage, "stage", track, now, length, 1);
      for (const v1::PassTiming& row : job.passes()) {
        if (row.stage() != stage) continue;
        add(row.name(), stage, track, now, nanos(row.seconds()), row.runs());
        now += nanos(row.seconds());
      }
    }
  }

  Json finish() && { return {{"displayTimeUnit", "ms"}, {"traceEvents", std::move(events_)}}; }

 private:
  static int64_t nanos(double seconds) { return static_cast<int64_t>(seconds * 1e9); }

  void add(const std::string& name, const std::string& category, uint64_t track, int64_t start,
           int64_t length, uint32_t runs) {
    events_.push_back({{"ph", "X"},
                       {"name", name},
                       {"cat", category},
                       {"pid", 1},
                       {"tid", track},
                       {"ts", static_cast<double>(start) / 1000},
                       {"dur", static_cast<double>(length) / 1000},
                       {"args", {{"runs", runs}}}});
  }

  Json events_ = Json::array();
  std::set<uint64_t> tracks_;
};

}  // namespace

std::string resultsAsJson(std::span<const Compiled> results, const std::string& error) {
  Json json = {{"results", Json::array()}};
  for (const Compiled& compiled : results) {
    Json entry = {{"input", compiled.input}};
    if (!compiled.output.empty()) entry["output"] = compiled.output;
    if (!compiled.saved_request.empty()) entry["saved_request"] = compiled.saved_request;
    entry.update(toJson(compiled.result));
    entry.erase("jobs");
    json["results"].push_back(std::move(entry));
  }
  if (!error.empty()) json["error"] = error;
  return dump(json);
}

std::string messageAsJson(const Message& message) { return dump(toJson(message)); }

std::string doctorAsJson(const v1::DescribeResponse& daemon,
                         std::span<const std::vector<std::string>> checks,
                         std::span<const CompilerCheck> compilers) {
  Json json = toJson(daemon);
  for (const std::vector<std::string>& check : checks)
    json["checks"].push_back({{"state", check[0]}, {"name", check[1]}, {"detail", check[2]}});
  Json& listed = json["compilers"] = Json::array();
  for (const CompilerCheck& compiler : compilers) {
    Json tools = Json::array();
    for (const CompilerCheck::Tool& tool : compiler.tools) {
      tools.push_back({{"kind", tool.kind},
                       {"program", tool.program},
                       {"digest", tool.digest},
                       {"on_service", tool.on_service}});
    }
    listed.push_back({{"program", compiler.program},
                      {"tools", std::move(tools)},
                      {"problem", compiler.problem}});
  }
  return dump(json);
}

std::string addressAsJson(const std::string& address) { return dump({{"address", address}}); }

std::string statsAsJson(const absl::StatusOr<v1::GetStatsResponse>& stats,
                        const launcher::Tally& launched) {
  Json json = stats.ok() ? toJson(*stats) : Json{{"error", std::string(stats.status().message())}};
  Json local = Json::object();
  for (const auto& [reason, count] : launched.local) local[std::string(reason->name)] = count;
  json["launcher"] = {{"served", launched.served},
                      {"hits", launched.hits},
                      {"local", std::move(local)},
                      {"flags", launched.flags}};
  return dump(json);
}

std::string resultsAsTrace(std::span<const Compiled> results) {
  int64_t origin = INT64_MAX;
  for (const Compiled& compiled : results) {
    for (const v1::JobTrace& job : compiled.result.jobs()) {
      origin = std::min(origin, job.start_unix_micros());
    }
  }
  Trace trace;
  constexpr uint64_t kFirstCachedTrack = 10'000;
  uint64_t cached_track = kFirstCachedTrack;
  // Requests that were merged have the same jobs.
  std::set<std::pair<uint32_t, int64_t>> seen;
  for (const Compiled& compiled : results) {
    const v1::Result& result = compiled.result;
    const std::string label = compiled.input + " for " + result.target();
    for (const v1::JobTrace& job : result.jobs()) {
      if (!seen.emplace(job.worker(), job.start_unix_micros()).second) continue;
      trace.addJob(job.name() + ": " + label, job, origin, "worker " + std::to_string(job.worker()),
                   job.worker() + 1);
    }
    if (result.jobs().empty() && !result.passes().empty()) {
      v1::JobTrace earlier;
      earlier.set_seconds(result.seconds());
      *earlier.mutable_passes() = result.passes();
      trace.addJob(label, earlier, 0, "cached", cached_track++);
    }
  }
  return dump(std::move(trace).finish());
}

}  // namespace passmill::cli
