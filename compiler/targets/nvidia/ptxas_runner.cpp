// ptxas sets itself up for its flags, and only then reads its input. So a spare is started with the
// last run's flags, and waits at a pipe. But ptxas opens its input a second time at the end, and
// then needs a regular file. So the input's name is a descriptor of the worker, which can change:
//
//   1. The spare starts in the folder /proc/WORKER/fd, with the input 30, which is the pipe.
//   2. The PTX comes. A memory file with it becomes descriptor 30.
//   3. The PTX goes into the pipe too. Whichever of the two the spare opens has all of it.
//
// Any other run starts in /proc/self/fd, with the memory file as its own descriptor 30. The
// arguments are then the same, which matters since a cubin with debug information records them.
// Errors come only from such a run: if the spare fails, for whatever reason, ptxas runs anew.
//
// In a sandbox of namespaces, /proc/self/fd is the worker's for its children too. So there the
// worker holds both files at those numbers, for one ptxas at a time.
#include "compiler/targets/nvidia/ptxas_runner.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace passmill::compiler::nvidia {
namespace {

using namespace llvm;

constexpr const char* kOwnDescriptors = "/proc/self/fd";
// Above any that the worker opens. The first is kPtxasInputName.
constexpr int kInputFd = 30;
constexpr int kOutputFd = 31;
// What a pipe holds. With more PTX than this, the start-up matters little.
constexpr size_t kMaxSpareInputBytes = size_t{64} << 10;
constexpr size_t kMaxHugePagesInputBytes = size_t{256} << 10;

bool childrenSeeOurDescriptors() {
  static const bool part_of_proc = access("/proc/self/stat", F_OK) != 0;
  return part_of_proc;
}

// Empty on failure. std::filesystem would stat the link, which the sandbox forbids.
std::string folderOfOurDescriptors() {
  if (childrenSeeOurDescriptors()) return kOwnDescriptors;
  std::array<char, 16> id{};
  if (readlink("/proc/self", id.data(), id.size() - 1) <= 0) return "";
  return "/proc/" + std::string(id.data()) + "/fd";
}

UniqueFd holdForChildren(const MemoryFile& file, int number) {
  return childrenSeeOurDescriptors() ? UniqueFd(dup3(file.fd(), number, O_CLOEXEC)) : UniqueFd();
}

// With threads or many functions, ptxas holds much memory that it hardly touches. Huge pages would
// make that four times as large, and take longer to clear than the assembling does.
std::vector<std::string> withoutHugePages() {
  std::vector<std::string> variables;
  for (char** each = environ; *each != nullptr; ++each) {
    if (!StringRef(*each).starts_with("GLIBC_TUNABLES=")) variables.emplace_back(*each);
  }
  return variables;
}

}  // namespace

Expected<PtxasRunner::Run> PtxasRunner::run(const Command& command, StringRef ptx,
                                            std::atomic<int>& running_pid) {
  if (ptx.size() > kMaxSpareInputBytes) return runAnew(command, ptx, running_pid);

  std::optional<Run> by_spare;
  if (spare_ && spare_->command == command) {
    by_spare = runSpare(*spare_, ptx, running_pid);
    spare_.reset();
  }
  Expected<Run> run = by_spare ? std::move(*by_spare) : runAnew(command, ptx, running_pid);
  // Jobs that take turns between chips would otherwise waste a spare each.
  if (std::exchange(last_command_, command) == command) startSpare(command);
  return run;
}

Expected<PtxasRunner::Started> PtxasRunner::start(Command command, ProcessSpec spec) {
  auto output = MemoryFile::create();
  if (!output) return output.takeError();
  if (std::ranges::find(command, "--split-compile") != command.end())
    spec.environment = withoutHugePages();
  spec.arguments = std::move(command);
  spec.arguments.insert(
      spec.arguments.end(),
      {std::to_string(kInputFd), "-o", kOwnDescriptors + ("/" + std::to_string(kOutputFd))});
  spec.descriptors[kOutputFd] = output->fd();
  UniqueFd held_output = holdForChildren(*output, kOutputFd);
  auto tool = RunningTool::start(std::move(spec));
  if (!tool) return tool.takeError();
  return Started{std::move(*tool), std::move(*output), std::move(held_output)};
}

Expected<PtxasRunner::Run> PtxasRunner::Started::wait(std::atomic<int>& running_pid) {
  Expected<ToolRun> run = tool.wait(running_pid);
  if (!run) return run.takeError();
  Expected<std::string> cubin = output.read();
  if (!cubin) return cubin.takeError();
  return Run{std::move(*run), std::move(*cubin)};
}

Expected<PtxasRunner::Run> PtxasRunner::runAnew(const Command& command, StringRef ptx,
                                                std::atomic<int>& running_pid) {
  auto input = MemoryFile::create(ptx);
  if (!input) return input.takeError();
  if (childrenSeeOurDescriptors()) spare_.reset();
  const UniqueFd held_input = holdForChildren(*input, kInputFd);
  ProcessSpec spec{
      .arguments = {}, .folder = kOwnDescriptors, .descriptors = {{kInputFd, input->fd()}}};
  if (ptx.size() > kMaxHugePagesInputBytes) spec.environment = withoutHugePages();
  auto started = start(command, std::move(spec));
  if (!started) return started.takeError();
  return started->wait(running_pid);
}

void PtxasRunner::startSpare(const Command& command) {
  spare_.reset();
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return;
  UniqueFd read_end(ends[0]);
  UniqueFd write_end(ends[1]);
  UniqueFd input(dup3(read_end.get(), kInputFd, O_CLOEXEC));
  const std::string folder = folderOfOurDescriptors();
  if (!input || folder.empty()) return;
  if (auto started = expectedToOptional(start(command, {.arguments = {}, .folder = folder}))) {
    spare_.emplace(command, std::move(*started), std::move(input), std::move(read_end),
                   std::move(write_end));
  }
}

std::optional<PtxasRunner::Run> PtxasRunner::runSpare(Spare& spare, StringRef ptx,
                                                      std::atomic<int>& running_pid) {
  const std::optional<MemoryFile> file = expectedToOptional(MemoryFile::create(ptx));
  if (!file || dup3(file->fd(), spare.input.get(), O_CLOEXEC) < 0 ||
      write(spare.write_end.get(), ptx.data(), ptx.size()) != std::ssize(ptx)) {
    return std::nullopt;
  }
  spare.write_end = UniqueFd();
  std::optional<Run> run = expectedToOptional(spare.started.wait(running_pid));
  return run && run->status.ok() ? std::move(run) : std::nullopt;
}

}  // namespace passmill::compiler::nvidia
