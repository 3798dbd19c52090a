// Kernels that share functions, tables, variables and shared memory, so that splitting has to copy
// or place each of those. All take 256 threads in 2 blocks, and write one number for each thread.
// cases.py has what they should compute.
#define SHARING_KERNEL(name) extern "C" __global__ void name(const unsigned* in, unsigned* out)
#define HELPER static __device__ __attribute__((noinline))

constexpr unsigned kThreads = 128;

static __device__ unsigned thread() { return blockIdx.x * kThreads + threadIdx.x; }

static __device__ unsigned scramble(unsigned value) {
  for (unsigned round = 0; round < 4; ++round) value = (value ^ value >> 15) * 0x2C1B3C6Du + round;
  return value;
}

__shared__ unsigned tile[kThreads];

// Its linkage lets a linker keep one copy for all kernels, whose tiles are at different places.
inline __device__ __attribute__((noinline)) unsigned fromThread(unsigned value, unsigned distance) {
  tile[threadIdx.x] = value;
  __syncthreads();
  const unsigned taken = tile[(threadIdx.x + distance) % kThreads];
  __syncthreads();
  return taken;
}

SHARING_KERNEL(rotate_once) { out[thread()] = fromThread(scramble(in[thread()]), 1); }

SHARING_KERNEL(rotate_beside_own_tile) {
  __shared__ unsigned own[kThreads];
  own[threadIdx.x] = scramble(in[thread()]);
  const unsigned rotated = fromThread(in[thread()], 37);
  out[thread()] = rotated + own[kThreads - 1 - threadIdx.x];
}

static __device__ const unsigned primes[8] = {2, 3, 5, 7, 11, 13, 17, 19};

HELPER unsigned timesPrime(unsigned value, unsigned which) { return value * primes[which % 8]; }

SHARING_KERNEL(table_by_value) { out[thread()] = timesPrime(scramble(in[thread()]), in[thread()]); }

// The optimizer may fold this argument into the part's copy of the helper.
SHARING_KERNEL(table_by_constant) { out[thread()] = timesPrime(scramble(in[thread()]), 3); }

__device__ unsigned bias = 1000;
__constant__ unsigned weights[4] = {1, 10, 100, 1000};

SHARING_KERNEL(add_variables) {
  out[thread()] = scramble(in[thread()]) + weights[threadIdx.x % 4] + bias;
}

SHARING_KERNEL(multiply_variables) {
  out[thread()] = scramble(in[thread()]) * weights[in[thread()] % 4] - bias;
}

HELPER unsigned twice(unsigned value) { return 2 * value; }
HELPER unsigned square(unsigned value) { return value * value; }
__device__ unsigned (*operations[2])(unsigned) = {twice, square};

SHARING_KERNEL(call_pointer) {
  out[thread()] = operations[in[thread()] % 2](scramble(in[thread()]));
}

SHARING_KERNEL(compare_pointer) {
  out[thread()] = scramble(in[thread()]) + (operations[in[thread()] % 2] == square ? 1 : 0);
}

HELPER unsigned fibonacci(unsigned n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

// Shallow, since a thread's stack has 1 KiB.
SHARING_KERNEL(recurse) { out[thread()] = fibonacci(scramble(in[thread()]) % 6); }

// Arguments this large take the library's slow path, which has a table. The numbers are floats.
static __device__ float angle(const unsigned* in) { return static_cast<float>(in[thread()] >> 8); }

SHARING_KERNEL(float_sine) { reinterpret_cast<float*>(out)[thread()] = sinf(angle(in)); }

SHARING_KERNEL(float_sine_and_root) {
  reinterpret_cast<float*>(out)[thread()] = sinf(-angle(in)) + sqrtf(angle(in)) / 4096;
}

// The launch gives it 60 KiB, which a host has to ask for.
extern __shared__ unsigned large[];
constexpr unsigned kLargeWords = 60 * 256;

SHARING_KERNEL(large_shared_memory) {
  for (unsigned i = threadIdx.x; i < kLargeWords; i += kThreads) large[i] = scramble(i);
  __syncthreads();
  out[thread()] = large[in[thread()] % kLargeWords];
}
