// Kernels made of a template library's block primitives: rocPRIM under HIP, and CUB under CUDA.
#include "project.h"

#ifdef __HIP__
#include <rocprim/rocprim.hpp>

template <class T, int Items>
__device__ void sortBlock(T (&items)[Items]) {
  rocprim::block_radix_sort<T, kBlock, Items>().sort(items);
}

template <class T, int Items>
__device__ void scanBlock(T (&items)[Items]) {
  rocprim::block_scan<T, kBlock>().inclusive_scan(items, items);
}
#else
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>

template <class T, int Items>
__device__ void sortBlock(T (&items)[Items]) {
  cub::BlockRadixSort<T, kBlock, Items>().Sort(items);
}

template <class T, int Items>
__device__ void scanBlock(T (&items)[Items]) {
  cub::BlockScan<T, kBlock>().InclusiveSum(items, items);
}
#endif

template <class T, int Items>
__global__ __launch_bounds__(kBlock) void sortAndScan(T* data) {
  T items[Items];
  T* own = data + (blockIdx.x * kBlock + threadIdx.x) * Items;
  for (int i = 0; i < Items; ++i) items[i] = own[i];
  sortBlock(items);
  scanBlock(items);
  for (int i = 0; i < Items; ++i) own[i] = items[i];
}

__global__ void fill(float* data) { data[blockIdx.x * kBlock + threadIdx.x] = 1.0f; }

template <class... T>
void launchFor(void* data, int blocks) {
  ((sortAndScan<T, 4><<<blocks, kBlock>>>(static_cast<T*>(data))), ...);
  ((sortAndScan<T, 16><<<blocks, kBlock>>>(static_cast<T*>(data))), ...);
}

void runPrimitives(void* data) {
  const int blocks = 2;
  fill<<<blocks, kBlock>>>(static_cast<float*>(data));
#ifdef ONE_TYPE
  launchFor<float>(data, blocks);
#else
  launchFor<short, int, unsigned, long long, float, double>(data, blocks);
#endif
}
