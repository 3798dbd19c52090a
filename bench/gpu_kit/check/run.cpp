#include "bench/gpu_kit/check/run.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <sstream>

namespace gpu_kit {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kSecondsForOneRun = 120;
// It follows each buffer, and shows a write past the end.
const std::string kFence(1024, '\xA5');

void writeBuffer(const Buffer& buffer, const fs::path& path) {
  const std::string tile = readFile(buffer.before);
  std::ofstream file(path, std::ios::binary);
  for (size_t copy = 0; copy < buffer.repeat; ++copy) file << tile;
  if (!(file << kFence << std::flush)) throw std::runtime_error("cannot write " + path.string());
}

bool agree(const Buffer& buffer, uint32_t got, uint32_t right) {
  if (got == right || !buffer.floats) return got == right;
  const double expected = std::bit_cast<float>(right);
  return std::abs(std::bit_cast<float>(got) - expected) <=
         buffer.tolerance * (1 + std::abs(expected));
}

std::string shown(const Buffer& buffer, uint32_t bits) {
  if (!buffer.floats) return std::to_string(std::bit_cast<int32_t>(bits));
  std::ostringstream text;
  text.precision(9);
  text << std::bit_cast<float>(bits);
  return text.str();
}

void compare(const Buffer& buffer, const fs::path& path) {
  const std::string got = readFile(path);
  const std::string right = readFile(buffer.after.empty() ? buffer.before : buffer.after);
  const size_t size = right.size() * buffer.repeat;
  if (got.size() != size + kFence.size())
    throw std::runtime_error(buffer.name + " and its right answer differ in size");
  if (!got.ends_with(kFence)) throw std::runtime_error("it wrote past the end of " + buffer.name);
  if (buffer.after.empty()) return;

  const auto element = [](const std::string& bytes, size_t index) {
    uint32_t bits = 0;
    std::memcpy(&bits, &bytes[4 * index], sizeof bits);
    return bits;
  };
  size_t wrong = 0;
  std::string first;
  for (size_t i = 0; i < size / 4; ++i) {
    const uint32_t expected = element(right, i % (right.size() / 4));
    if (agree(buffer, element(got, i), expected) || wrong++ > 0) continue;
    first = buffer.name + "[" + std::to_string(i) + "] is " + shown(buffer, element(got, i)) +
            " and should be " + shown(buffer, expected);
  }
  if (wrong > 0) {
    throw std::runtime_error("wrong answer: " + first + " (" + std::to_string(wrong) + " of " +
                             std::to_string(size / 4) + " differ)");
  }
}

// A process for each run, since a faulty kernel spoils its context, or ends the process.
std::string execute(std::vector<std::string> words, const fs::path& scratch) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  const fs::path out = scratch / "out";
  const fs::path errors = scratch / "errors";
  const pid_t child = fork();
  if (child == 0) {
    dup2(creat(out.c_str(), 0600), STDOUT_FILENO);
    dup2(creat(errors.c_str(), 0600), STDERR_FILENO);
    alarm(kSecondsForOneRun);
    execv(arguments[0], arguments.data());
    std::perror("cannot be started");
    _exit(127);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child)
    throw std::runtime_error(std::string("cannot start it: ") + std::strerror(errno));
  if (status == 0) return readFile(out);

  std::string why = "ended with status " + std::to_string(WEXITSTATUS(status));
  if (WIFSIGNALED(status)) {
    why = WTERMSIG(status) == SIGALRM ? "took over " + std::to_string(kSecondsForOneRun) + " s"
                                      : "died of signal " + std::to_string(WTERMSIG(status));
  }
  std::string printed = readFile(errors).substr(0, 1000);
  printed.erase(printed.find_last_not_of('\n') + 1);
  throw std::runtime_error(words[0] + " " + why + (printed.empty() ? "" : ": " + printed));
}

}  // namespace

std::string runAndCompare(const std::vector<Word>& command, const fs::path& scratch) {
  const auto fileFor = [&](size_t position) { return scratch / std::to_string(position); };
  std::vector<std::string> words;
  for (size_t i = 0; i < command.size(); ++i) {
    const auto* buffer = std::get_if<Buffer>(&command[i]);
    if (buffer != nullptr) writeBuffer(*buffer, fileFor(i));
    words.push_back(buffer != nullptr ? fileFor(i).string() + buffer->suffix
                                      : std::get<std::string>(command[i]));
  }
  const std::string printed = execute(std::move(words), scratch);
  for (size_t i = 0; i < command.size(); ++i) {
    if (const auto* buffer = std::get_if<Buffer>(&command[i])) {
      compare(*buffer, fileFor(i));
      fs::remove(fileFor(i));
    }
  }
  return printed;
}

std::string readFile(const fs::path& path) {
  std::error_code error;
  const auto size = fs::file_size(path, error);
  std::string bytes(error ? 0 : size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes)) || error)
    throw std::runtime_error("cannot read " + path.string());
  return bytes;
}

uint32_t checksum(const std::string& bytes) {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    uint32_t& sum = table.at(byte) = byte;
    for (int bit = 0; bit < 8; ++bit) sum = (sum >> 1) ^ ((sum & 1) * 0xEDB88320);
  }
  uint32_t sum = ~0U;
  for (const unsigned char byte : bytes) sum = (sum >> 8) ^ table.at((sum ^ byte) & 255);
  return ~sum;
}

}  // namespace gpu_kit
