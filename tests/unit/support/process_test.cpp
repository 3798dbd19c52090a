#include "support/process.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <array>
#include <future>
#include <thread>

#include "support/files.h"
#include "support/unique_fd.h"

namespace passmill {
namespace {

using testing::HasSubstr;

struct Pipe {
  Pipe() {
    std::array ends = {-1, -1};
    EXPECT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
    read_end = UniqueFd(ends[0]);
    write_end = UniqueFd(ends[1]);
  }

  // Returns once no other process can write.
  std::string drain() {
    write_end = UniqueFd();
    std::string text;
    readAll(read_end.get(), text);
    return text;
  }

  UniqueFd read_end;
  UniqueFd write_end;
};

std::vector<std::string> shell(const std::string& script) { return {"/bin/sh", "-c", script}; }

std::string printedBy(ProcessSpec spec) {
  Pipe output;
  spec.descriptors[STDOUT_FILENO] = output.write_end.get();
  const Process process = Process::start(spec);
  EXPECT_TRUE(process) << lastError();
  return output.drain();
}

// Returns when the script has printed something.
Process startedAndReady(ProcessSpec spec, Pipe& output) {
  spec.descriptors[STDOUT_FILENO] = output.write_end.get();
  Process process = Process::start(spec);
  output.write_end = UniqueFd();
  std::string first;
  readAll(output.read_end.get(), first, 1);
  return process;
}

TEST(Process, ReportsItsExitCodeOrItsSignal) {
  EXPECT_TRUE(Process::start({.arguments = shell("exit 0")}).wait().ok());
  const ProcessStatus exited = Process::start({.arguments = shell("exit 3")}).wait();
  EXPECT_EQ(exited.code, 3);
  EXPECT_EQ(exited.signal, 0);
  const ProcessStatus killed = Process::start({.arguments = shell("kill -KILL $$")}).wait();
  EXPECT_EQ(killed.signal, SIGKILL);
  EXPECT_FALSE(killed.ok());
}

TEST(Process, OneThatCannotStartSaysWhyAndLeavesNoZombie) {
#if __has_feature(thread_sanitizer)
  GTEST_SKIP() << "ThreadSanitizer turns vfork into fork, so the failure shows as exit code 127";
#endif
  const auto cause = [](const ProcessSpec& spec) { return Process::start(spec) ? 0 : errno; };
  const std::optional<std::string> children = readFile("/proc/thread-self/children");
  EXPECT_EQ(cause({.arguments = {"/no/such/program"}}), ENOENT);
  EXPECT_EQ(cause({.arguments = {"/etc/passwd"}}), EACCES);
  EXPECT_EQ(cause({.arguments = shell(":"), .folder = "/etc/passwd"}), ENOTDIR);
  EXPECT_EQ(cause({.arguments = shell(":"), .descriptors = {{STDIN_FILENO, -1}}}), EBADF);
  EXPECT_EQ(readFile("/proc/thread-self/children"), children);
}

TEST(Process, IsFoundOnThePathOnlyIfAsked) {
  EXPECT_EQ(printedBy({.arguments = {"echo", "a b", ""}, .search_path = true}), "a b \n");
  EXPECT_FALSE(Process::start({.arguments = {"true"}}).wait().ok());
}

TEST(Process, HasTheEnvironmentAndTheFolderThatItIsGiven) {
  EXPECT_THAT(printedBy({.arguments = {"/usr/bin/env"}}), HasSubstr("PATH="));
  EXPECT_EQ(printedBy({.arguments = {"/usr/bin/env"}, .environment = {{"A=1"}}}), "A=1\n");
  EXPECT_EQ(printedBy({.arguments = {"/usr/bin/env"}, .environment = std::vector<std::string>()}),
            "");
  EXPECT_EQ(printedBy({.arguments = {"/bin/pwd"}, .folder = "/proc"}), "/proc\n");
}

TEST(Process, DescriptorsCanTradePlacesOrKeepThem) {
  const std::array files = {UniqueFd(memfd_create("a", MFD_CLOEXEC)),
                            UniqueFd(memfd_create("b", MFD_CLOEXEC)),
                            UniqueFd(memfd_create("c", MFD_CLOEXEC))};
  ProcessSpec spec{.arguments = {"readlink"}, .search_path = true};
  for (const UniqueFd& file : files) {
    spec.arguments.push_back("/proc/self/fd/" + std::to_string(file.get()));
  }
  spec.descriptors = {{files[0].get(), files[1].get()},
                      {files[1].get(), files[0].get()},
                      {files[2].get(), files[2].get()}};
  EXPECT_EQ(printedBy(spec), "/memfd:b (deleted)\n/memfd:a (deleted)\n/memfd:c (deleted)\n");
}

TEST(Process, OtherDescriptorsAreClosedIfAsked) {
  const UniqueFd inheritable(memfd_create("kept", 0));
  ProcessSpec spec{.arguments = {"readlink", "/proc/self/fd/" + std::to_string(inheritable.get())},
                   .search_path = true};
  EXPECT_THAT(printedBy(spec), HasSubstr("kept"));
  spec.close_others = true;
  EXPECT_EQ(printedBy(spec), "");
}

TEST(Process, CanLeadAGroupOrASession) {
  using enum ProcessSpec::Group;
  for (const ProcessSpec::Group group : {kInherited, kOwn, kOwnSession}) {
    Pipe output;
    const Process process =
        startedAndReady({.arguments = shell("echo; exec sleep 60"), .group = group}, output);
    EXPECT_EQ(getpgid(process.id()), group == kInherited ? getpgid(0) : process.id());
    EXPECT_EQ(getsid(process.id()), group == kOwnSession ? process.id() : getsid(0));
  }
}

TEST(Process, KeepsOnlyTheIgnoredSignalsThatAUserMeant) {
  const auto has = [](const std::string& status, const std::string& set, int signal) {
    const std::string digits = status.substr(status.find(set) + set.size());
    return ((std::stoull(digits, nullptr, 16) >> (signal - 1)) & 1) != 0;
  };
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
  const auto hangup = std::signal(SIGHUP, SIG_IGN);
  const auto pipe = std::signal(SIGPIPE, SIG_IGN);
  ProcessSpec spec{.arguments = {"/bin/cat", "/proc/self/status"}};
  const std::string usual = printedBy(spec);
  spec.reset_ignored_signals = true;
  const std::string reset = printedBy(spec);
  const std::string ours = readFile("/proc/thread-self/status").value_or("");
  std::signal(SIGHUP, hangup);
  std::signal(SIGPIPE, pipe);
  pthread_sigmask(SIG_UNBLOCK, &blocked, nullptr);

  EXPECT_FALSE(has(usual, "SigBlk:", SIGUSR1));
  EXPECT_FALSE(has(usual, "SigIgn:", SIGPIPE));
  EXPECT_TRUE(has(usual, "SigIgn:", SIGHUP));
  EXPECT_FALSE(has(reset, "SigIgn:", SIGHUP));
  EXPECT_TRUE(has(ours, "SigBlk:", SIGUSR1));
  EXPECT_FALSE(has(ours, "SigBlk:", SIGUSR2));
  EXPECT_TRUE(has(ours, "SigIgn:", SIGPIPE));
}

TEST(Process, RunsUntilItIsKilledAndThenKeepsItsStatus) {
  Process process = Process::start({.arguments = {"/bin/sleep", "60"}});
  EXPECT_FALSE(process.poll());
  process.kill(SIGKILL);
  EXPECT_EQ(process.wait().signal, SIGKILL);
  EXPECT_EQ(process.poll().value_or(ProcessStatus{}).signal, SIGKILL);
}

TEST(Process, GetsItsStopSignalAndIsAwaitedWhenItIsDestroyed) {
  Pipe output;
  const pid_t id = startedAndReady({.arguments = shell("trap 'echo stopped; exit' TERM; printf .; "
                                                       "while :; do sleep 0.01; done"),
                                    .stop_signal = SIGTERM},
                                   output)
                       .id();
  EXPECT_EQ(waitpid(id, nullptr, WNOHANG), -1);
  EXPECT_EQ(output.drain(), "stopped\n");
}

TEST(Process, TakesItsOwnGroupWithIt) {
  Pipe output;
  startedAndReady({.arguments = shell("(printf .; sleep 5; echo survived) & wait"),
                   .group = ProcessSpec::Group::kOwn},
                  output);
  EXPECT_EQ(output.drain(), "");
}

TEST(Process, CanEndWithTheThreadThatStartedIt) {
  Pipe output;
  const ProcessSpec spec{.arguments = shell("echo; exec sleep 5"), .stop_with_thread = true};
  Process process =
      std::async(std::launch::async, [&] { return startedAndReady(spec, output); }).get();
  EXPECT_EQ(process.wait().signal, SIGKILL);
}

TEST(Process, ManyThreadsStartThemAtOnce) {
  std::vector<std::jthread> threads(8);
  for (size_t index = 0; index < threads.size(); ++index) {
    threads[index] = std::jthread([word = std::to_string(index)] {
      for (int round = 0; round < 10; ++round) {
        EXPECT_EQ(printedBy({.arguments = {"/bin/echo", "-n", word}}), word);
      }
    });
  }
}

TEST(ProcessDeathTest, CanReplaceThisOne) {
  EXPECT_EXIT(replaceProcess({.arguments = shell("exit $CODE"), .environment = {{"CODE=7"}}}),
              testing::ExitedWithCode(7), "");
}

}  // namespace
}  // namespace passmill
