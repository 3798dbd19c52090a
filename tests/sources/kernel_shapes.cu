// Kernels that differ in all that a kernel table lists. Clang and nvcc both compile this.
#ifndef __NVCC__
#include "gpu.h"
#endif

struct Pair {
  char tag;
  double value[3];
};

extern "C" __global__ void nothing() {}

extern "C" __global__ void mixed(char c, Pair pair, short s, double* out) {
  *out = c + pair.value[1] + s;
}

extern "C" __global__ void __launch_bounds__(192) tiled(float* x) {
  __shared__ float tile[300];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = tile[299 - threadIdx.x];
}

extern "C" __global__ void dynamic_tile(float* x) {
  extern __shared__ float rest[];
  rest[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = rest[0];
}

static __device__ __attribute__((noinline)) int pick(const int* x) {
  volatile int local[40];
  for (int i = 0; i < 40; ++i) local[i] = x[i];
  return local[x[0]];
}

template <class T>
__global__ void calls(T* x) {
  x[threadIdx.x] = pick(x);
}
template __global__ void calls<int>(int*);
