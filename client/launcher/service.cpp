#include "client/launcher/service.h"

#include <algorithm>
#include <map>

#include "client/launcher/service_link.h"
#include "support/chunks.h"
#include "support/environment.h"
#include "support/text.h"

namespace passmill::launcher {
namespace {

using Attempt = ServiceLink::Attempt;
using Stage = ServiceLink::Stage;
using Entries = std::vector<std::optional<std::string>>;
using Greeting = absl::StatusOr<v1::GreetResponse>;

v1::Tool nameFor(const toolchain::Tool& tool) {
  v1::Tool name;
  name.set_kind(std::string(nameOf(tool.kind)));
  name.set_digest(storage::toHex(tool.digest));
  return name;
}

v1::Installation installationOf(const toolchain::Tool& tool) {
  v1::Installation place;
  place.set_program(tool.program);
  for (const std::filesystem::path& file : tool.files) place.add_files(file);
  for (const std::filesystem::path& file : tool.system_files) place.add_system_files(file);
  place.mutable_environment()->Assign(tool.environment.begin(), tool.environment.end());
  place.set_stamp(storage::toHex(tool.stamp));
  return place;
}

Greeting greet(ServiceLink& link, Stage stage, const toolchain::Tool* required = nullptr) {
  v1::GreetRequest request;
  request.set_require_toolchain(validUtf8(link.connection().requiredToolchain()));
  if (required != nullptr) *request.mutable_require_tool() = nameFor(*required);
  const auto response = std::make_shared<v1::GreetResponse>();
  absl::Status status = link.call(
      [=](const Attempt& attempt) {
        return attempt.stub.Greet(&attempt.context, request, response.get());
      },
      stage, {}, request.require_tool().digest());
  if (!status.ok()) return status;
  return *response;
}

template <class Request>
void addChunks(std::vector<Request>& messages, std::string_view bytes) {
  sendInChunks(bytes, [&](std::string_view chunk) {
    messages.emplace_back().mutable_chunk()->assign(chunk);
    return true;
  });
}

// Sends the first message, and the others once the daemon has accepted that. `receive` gets every
// answer.
template <class Response, class Request, class Receive>
grpc::Status exchange(const Attempt& attempt, grpc::ClientReaderWriter<Request, Response>& stream,
                      const std::vector<Request>& messages, const Receive& receive) {
  const auto send = [&](const Request& message) {
    attempt.heard();
    return stream.Write(message);
  };
  stream.Write(messages.front());
  Response answer;
  for (bool first = true; stream.Read(&answer); first = false) {
    attempt.heard();
    receive(answer);
    if (first && std::all_of(messages.begin() + 1, messages.end(), send)) stream.WritesDone();
  }
  return stream.Finish();
}

absl::StatusOr<ToolRun> runOf(const v1::Result& result, size_t outputs) {
  const std::string message = result.diagnostics().empty() ? "the service's answer makes no sense"
                                                           : result.diagnostics(0).message();
  if (result.outcome() == v1::OUTCOME_TIMEOUT) return absl::DeadlineExceededError(message);
  if (result.outcome() == v1::OUTCOME_LIMIT) return absl::OutOfRangeError(message);
  v1::ToolOutput output;
  if (result.outcome() == v1::OUTCOME_UNSPECIFIED || !result.diagnostics().empty() ||
      !output.ParseFromString(result.output()) ||
      (output.exit_status() == 0 && std::cmp_not_equal(output.files_size(), outputs))) {
    return absl::InternalError(message);
  }
  return ToolRun{.status = output.exit_status(),
                 .standard_output = std::move(*output.mutable_standard_output()),
                 .standard_error = std::move(*output.mutable_standard_error()),
                 .outputs = {std::make_move_iterator(output.mutable_files()->begin()),
                             std::make_move_iterator(output.mutable_files()->end())},
                 .cached = result.cached()};
}

}  // namespace

class Service::State final : public storage::Store {
 public:
  State(ClientOptions options, v1::Priority priority)
      : options_(std::move(options)), priority_(priority) {}

  ~State() override {
    if (!link_) return;
    link_->close(absl::CancelledError("the command is over")).IgnoreError();
    if (greeting_.valid()) greeting_.wait();
  }

  [[nodiscard]] bool isPrivate() const {
    return options_.server.empty() && settingVariable("PASSMILL_SERVER").empty();
  }

  std::shared_future<Greeting> wake() {
    const std::shared_ptr<ServiceLink> shared = link();
    const std::scoped_lock lock(mutex_);
    if (!greeting_.valid())
      greeting_ = inBackground([shared] { return greet(*shared, Stage::kFirstCall); });
    return greeting_;
  }

  absl::Status offers(const toolchain::Tool& tool) {
    const Greeting answer = wake().get();
    if (!answer.ok()) return answer.status();
    const std::string digest = storage::toHex(tool.digest);
    if (isPrivate() || std::ranges::count(answer->tools(), digest, &v1::Tool::digest) > 0) {
      return absl::OkStatus();
    }
    if (!link()->connection().isBalanced()) return toolchain::notRegistered(tool);

    // Another replica may have it. Asking them all is too slow for every command of a build.
    const std::scoped_lock lock(search_mutex_);
    const auto [search, is_new] = searches_.try_emplace(digest, toolchain::notRegistered(tool));
    if (is_new && !link()->hasNote(digest)) {
      search->second = greet(*link(), Stage::kLater, &tool).status();
      if (absl::IsFailedPrecondition(search->second)) link()->leaveNote(digest);
    }
    return search->second;
  }

  absl::StatusOr<ToolRun> run(const toolchain::Tool& tool, const toolchain::ToolCall& call,
                              const std::string& target, bool use_cache,
                              const std::stop_token& stop) {
    if (absl::Status offered = offers(tool); !offered.ok()) return offered;
    std::vector<v1::RunToolRequest> messages(1);
    v1::RunToolRequest::Start& start = *messages.front().mutable_start();
    *start.mutable_tool() = nameFor(tool);
    if (isPrivate()) *start.mutable_installation() = installationOf(tool);
    start.mutable_arguments()->Assign(call.arguments.begin(), call.arguments.end());
    start.mutable_outputs()->Assign(call.outputs.begin(), call.outputs.end());
    for (const auto& [name, contents] : call.inputs) {
      v1::RunToolRequest::Input& input = *start.add_inputs();
      input.set_name(name);
      input.set_size(contents.size());
    }
    start.set_target(validUtf8(target));
    start.set_no_cache(!use_cache);
    start.set_priority(priority_);
    start.set_require_toolchain(validUtf8(link()->connection().requiredToolchain()));

    for (const toolchain::ToolCall::File& input : call.inputs) addChunks(messages, input.contents);

    const auto result = std::make_shared<v1::Result>();
    const auto receive = [result](v1::RunToolResponse& answer) {
      *result->mutable_output() += answer.chunk();
      if (answer.has_done()) result->MergeFrom(answer.done());
    };
    absl::Status status = link()->call(
        [result, receive, messages = std::move(messages)](const Attempt& attempt) {
          result->Clear();
          return exchange(attempt, *attempt.stub.RunTool(&attempt.context), messages, receive);
        },
        Stage::kLater, stop, storage::toHex(tool.digest));
    if (!status.ok()) return status;
    return runOf(*result, call.outputs.size());
  }

  void count(const v1::CountCommandRequest& request) {
    // A private daemon has no metrics.
    if (isPrivate()) return;
    const auto rpc = [request](const Attempt& attempt) {
      v1::CountCommandResponse response;
      return attempt.stub.CountCommand(&attempt.context, request, &response);
    };
    link()->call(rpc, Stage::kFarewell).IgnoreError();
  }

  // The published entries.

  std::vector<storage::Lookup> get(std::span<const storage::Digest> keys) override {
    constexpr size_t kMaxKeys = 4096;
    const absl::Status greeted = wake().get().status();
    std::vector<storage::Lookup> lookups;
    while (lookups.size() < keys.size()) {
      const auto batch =
          keys.subspan(lookups.size(), std::min(kMaxKeys, keys.size() - lookups.size()));
      absl::StatusOr<Entries> entries = greeted.ok() ? fetch(batch) : greeted;
      if (!entries.ok()) return std::vector<storage::Lookup>(keys.size(), entries.status());
      for (std::optional<std::string>& entry : *entries) {
        lookups.emplace_back(entry ? storage::share(*std::move(entry)) : nullptr);
      }
    }
    return lookups;
  }

  absl::Status put(const storage::Digest& key, storage::Bytes bytes) override {
    const Greeting answer = wake().get();
    if (!answer.ok() || !answer->may_publish()) return answer.status();
    std::vector<v1::PublishRequest> messages(1);
    messages.front().mutable_start()->set_key(storage::toHex(key));
    messages.front().mutable_start()->set_size(bytes->size());
    addChunks(messages, *bytes);
    return link()->call(
        [messages = std::move(messages)](const Attempt& attempt) {
          return exchange(attempt, *attempt.stub.Publish(&attempt.context), messages,
                          [](const v1::PublishResponse&) {});
        },
        Stage::kLater);
  }

  absl::Status remove(std::span<const storage::Digest> /*keys*/) override { return clear(); }

  absl::Status clear() override {
    return absl::PermissionDeniedError("published entries go with 'passmill cache clear'");
  }

 private:
  std::shared_ptr<ServiceLink> link() {
    const std::scoped_lock lock(mutex_);
    if (!link_) link_ = std::make_shared<ServiceLink>(options_);
    return link_;
  }

  absl::StatusOr<Entries> fetch(std::span<const storage::Digest> keys) {
    v1::GetPublishedRequest request;
    for (const storage::Digest& key : keys) request.add_keys(storage::toHex(key));
    const auto entries = std::make_shared<Entries>();
    absl::Status status = link()->call(
        [=](const Attempt& attempt) {
          *entries = Entries(request.keys_size());
          const auto stream = attempt.stub.GetPublished(&attempt.context, request);
          for (v1::GetPublishedResponse piece; stream->Read(&piece); attempt.heard()) {
            if (!piece.has_chunk() || piece.key() >= entries->size()) continue;
            std::optional<std::string>& entry = (*entries)[piece.key()];
            (entry ? *entry : entry.emplace()) += piece.chunk();
          }
          return stream->Finish();
        },
        Stage::kLater);
    if (!status.ok()) return status;
    return std::move(*entries);
  }

  const ClientOptions options_;
  const v1::Priority priority_;

  std::mutex mutex_;
  std::shared_ptr<ServiceLink> link_;
  std::shared_future<Greeting> greeting_;

  std::mutex search_mutex_;
  // By the tool's digest.
  std::map<std::string, absl::Status> searches_;
};

Service::Service(ClientOptions options, v1::Priority priority)
    : state_(std::make_unique<State>(std::move(options), priority)) {}

Service::~Service() = default;

void Service::wake() { state_->wake(); }

bool Service::isPrivate() const { return state_->isPrivate(); }

absl::Status Service::offers(const toolchain::Tool& tool) { return state_->offers(tool); }

absl::StatusOr<ToolRun> Service::run(const toolchain::Tool& tool, const toolchain::ToolCall& call,
                                     const std::string& target, bool use_cache,
                                     const std::stop_token& stop) {
  return state_->run(tool, call, target, use_cache, stop);
}

storage::Store* Service::published() { return isPrivate() ? nullptr : state_.get(); }

void Service::count(std::string_view outcome, std::string_view reason, std::string_view flag) {
  v1::CountCommandRequest request;
  request.set_outcome(validUtf8(outcome));
  request.set_reason(validUtf8(reason));
  request.set_flag(validUtf8(flag));
  state_->count(request);
}

}  // namespace passmill::launcher
