// The baselines for the timed kernels:
//
//   cub-reduce sum-i32|sum-f32|max-i32|row-sum|copy REPEAT COUNT X RESULT
//
// It prints the median seconds, timed as the example hosts time a call: from the launch to the end
// of the wait.
#include <algorithm>
#include <chrono>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_reduce.cuh>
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

constexpr int kColumns = 1024;

// Where each row starts, and where the last one ends.
int* rowStarts(int rows) {
  std::vector<int> starts(rows + 1);
  for (int row = 0; row <= rows; ++row) starts[row] = row * kColumns;
  int* on_gpu = nullptr;
  check(cudaMalloc(&on_gpu, sizeof(int) * starts.size()), "allocating the rows' starts");
  check(cudaMemcpy(on_gpu, starts.data(), sizeof(int) * starts.size(), cudaMemcpyHostToDevice),
        "copying the rows' starts");
  return on_gpu;
}

int main(int argc, char** argv) {
  require(argc == 6 && std::atoi(argv[2]) > 0, "usage", "cub-reduce NAME REPEAT COUNT X RESULT");
  const std::string name = argv[1];
  const int count = std::atoi(argv[3]);
  Buffer x(argv[4]);
  Buffer result(argv[5]);
  const int* starts = rowStarts(count / kColumns);
  const double seconds = medianSeconds(std::atoi(argv[2]), [&](void* scratch, size_t& bytes) {
    if (name == "copy") {
      return cudaMemcpyAsync(result.as<float>(), x.as<float>(), sizeof(float) * count,
                             cudaMemcpyDeviceToDevice);
    }
    if (name == "row-sum") {
      return cub::DeviceSegmentedReduce::Sum(scratch, bytes, x.as<float>(), result.as<float>(),
                                             count / kColumns, starts, starts + 1);
    }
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
