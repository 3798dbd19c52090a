// The baseline for lower-reductions:
//
//   cub-reduce sum-i32|sum-f32|max-i32 REPEAT COUNT X RESULT
//
// It prints the median seconds, timed as the example hosts time a call: from the launch to the end
// of the wait.
#include <algorithm>
#include <chrono>
#include <cub/device/device_reduce.cuh>
#include <string>

#include "files.h"

// `reduce` only tells the size of its scratch memory while it has none.
template <class Reduce>
double medianSeconds(int repeat, Reduce reduce) {
  void* scratch = nullptr;
  size_t bytes = 0;
  check(reduce(scratch, bytes), "sizing the scratch memory");
  check(cudaMalloc(&scratch, bytes), "allocating the scratch memory");
  std::vector<double> seconds(repeat + 1);
  for (double& taken : seconds) {
    const auto start = std::chrono::steady_clock::now();
    check(reduce(scratch, bytes), "launching");
    check(cudaDeviceSynchronize(), "running the kernels");
    taken = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  // The first call loads the kernels.
  std::sort(seconds.begin() + 1, seconds.end());
  return seconds[1 + repeat / 2];
}

int main(int argc, char** argv) {
  require(argc == 6 && std::atoi(argv[2]) > 0, "usage", "cub-reduce NAME REPEAT COUNT X RESULT");
  const std::string name = argv[1];
  const int count = std::atoi(argv[3]);
  Buffer x(argv[4]);
  Buffer result(argv[5]);
  const double seconds = medianSeconds(std::atoi(argv[2]), [&](void* scratch, size_t& bytes) {
    if (name == "sum-i32")
      return cub::DeviceReduce::Sum(scratch, bytes, x.as<int>(), result.as<int>(), count);
    if (name == "sum-f32")
      return cub::DeviceReduce::Sum(scratch, bytes, x.as<float>(), result.as<float>(), count);
    require(name == "max-i32", argv[1], "there is no such reduction");
    return cub::DeviceReduce::Max(scratch, bytes, x.as<int>(), result.as<int>(), count);
  });
  result.save();
  std::printf("%g\n", seconds);
}
