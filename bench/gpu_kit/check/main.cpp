// The kit's one command. It runs what manifest.json lists for this machine's devices.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>

#include "bench/gpu_kit/check/devices.h"
#include "bench/gpu_kit/check/report.h"
#include "bench/gpu_kit/check/run.h"

namespace gpu_kit {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Buffer, name, floats, tolerance, repeat, suffix, before, after)

namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

class Scratch {
 public:
  Scratch() : path_(fs::absolute(fs::temp_directory_path()) / "passmill-check-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr)
      throw std::runtime_error("cannot make " + path_ + ": " + std::strerror(errno));
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] fs::path path() const { return path_; }

 private:
  std::string path_;
};

class Check {
 public:
  explicit Check(bool timing) : timing_(timing) {
    fs::current_path(fs::read_symlink("/proc/self/exe").parent_path());
    manifest_ = Json::parse(readFile("manifest.json"));
    std::printf("passmill %s, toolchain %.16s\n", text("passmill").c_str(),
                text("toolchain").c_str());
  }

  // Damage to a binary need not change its answers.
  void files() {
    for (const auto& [name, sum] : manifest_.at("files").items()) {
      if (!fs::is_regular_file(name) || sum != checksum(readFile(name)))
        fail("The kit's file " + name + " is damaged or missing");
    }
  }

  void cuda(bool required) {
    const Device device = findCudaDevice();
    if (!isThere("NVIDIA", device, required)) return;
    const std::string named = "NVIDIA: " + device.description;
    if (const int needed = manifest_.at("cuda_major"); device.cuda_major < needed) {
      fail(named + ": the kit needs a driver for CUDA " + std::to_string(needed));
      return;
    }
    // A cubin runs on the later chips of its major version.
    for (int chip = device.chip; chip >= device.chip / 10 * 10; --chip) {
      if (const std::string target = "sm_" + std::to_string(chip); has(target)) {
        runAll(named, target);
        return;
      }
    }
    fail(named + ": the kit has no code for it; give scripts/gpu-kit this target");
  }

  void vulkan(bool required) {
    const Device device =
        has("vulkan") ? findVulkanDevice() : Device{.description = "the kit has no code for it"};
    if (isThere("Vulkan", device, required)) runAll("Vulkan: " + device.description, "vulkan");
  }

  // Returns whether all is well.
  [[nodiscard]] bool summarize() const {
    std::printf("\nSummary\n");
    for (const std::string& line : summary_) std::printf("  %s\n", line.c_str());
    const bool passed = !failed_ && runs_ > 0;
    std::printf("%s%s\n", passed ? "PASSED" : "FAILED", runs_ > 0 ? "" : ": nothing could run");
    return passed;
  }

 private:
  [[nodiscard]] std::string text(const char* key) const { return manifest_.at(key); }
  [[nodiscard]] bool has(const std::string& target) const {
    return manifest_.at("targets").contains(target);
  }

  void fail(std::string why) {
    summary_.push_back(std::move(why));
    failed_ = true;
  }

  bool isThere(const std::string& kind, const Device& device, bool required) {
    if (device.present) return true;
    summary_.push_back(kind + ": NOT CHECKED: " + device.description);
    failed_ |= required || device.broken;
    return false;
  }

  void runAll(const std::string& device, const std::string& target) {
    std::printf("\n%s\n", device.c_str());
    Report report;
    std::vector<Json> runs = manifest_.at("targets").at(target);
    if (!timing_) std::erase_if(runs, [](const Json& run) { return run.contains("timed"); });
    for (const Json& run : runs) report.expect(run.at("group"));
    for (const Json& run : runs) {
      std::string failure;
      try {
        runOne(run, report);
      } catch (const std::exception& error) {
        failure = error.what();
      }
      report.add(run.at("group"), run.at("name"), failure);
    }
    report.printTimes();
    runs_ += report.runs();
    failed_ |= report.failures() > 0;
    summary_.push_back(device + ": " + std::to_string(report.runs() - report.failures()) + " of " +
                       std::to_string(report.runs()) + " runs right, of code for " + target);
  }

  void runOne(const Json& run, Report& report) const {
    std::vector<Word> command;
    for (const Json& word : run.at("command"))
      command.push_back(word.is_string() ? Word(word.get<std::string>()) : word.get<Buffer>());
    const std::string printed = runAndCompare(command, scratch_.path());
    if (const auto timed = run.find("timed"); timed != run.end())
      report.addTime(run.at("name"), timed->at("by"), timed->at("bytes"), std::stod(printed));
  }

  bool timing_;
  Scratch scratch_;
  Json manifest_;
  std::vector<std::string> summary_;
  int runs_ = 0;
  bool failed_ = false;
};

int run(std::set<std::string> words) {
  const bool timing = words.erase("--no-timing") == 0;
  const bool cuda = words.erase("cuda") > 0;
  const bool vulkan = words.erase("vulkan") > 0;
  if (!words.empty()) {
    std::fprintf(stderr, "usage: check [--no-timing] [cuda] [vulkan]\n");
    return words.contains("--help") ? 0 : 2;
  }
  // Drivers would keep what they compile in the home folder, and run that the next time.
  setenv("CUDA_CACHE_DISABLE", "1", 1);
  setenv("__GL_SHADER_DISK_CACHE", "0", 1);
  setenv("MESA_SHADER_CACHE_DISABLE", "true", 1);
  Check check(timing);
  check.files();
  if (cuda || !vulkan) check.cuda(cuda);
  if (vulkan || !cuda) check.vulkan(vulkan);
  return check.summarize() ? 0 : 1;
}

}  // namespace
}  // namespace gpu_kit

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    return gpu_kit::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::printf("FAILED: %s\n", error.what());
    return 1;
  }
}
