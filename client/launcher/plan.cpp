// For each architecture the driver runs a device compile, and then lld (AMD) or ptxas (NVIDIA). A
// bundler joins the binaries, and the host compile embeds the bundle. Any other shape runs locally.
#include "client/launcher/plan.h"

#include <algorithm>
#include <array>

#include "client/launcher/device_flags.h"
#include "client/launcher/local_runs.h"

namespace passmill::launcher {
namespace {

bool isCompile(const Command& job) { return job.size() > 1 && job[1] == "-cc1"; }

bool isLink(const Command& job) {
  const std::string program = programOf(job);
  return program == "ld" || program.starts_with("ld.") || program.ends_with("-ld") ||
         program == "clang-linker-wrapper";
}

bool isBundler(const Command& job) {
  return programOf(job) == "fatbinary" || programOf(job) == "clang-offload-bundler";
}

absl::Status checkKind(const DriverAnswer& driver) {
  const std::vector<Command>& jobs = driver.jobs;
  if (!jobs.empty() && isLink(jobs.back()) && !has(driver.words, "-c")) {
    return runLocally(kLink, "the command links");
  }
  const auto device = std::ranges::find_if(jobs, isDeviceCompile);
  if (device == jobs.end() || has(*device, "-E") || has(*device, "-Eonly") ||
      has(*device, "-fsyntax-only")) {
    return runLocally(kNoDeviceCode, "the command generates no device code");
  }
  if (has(*device, "-fgpu-rdc"))
    return runLocally(kRelocatable, "-fgpu-rdc links device code later");
  return absl::OkStatus();
}

// The host side keeps the driver's ID, which is a hash of paths, so that its symbols differ between
// files. Without -fgpu-rdc nothing ties the two sides' IDs together, and the device side's must not
// differ between checkouts.
void stabilizeId(Command& job, const DriverAnswer& driver) {
  const auto isId = [](const std::string& word) { return word.starts_with("-cuid="); };
  if (std::ranges::any_of(driver.words, isId)) return;
  std::ranges::replace_if(job, isId, "-cuid=" + valueOf(job, "-main-file-name"));
}

void cutAtIr(DeviceStep& step, const Command& compile) {
  Command& job = step.front_end = compile;
  setValue(job, "-o", step.ir_file);
  std::erase_if(job, [](const std::string& word) {
    return word == "-emit-obj" || word == "-S" || word == "-sys-header-deps" || word == "-MP";
  });
  // The last -dependency-file wins.
  job.insert(job.end(), {"-emit-llvm", "-disable-llvm-passes", "-dependency-file",
                         step.dependency_file, "-MT", "device"});
}

absl::StatusOr<DeviceStep> planDevice(const Command& compile, const Command& last_step,
                                      const DriverAnswer& driver, const std::string& stem) {
  DeviceStep step;
  const std::string object = valueOf(compile, "-o");
  const bool nvidia = programOf(last_step) == "ptxas";
  if ((!nvidia && programOf(last_step) != "lld") || !has(last_step, object) ||
      !has(compile, nvidia ? "-S" : "-emit-obj")) {
    return runLocally(kUnknownFlag, "the device code does not become a binary in the usual way");
  }
  absl::Status status = translateCompile(compile, step.request);
  status.Update(nvidia ? translatePtxas(last_step, object, step.request)
                       : checkLld(last_step, object));
  if (!status.ok()) return status;

  step.ir_file = stem + ".ll";
  step.dependency_file = stem + ".d";
  cutAtIr(step, compile);
  stabilizeId(step.front_end, driver);
  step.binary_file = valueOf(last_step, nvidia ? "--output-file" : "-o");
  // With --offload-device-only it is the user's, and may be a device such as /dev/null.
  std::error_code error;
  if (const auto kind = std::filesystem::symlink_status(step.binary_file, error);
      std::filesystem::exists(kind) && !std::filesystem::is_regular_file(kind)) {
    return runLocally(kUnknownFlag, step.binary_file.native() + " is not a plain file");
  }
  if (!nvidia) return step;
  step.ptxas = last_step.front();
  step.ptx_file = object;
  step.request.mutable_options()->set_keep_ptx(std::ranges::any_of(driver.jobs, [&](auto& job) {
    return isBundler(job) &&
           std::ranges::any_of(job, [&](const auto& word) { return word.ends_with("=" + object); });
  }));
  return step;
}

}  // namespace

bool isDeviceCompile(const Command& job) { return isCompile(job) && has(job, "-fcuda-is-device"); }

absl::StatusOr<Plan> makePlan(const DriverAnswer& driver, const std::filesystem::path& folder) {
  if (absl::Status status = checkKind(driver); !status.ok()) return status;
  Plan plan;
  std::span<const Command> jobs = driver.jobs;
  for (; jobs.size() >= 2 && isDeviceCompile(jobs[0]); jobs = jobs.subspan(2)) {
    absl::StatusOr<DeviceStep> step =
        planDevice(jobs[0], jobs[1], driver, folder / std::to_string(plan.devices.size()));
    if (!step.ok()) return step.status();
    plan.devices.push_back(*std::move(step));
  }
  if (!jobs.empty() && isBundler(jobs.front())) {
    plan.bundler = jobs.front();
    jobs = jobs.subspan(1);
  }
  constexpr std::string_view kEmbed = "-fcuda-include-gpubinary";
  if (jobs.size() == 1 && isCompile(jobs.front()) && has(jobs.front(), kEmbed)) {
    plan.bundle_file = valueOf(jobs.front(), kEmbed);
    setValue(plan.host.emplace(jobs.front()), kEmbed, "/dev/stdin");
  } else if (!jobs.empty()) {
    return runLocally(kUnknownFlag, "the command is not one source compiled in the usual steps");
  }
  return plan;
}

}  // namespace passmill::launcher
