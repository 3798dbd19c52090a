#include "client/launcher/execution.h"

#include <sched.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <future>
#include <semaphore>

#include "client/launcher/dependencies.h"
#include "client/launcher/local_runs.h"
#include "client/launcher/stable_ir.h"
#include "support/files.h"

namespace passmill::launcher {
namespace {

// A service that takes longer to describe itself is not worth waiting for.
constexpr auto kPatience = std::chrono::seconds(5);
constexpr const char* kStockMath = "stock-math";

int leadingNumber(std::string_view text) {
  int number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

int majorVersion(const v1::DescribeResponse& service, const std::string& name) {
  const auto found = std::ranges::find(service.components(), name, &v1::Component::name);
  return found == service.components().end() ? 0 : leadingNumber(found->version());
}

// Beside the one that this thread is on. Negative if threads are waiting for a CPU.
int idleCpus() {
  cpu_set_t cpus{};
  sched_getaffinity(0, sizeof cpus, &cpus);
  std::ifstream load("/proc/loadavg");
  double average = 0;
  int running = 0;
  return load >> average >> average >> average >> running ? CPU_COUNT(&cpus) - running : -1;
}

absl::Status fileFault(const std::filesystem::path& file) {
  return runLocally(kSystem, file.native() + ": " + lastError());
}

absl::Status write(const std::filesystem::path& file, std::string_view contents) {
  return replaceFile(file, contents, 0666) ? absl::OkStatus() : fileFault(file);
}

bool isSilenced(const v1::Diagnostic& warning, const Command& job) {
  const auto last = std::find_if(job.rbegin(), job.rend(), [](const std::string& word) {
    return word.starts_with("-W") && word.ends_with("pass-failed");
  });
  return has(job, "-w") || (last != job.rend() && *last == "-Wno-pass-failed" &&
                            warning.message().find("loop not ") != std::string::npos);
}

// Returns what ptxas would have printed. A message of LLVM's only Clang can place in the source,
// and weigh by the -W flags.
absl::StatusOr<std::string> checkResult(const v1::Result& result, const Command& job) {
  for (const v1::Diagnostic& diagnostic : result.diagnostics()) {
    if (diagnostic.severity() == v1::SEVERITY_ERROR) {
      return runLocally(kRefused, result.target() + ": " + diagnostic.message());
    }
  }
  if (result.outcome() != v1::OUTCOME_OK) return runLocally(kRefused, result.target());
  constexpr std::string_view kPtxas = "ptxas: ";
  std::string warnings;
  for (const v1::Diagnostic& diagnostic : result.diagnostics()) {
    if (diagnostic.message().starts_with(kPtxas)) {
      warnings += "ptxas warning : " + diagnostic.message().substr(kPtxas.size()) + "\n";
    } else if (!isSilenced(diagnostic, job)) {
      return runLocally(kDiagnostics, diagnostic.message());
    }
  }
  return result.ptxas_log().empty() ? warnings : result.ptxas_log();
}

absl::StatusOr<std::string> compileOnService(Client& client, const DeviceStep& step,
                                             const std::stop_token& stop) {
  v1::CompileRequest request = step.request;
  const std::optional<std::string> ir = readFile(step.ir_file);
  if (!ir) return fileFault(step.ir_file);
  request.set_module(stableIr(*ir));
  const absl::StatusOr<v1::CompileResponse> response = client.compile(request, {.stop = stop});
  if (absl::IsInvalidArgument(response.status())) {
    return runLocally(kUnknownFlag, std::string(response.status().message()));
  }
  if (!response.ok()) return response.status();
  const v1::Result& result = response->results(0);
  absl::StatusOr<std::string> printed = checkResult(result, step.front_end);
  if (!printed.ok()) return printed;

  const std::string_view output = result.output();
  const size_t end = std::min(result.has_ptx() ? result.ptx().offset() : SIZE_MAX, output.size());
  absl::Status status = write(step.binary_file, output.substr(0, end));
  if (result.has_ptx()) status.Update(write(step.ptx_file, output.substr(end)));
  if (!status.ok()) return status;
  return printed;
}

absl::Status completeDependencies(const Plan& plan, const Command& host) {
  const std::filesystem::path file = valueOf(host, "-dependency-file");
  std::error_code error;
  if (!std::filesystem::is_regular_file(file, error)) return absl::OkStatus();
  std::vector<std::string> devices;
  devices.reserve(plan.devices.size());
  for (const DeviceStep& step : plan.devices) {
    devices.push_back(readFile(step.dependency_file).value_or(""));
  }
  const std::optional<std::string> rules = readFile(file);
  if (!rules) return fileFault(file);
  const std::string merged = mergeDependencies(*rules, devices, has(host, "-MP"));
  return merged == *rules ? absl::OkStatus() : write(file, merged);
}

class Execution {
 public:
  Execution(Client& client, const Plan& plan) : client_(client), plan_(plan) {}

  absl::StatusOr<std::string> run() {
    std::vector<std::future<absl::StatusOr<std::string>>> devices;
    for (const DeviceStep& step : plan_.devices) {
      waitForCpu();
      if (failed_.stop_requested()) break;
      devices.push_back(std::async(std::launch::async, [&] { return runDevice(step); }));
    }
    std::optional<RunningCommand> host;
    if (plan_.host && !failed_.stop_requested()) waitForCpu();
    if (plan_.host && !failed_.stop_requested()) host.emplace(*plan_.host);

    for (auto& device : devices) note(device.get());
    if (status_.ok() && plan_.bundler) note(RunningCommand(*plan_.bundler).finish());
    if (status_.ok() && plan_.host && host) {
      const std::optional<std::string> bundle = readFile(plan_.bundle_file);
      note(bundle ? host->finish(*bundle) : fileFault(plan_.bundle_file));
      if (status_.ok()) status_ = completeDependencies(plan_, *plan_.host);
    }
    if (!status_.ok()) return status_;
    return printed_;
  }

 private:
  // The build tool has given this command one CPU. It takes more only while they are idle, and then
  // twice as many, since three front ends finish sooner on two CPUs together than two and then one.
  void waitForCpu() {
    while (!cpus_.try_acquire_for(std::chrono::milliseconds(20))) {
      // This thread is about to sleep, so its own CPU counts.
      if (const int idle = idleCpus() + 1; idle > 0) cpus_.release(2 * idle);
    }
  }

  absl::StatusOr<std::string> runDevice(const DeviceStep& step) {
    absl::StatusOr<std::string> printed = RunningCommand(step.front_end).finish();
    if (!printed.ok()) failed_.request_stop();
    cpus_.release();
    if (!printed.ok()) return printed;
    absl::StatusOr<std::string> log = compileOnService(client_, step, failed_.get_token());
    if (log.ok()) return *printed + *log;
    // After a warning, the other architectures are worth having in the cache: it will come again.
    if (&reasonOf(log.status()) != &kDiagnostics) failed_.request_stop();
    return log;
  }

  void note(const absl::StatusOr<std::string>& printed) {
    if (printed.ok()) {
      printed_ += *printed;
    } else if (status_.ok() || absl::IsCancelled(status_)) {
      status_ = printed.status();
    }
  }

  Client& client_;
  const Plan& plan_;
  std::counting_semaphore<> cpus_{1};
  std::stop_source failed_;
  absl::Status status_;
  std::string printed_;
};

}  // namespace

absl::Status checkService(Client& client, const DriverAnswer& driver, Plan& plan) {
  CallOptions options;
  if (!client.isPrivate()) options.deadline = std::chrono::system_clock::now() + kPatience;
  const absl::StatusOr<v1::DescribeResponse> service = client.describe(options);
  if (!service.ok()) return service.status();
  if (client.requiredToolchain().empty()) {
    for (DeviceStep& step : plan.devices) step.request.set_require_toolchain(service->toolchain());
  }
  // The arithmetic must not depend on whether the command ran locally. A service that does not
  // know this option has no other math.
  if (std::ranges::count(service->backend_options(), kStockMath, &v1::BackendOption::name) > 0) {
    for (DeviceStep& step : plan.devices)
      step.request.mutable_options()->add_backend_options(kStockMath);
  }
  if (const int llvm = majorVersion(*service, "LLVM"); driver.clang_major > llvm) {
    return runLocally(kNewerClang, "Clang is version " + std::to_string(driver.clang_major) +
                                       ", and the service has LLVM " + std::to_string(llvm));
  }
  const std::string& ptxas = plan.devices.front().ptxas;
  if (ptxas.empty()) return absl::OkStatus();
  constexpr std::string_view kRelease = "release ";
  const std::string version = RunningCommand({ptxas, "--version"}).finish().value_or("");
  const size_t at = version.find(kRelease);
  const int own = at == std::string::npos ? 0 : leadingNumber(version.substr(at + kRelease.size()));
  const int theirs = majorVersion(*service, "ptxas");
  if (own == theirs && own != 0) return absl::OkStatus();
  return runLocally(kOtherPtxas, "ptxas is of CUDA " + std::to_string(own) +
                                     ", and the service has " +
                                     (theirs == 0 ? "none" : "that of " + std::to_string(theirs)));
}

absl::StatusOr<std::string> execute(Client& client, const Plan& plan) {
  return Execution(client, plan).run();
}

}  // namespace passmill::launcher
