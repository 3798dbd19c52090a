// The baseline for lower-reductions: prints the median seconds of CUB's sum of N integers, timed as
// the example hosts time a call, from the launch to the end of the wait.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cub/device/device_reduce.cuh>

int main(int, char** argv) {
  const int count = std::atoi(argv[1]);
  int* data = nullptr;
  void* scratch = nullptr;
  size_t bytes = 0;
  cudaMalloc(&data, (count + 1) * sizeof(int));
  cudaMemset(data, 0, count * sizeof(int));
  cub::DeviceReduce::Sum(scratch, bytes, data, data + count, count);
  cudaMalloc(&scratch, bytes);

  std::array<double, 7> seconds{};
  for (double& taken : seconds) {
    const auto start = std::chrono::steady_clock::now();
    cub::DeviceReduce::Sum(scratch, bytes, data, data + count, count);
    if (cudaDeviceSynchronize() != cudaSuccess) return 1;
    taken = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::sort(seconds.begin(), seconds.end());
  std::printf("%g\n", seconds[seconds.size() / 2]);
}
