// Kernels of simulation and of integer work, for HIP and CUDA.
#include "gpu.h"

struct Body {
  double position[3], velocity[3], mass;
};

KERNEL gravity(Body* bodies, int count, double step) {
  __shared__ double near[128][4];
  Body own = bodies[gid()];
  double force[3] = {};
  for (int first = 0; first < count; first += 128) {
    for (int axis = 0; axis < 3; ++axis)
      near[threadIdx.x][axis] = bodies[first + threadIdx.x].position[axis];
    near[threadIdx.x][3] = bodies[first + threadIdx.x].mass;
    __syncthreads();
#pragma unroll 4
    for (int other = 0; other < 128; ++other) {
      double apart[3], square = 1e-9;
      for (int axis = 0; axis < 3; ++axis) {
        apart[axis] = near[other][axis] - own.position[axis];
        square += apart[axis] * apart[axis];
      }
      const double pull = near[other][3] / (square * sqrt(square));
      for (int axis = 0; axis < 3; ++axis) force[axis] += apart[axis] * pull;
    }
    __syncthreads();
  }
  for (int axis = 0; axis < 3; ++axis) {
    own.velocity[axis] += force[axis] * step;
    own.position[axis] += own.velocity[axis] * step;
  }
  bodies[gid()] = own;
}

__constant__ float weights[5][5];

KERNEL blur(const uint8_t* image, float* out, int width, int height) {
  const int x = gid() % width, y = gid() / width;
  float sum = 0;
  for (int dy = -2; dy <= 2; ++dy) {
    for (int dx = -2; dx <= 2; ++dx) {
      if (x + dx >= 0 && x + dx < width && y + dy >= 0 && y + dy < height)
        sum += weights[dy + 2][dx + 2] * image[(y + dy) * width + x + dx];
    }
  }
  out[gid()] = powf(sum / 255, 2.2f);
}

KERNEL sparseProduct(const int* starts, const int* columns, const float* values, const float* x,
                     float* y, long rows) {
  for (long row = gid(); row < rows; row += gridDim.x * blockDim.x) {
    float sum = 0;
    for (int at = starts[row]; at < starts[row + 1]; ++at) sum += values[at] * x[columns[at]];
    atomicAdd(y + row / 3, sum);
  }
}

struct Random {
  unsigned long long state;
  __device__ float next() {
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    const unsigned mixed = ((state >> 18) ^ state) >> 27;
    return __builtin_rotateright32(mixed, state >> 59) * 0x1p-32f;
  }
  __device__ double normal() { return sqrt(-2 * log(double{next()})) * sin(6.2831853 * next()); }
};

KERNEL priceOptions(double* prices, double spot, double strike, double volatility, int steps) {
  Random random{static_cast<unsigned long long>(gid())};
  double mean = 0;
  for (int step = 0; step < steps; ++step) {
    spot *= exp(volatility * random.normal());
    mean += spot / steps;
  }
  prices[gid()] = mean > strike ? erf(mean - strike) : 0;
}

INLINE void quarterRound(unsigned* x, int a, int b, int c, int d) {
  constexpr int kTurns[] = {16, 12, 8, 7};
  for (int half = 0; half < 4; half += 2) {
    x[d] = __builtin_rotateleft32(x[d] ^ (x[a] += x[b]), kTurns[half]);
    x[b] = __builtin_rotateleft32(x[b] ^ (x[c] += x[d]), kTurns[half + 1]);
  }
}

KERNEL keyStream(const unsigned* key, unsigned* out) {
  unsigned x[16];
  __builtin_memcpy(x, key, sizeof x);
  x[12] = gid();
  for (int round = 0; round < 4; ++round) {
    for (int i = 0; i < 4; ++i) quarterRound(x, i, i + 4, i + 8, i + 12);
    for (int i = 0; i < 4; ++i)
      quarterRound(x, i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4);
  }
  for (int i = 0; i < 16; ++i) out[gid() * 16 + i] = x[i] + key[i];
}

__attribute__((noinline)) static __device__ int search(const int* sorted, int count, int key) {
  int low = 0;
  while (count > 1) {
    if (sorted[low + count / 2] <= key) low += count / 2;
    count -= count / 2;
  }
  return low;
}

KERNEL interpret(const short* program, int* table, int size) {
  int stack[24], top = 0;
  for (const short* at = program; *at != 0; ++at) {
    switch (*at & 7) {
      case 1: stack[top++] = *at >> 3; break;
      case 2: --top, stack[top - 1] += stack[top]; break;
      case 3: --top, stack[top - 1] /= stack[top]; break;
      case 4: stack[top - 1] = search(table, size, stack[top - 1]); break;
      case 5: if (stack[--top] != 0) at += *at >> 3; break;
      default: printf("bad instruction %d\n", *at); return;
    }
  }
  table[gid()] = stack[0];
}

template <class T, int Width>
__global__ void dequantize(const uint8_t* packed, const _Float16* scales, T* out, size_t count) {
  const size_t first = size_t(gid()) * Width;
  if (first + Width > count) return;
  for (int i = 0; i < Width; ++i) {
    const int nibble = packed[(first + i) / 2] >> (i % 2 * 4) & 15;
    out[first + i] = T((nibble - 8) * float(scales[first / 32]));
  }
}
template __global__ void dequantize<float, 8>(const uint8_t*, const _Float16*, float*, size_t);
template __global__ void dequantize<_Float16, 16>(const uint8_t*, const _Float16*, _Float16*, size_t);
template __global__ void dequantize<__bf16, 4>(const uint8_t*, const _Float16*, __bf16*, size_t);
