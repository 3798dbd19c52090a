#pragma once

#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif

constexpr int kBlock = 256;

void runPrimitives(void* data);
void runSaxpy(float a, const float* x, float* y, int n);
