#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif

#include "scale.h"

__global__ void scale(float* x, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= kFactor;
}

void runScale(float* x, int n) { scale<<<blocksFor(n), kBlock>>>(x, n); }
