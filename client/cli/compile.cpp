#include "client/cli/compile.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "client/cli/json.h"
#include "client/cli/output_files.h"
#include "client/cli/report.h"
#include "client/saved_request.h"
#include "support/files.h"
#include "support/large_strings.h"
#include "support/request_file.h"
#include "support/results.h"
#include "support/text.h"
#include "support/unique_fd.h"

namespace passmill::cli {
namespace {

// An input larger than this is worth asking the daemon for its limit.
constexpr size_t kSmallInputBytes = size_t{4} << 20;

// OUT_OF_RANGE if the input is past the daemon's limit, which then is in `limit`.
absl::StatusOr<std::string> readInput(Client& client, const std::string& path, uint64_t& limit) {
  const UniqueFd fd(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string contents;
  struct stat status{};
  bool read = fd && fstat(fd.get(), &status) == 0;
  // A pipe has no size.
  const bool known_large = std::cmp_greater_equal(status.st_size, kSmallInputBytes);
  if (read && !known_large) read = readAll(fd.get(), contents, kSmallInputBytes);
  if (read && (known_large || contents.size() == kSmallInputBytes)) {
    const auto daemon = client.describe();
    if (!daemon.ok()) return daemon.status();
    limit = daemon->limits().input_bytes();
    if (std::cmp_less_equal(status.st_size, limit)) {
      reserveLarge(contents, status.st_size + 1);
      read = readAll(fd.get(), contents, limit + 1);
    }
    if (std::cmp_greater(status.st_size, limit) || contents.size() > limit) {
      return absl::OutOfRangeError(path + ": " + inputTooLarge(limit).diagnostics(0).message());
    }
  }
  if (!read) return absl::InvalidArgumentError("cannot read " + path + ": " + lastError());
  return contents;
}

// One input's request and what came of it.
struct Exchange {
  v1::CompileRequest request;
  absl::StatusOr<v1::CompileResponse> response;
};

class Run {
 public:
  Run(Client& client, CompileCommand command)
      : client_(client),
        command_(std::move(command)),
        files_(command_.output, allInputs(),
               command_.bundle ||
                   (command_.inputs.size() == 1 && command_.request.targets_size() <= 1)) {}

  ExitStatus execute() {
    absl::Status status = prepare();
    if (status.ok()) compileAll();
    if (status.ok() && command_.bundle && exit_status_ == kCompiled) status = writeBundle();
    if (status.ok() && !command_.trace.empty()) {
      status = writeOutput(command_.trace, resultsAsTrace(results_));
    }
    if (!status.ok()) fail(status);
    if (command_.json) print(stdout, resultsAsJson(results_, error_));
    return exit_status_;
  }

 private:
  [[nodiscard]] std::vector<std::string> allInputs() const {
    std::vector<std::string> all = command_.inputs;
    all.insert(all.end(), command_.libraries.begin(), command_.libraries.end());
    return all;
  }

  void fail(const absl::Status& status) {
    // A daemon that is down is down for every input.
    if (error_ != status.message()) complain(status);
    error_ = std::string(status.message());
    exit_status_ = std::max(exit_status_, exitStatusFor(status));
  }

  absl::Status prepare() {
    if (std::ranges::count(allInputs(), "-") > 1) {
      return absl::InvalidArgumentError("standard input can be read only once");
    }
    if (command_.json && (command_.output == "-" || command_.trace == "-")) {
      return absl::InvalidArgumentError("--json needs standard output for itself");
    }
    if (command_.compress && !command_.bundle) {
      return absl::InvalidArgumentError("--compress is for --emit bundle");
    }
    if (!command_.trace.empty()) {
      absl::Status usable = OutputFiles(command_.trace, allInputs(), true).check(v1::EMIT_BINARY);
      if (!usable.ok()) return usable;
    }
    for (const std::string& path : command_.libraries) {
      uint64_t limit = 0;
      absl::StatusOr<std::string> library = readInput(client_, path, limit);
      if (!library.ok()) return library.status();
      command_.request.mutable_options()->add_libraries(*std::move(library));
    }
    return files_.check(command_.request.options().emit());
  }

  Exchange exchange(const std::string& input, const CallOptions::OnProgress& on_progress) {
    Exchange done{.request = command_.request, .response = v1::CompileResponse()};
    uint64_t limit = 0;
    absl::StatusOr<std::string> contents = readInput(client_, input, limit);
    if (!contents.ok()) {
      done.response = contents.status();
      if (absl::IsOutOfRange(contents.status())) {
        done.response = failedResponse(done.request, inputTooLarge(limit));
      }
      return done;
    }
    if (!command_.replay) {
      done.request.set_module(*std::move(contents));
    } else if (absl::StatusOr<v1::CompileRequest> saved = decodeRequest(*contents); saved.ok()) {
      done.request = *std::move(saved);
      done.request.MergeFrom(command_.request);
      done.request.set_no_cache(true);
    } else {
      done.response = absl::InvalidArgumentError(
          absl::StrCat("cannot replay ", input, ": ", saved.status().message()));
      return done;
    }
    done.request.set_trace(!command_.trace.empty());
    const bool timings = command_.timings || command_.json || done.request.trace();
    done.response = client_.compile(done.request, {.on_progress = on_progress, .timings = timings});
    // A service without the required toolchain is no service.
    if (absl::IsFailedPrecondition(done.response.status())) {
      done.response = absl::UnavailableError(done.response.status().message());
    }
    return done;
  }

  void compileAll() {
    const std::vector<std::string>& inputs = command_.inputs;
    ProgressLine progress;
    if (inputs.size() == 1) {
      const CallOptions::OnProgress show = [&](const v1::CompileStreamResponse::Progress& now) {
        progress.show(
            absl::StrCat("compiling: ", now.jobs_done(), " of ", now.jobs_total(), " jobs"));
      };
      Exchange done = exchange(inputs.front(), progress.enabled() ? show : nullptr);
      progress.clear();
      deliver(inputs.front(), std::move(done));
      return;
    }

    // Enough at once to fill the daemon's workers. More would only spend their timeouts in its
    // queue.
    const auto daemon = client_.stats();
    const size_t at_once = std::min<size_t>(inputs.size(), daemon.ok() ? daemon->workers() + 1 : 1);
    std::vector<std::promise<Exchange>> exchanges(inputs.size());
    std::vector<std::future<Exchange>> futures;
    futures.reserve(inputs.size());
    for (auto& promise : exchanges) futures.push_back(promise.get_future());
    std::atomic<size_t> next = 0;
    std::atomic<size_t> finished = 0;
    std::vector<std::jthread> threads;
    while (threads.size() < at_once) {
      threads.emplace_back([&] {
        for (size_t i = next++; i < inputs.size(); i = next++) {
          exchanges[i].set_value(exchange(inputs[i], nullptr));
          ++finished;
        }
      });
    }
    // In the order of the inputs, so that names and messages are the same on every run.
    for (size_t i = 0; i < inputs.size(); ++i) {
      do {
        progress.show(
            absl::StrCat("compiling: ", finished.load(), " of ", inputs.size(), " inputs"));
      } while (futures[i].wait_for(std::chrono::milliseconds(100)) != std::future_status::ready);
      progress.clear();
      deliver(inputs[i], futures[i].get());
    }
  }

  void deliver(const std::string& input, Exchange done) {
    if (!done.response.ok()) {
      fail(done.response.status());
      const v1::CompileResponse refused =
          failedResponse(done.request, failedResult(v1::OUTCOME_ERROR, error_));
      for (const v1::Result& result : refused.results())
        results_.push_back({input, result, "", ""});
      return;
    }
    const std::string_view module = done.request.module();
    for (v1::Result& result : *done.response->mutable_results()) {
      Compiled& compiled = results_.emplace_back(input, std::move(result), "", "");
      print(stderr, formatDiagnostics(compiled, command_.replay ? "" : module,
                                      done.request.targets_size() > 1));
      if (!command_.json) {
        print(stderr, printable(compiled.result.ptxas_log()));
        print(reportStream(), printable(compiled.result.printed_ir()));
      }
      if (compiled.result.outcome() != v1::OUTCOME_OK) {
        exit_status_ = std::max(exit_status_, kNotCompiled);
        saveIfWorthReplaying(compiled, done.request);
      } else if (!command_.bundle) {
        write(compiled, done.request.options().emit());
      }
      describe(compiled);
    }
  }

  void write(Compiled& compiled, v1::Emit emit) {
    absl::StatusOr<std::string> path = files_.write(compiled, emit);
    std::string().swap(*compiled.result.mutable_output());
    if (path.ok()) {
      compiled.output = *std::move(path);
    } else {
      fail(path.status());
      compiled.result.set_outcome(v1::OUTCOME_ERROR);
      addDiagnostic(compiled.result, v1::SEVERITY_ERROR, error_);
    }
  }

  void saveIfWorthReplaying(Compiled& compiled, const v1::CompileRequest& request) const {
    // A result without a key never reached a worker.
    const v1::Result& result = compiled.result;
    const bool stopped = result.outcome() == v1::OUTCOME_CRASH ||
                         result.outcome() == v1::OUTCOME_TIMEOUT ||
                         (result.outcome() == v1::OUTCOME_LIMIT && !result.key().empty());
    if (!stopped || command_.replay) return;
    v1::CompileRequest one = request;
    one.clear_targets();
    if (!result.target().empty()) one.add_targets(result.target());
    const auto path = saveRequest(one);
    if (path.ok()) compiled.saved_request = *path;
    print(stderr, printable(absl::StrCat(
                      compiled.input, ": note: ",
                      path.ok() ? "to run this request again: passmill replay " + path->native()
                                : std::string(path.status().message()),
                      "\n")));
  }

  void describe(const Compiled& compiled) const {
    const bool detailed = command_.timings || command_.verbose;
    // Without -o, the user does not know where the output went.
    const bool unnamed = command_.output.empty() && !compiled.output.empty() && !command_.json;
    if (!detailed && !unnamed) return;
    std::string text = formatSummary(compiled);
    if (detailed) text += formatKernels(compiled.result) + formatLaunches(compiled.result);
    if (command_.timings) {
      text += "\n" + formatTimings(compiled.result.passes(), compiled.result.seconds()) +
              formatStages(compiled.result) + "\n";
    }
    print(reportStream(), text);
  }

  // Standard output, unless that carries something else.
  [[nodiscard]] std::FILE* reportStream() const {
    return command_.json || command_.output == "-" || command_.trace == "-" ? stderr : stdout;
  }

  absl::Status writeBundle() {
    v1::BundleRequest request;
    request.set_compress(command_.compress);
    for (Compiled& compiled : results_) {
      v1::BundleRequest::Entry& entry = *request.add_entries();
      entry.set_target(compiled.result.target());
      entry.set_binary(std::move(*compiled.result.mutable_output()));
    }
    CallOptions options;
    if (const double seconds = command_.request.timeout_seconds(); seconds > 0) {
      options.deadline = absl::ToChronoTime(absl::Now() + absl::Seconds(seconds));
    }
    const absl::StatusOr<std::string> bundle = client_.bundle(request, options);
    if (absl::IsDeadlineExceeded(bundle.status())) {
      return absl::OutOfRangeError("the bundle was not made in time");
    }
    const auto path = bundle.ok() ? files_.writeBundle(results_.front(), *bundle) : bundle;
    if (!path.ok()) return path.status();
    for (Compiled& compiled : results_) compiled.output = *path;
    if (command_.output.empty() && !command_.json) print(stdout, printable(*path) + "\n");
    return absl::OkStatus();
  }

  Client& client_;
  CompileCommand command_;
  OutputFiles files_;
  std::vector<Compiled> results_;
  std::string error_;
  ExitStatus exit_status_ = kCompiled;
};

}  // namespace

ExitStatus runCompile(Client& client, CompileCommand command) {
  return Run(client, std::move(command)).execute();
}

}  // namespace passmill::cli
