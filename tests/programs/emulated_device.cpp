// A GPU on the CPU, for the example host. The "binary" is a shared library that emulator.py makes
// from passmill's LLVM IR for AMD or NVIDIA. Each thread of a block is a coroutine, which runs
// until it must wait, in an order that changes from block to block so that a missing barrier shows.
#include <dlfcn.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <list>
#include <numeric>
#include <random>

#include "examples/hosts/device.h"
#include "support/files.h"

namespace {

constexpr size_t kStackBytes = size_t{256} << 10;

struct Meeting {
  unsigned arrived = 0;
  unsigned round = 0;
};

struct Thread {
  ucontext_t context{};
  bool finished = false;
  uint32_t offered = 0;
};

struct Block {
  const Launch* launch = nullptr;
  void (*kernel)(const char*) = nullptr;
  unsigned lanes = 0;
  std::array<unsigned, 3> id{};
  std::vector<Thread> threads;
  unsigned current = 0;
  ucontext_t scheduler{};
  Meeting barrier;
  std::vector<Meeting> subgroups;
  bool progressed = false;
} block;

void meet(Meeting& meeting, size_t expected) {
  block.progressed = true;
  const unsigned round = meeting.round;
  if (++meeting.arrived == expected) meeting = {.arrived = 0, .round = round + 1};
  while (meeting.round == round)
    swapcontext(&block.threads[block.current].context, &block.scheduler);
}

// As the vendors' drivers do. The emulated NVIDIA has 32 lanes, and AMD 64.
void refuseIllegal(const Launch& launch) {
  const bool nvidia = block.lanes == 32;
  const std::array<uint64_t, 3> most_threads = {1024, 1024, nvidia ? 64U : 1024U};
  const std::array<uint64_t, 3> most_blocks = {INT32_MAX, 65535, 65535};
  bool legal = uint64_t{launch.block[0]} * launch.block[1] * launch.block[2] <= 1024;
  for (size_t axis = 0; axis < 3; ++axis) {
    const uint64_t threads = launch.block.at(axis);
    const uint64_t blocks = launch.grid.at(axis);
    legal &= threads >= 1 && threads <= most_threads.at(axis) &&
             (nvidia ? blocks <= most_blocks.at(axis) : blocks * threads <= UINT32_MAX);
  }
  if (!legal) throw std::runtime_error("the launch of " + launch.symbol + " is illegal");
}

class EmulatedDevice : public Device {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a failure must repeat.
  explicit EmulatedDevice(const std::string& library) {
    const int file = memfd_create("kernels", 0);
    passmill::writeAll(file, library);
    library_ = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW);
    if (library_ == nullptr) throw std::runtime_error(dlerror());
    block.lanes = *static_cast<unsigned*>(dlsym(library_, "lanes"));
  }

  uint64_t upload(const std::string& bytes) override {
    return std::bit_cast<uint64_t>(buffers_.emplace_back(bytes + std::string(16, '\0')).data());
  }

  void download(uint64_t buffer, std::string& bytes) override {
    std::memcpy(bytes.data(), std::bit_cast<const char*>(buffer), bytes.size());
  }

  void run(const std::vector<Launch>& launches) override {
    for (const Launch& launch : launches) {
      refuseIllegal(launch);
      block.launch = &launch;
      block.kernel = reinterpret_cast<void (*)(const char*)>(
          dlsym(library_, (launch.symbol + ".launch").c_str()));
      const auto [x, y, z] = launch.grid;
      std::vector<unsigned> order(size_t{x} * y * z);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::shuffle(order, random_);
      for (const unsigned index : order) {
        block.id = {index % x, index / x % y, index / x / y};
        runBlock(launch.block[0] * launch.block[1] * launch.block[2]);
      }
    }
  }

 private:
  void runBlock(unsigned size) {
    block.threads.assign(size, {});
    block.subgroups.assign(size, {});
    for (unsigned index = 0; index < size; ++index) {
      ucontext_t& context = block.threads[index].context;
      getcontext(&context);
      context.uc_stack = {
          .ss_sp = stacks_ + (index * kStackBytes), .ss_flags = 0, .ss_size = kStackBytes};
      context.uc_link = &block.scheduler;
      makecontext(
          &context,
          [] {
            block.kernel(block.launch->arguments.data());
            block.progressed = block.threads[block.current].finished = true;
          },
          0);
    }
    std::vector<unsigned> waiting(size);
    std::iota(waiting.begin(), waiting.end(), 0);
    while (!waiting.empty()) {
      std::ranges::shuffle(waiting, random_);
      block.progressed = false;
      for (const unsigned index : waiting)
        swapcontext(&block.scheduler, &block.threads[block.current = index].context);
      std::erase_if(waiting, [](unsigned index) { return block.threads[index].finished; });
      if (!block.progressed)
        throw std::runtime_error("some threads did not reach a barrier or a shuffle");
    }
  }

  void* library_;
  std::list<std::string> buffers_;
  std::minstd_rand random_;  // NOLINT(bugprone-random-generator-seed): runs must repeat.
  char* stacks_ = static_cast<char*>(mmap(nullptr, 1024 * kStackBytes, PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
};

}  // namespace

extern "C" {

// 0 to 2 are the block's, 3 to 5 the thread's, 6 to 8 the grid's size and 9 the lane.
unsigned emulatedId(unsigned which) {
  const auto [x, y, z] = block.launch->block;
  const auto [grid_x, grid_y, grid_z] = block.launch->grid;
  const unsigned thread = block.current;
  return std::array{block.id[0],        block.id[1], block.id[2], thread % x, thread / x % y,
                    thread / x / y % z, grid_x,      grid_y,      grid_z,     thread % block.lanes}
      .at(which);
}

void emulatedBarrier() { meet(block.barrier, block.threads.size()); }

// A `mask` of 0 is none. NVIDIA's must name exactly the lanes that exist.
uint32_t emulatedShuffle(uint32_t value, unsigned lane, uint32_t mask) {
  const unsigned first = block.current / block.lanes * block.lanes;
  const size_t live = std::min<size_t>(block.lanes, block.threads.size() - first);
  if (mask != 0 && mask != (uint64_t{1} << live) - 1) std::abort();
  block.threads[block.current].offered = value;
  meet(block.subgroups[first], live);
  const uint32_t fetched = lane < live ? block.threads[first + lane].offered : 0xDEADBEEF;
  meet(block.subgroups[first], live);
  return fetched;
}
}

std::unique_ptr<Device> openDevice(const std::string& binary) {
  return std::make_unique<EmulatedDevice>(binary);
}
