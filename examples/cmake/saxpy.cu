#include "project.h"

__global__ void saxpy(float a, const float* x, float* y, int n) {
  const int i = blockIdx.x * kBlock + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

void runSaxpy(float a, const float* x, float* y, int n) {
  saxpy<<<(n + kBlock - 1) / kBlock, kBlock>>>(a, x, y, n);
}
