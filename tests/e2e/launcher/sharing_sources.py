"""Sources whose kernels share things in ways that the optimizer would treat differently in a part."""

from typing import NamedTuple

KERNELS = 6

# `weigh` makes a kernel look heavy enough for a part of its own, and is optimized away at once.
PRELUDE = """
#include "gpu.h"
#define STAYS __attribute__((noinline))
#define TWICE(x) x x
#define TIMES16(x) TWICE(TWICE(TWICE(TWICE(x))))
INLINE __attribute__((always_inline)) bool never() { return false; }
INLINE __attribute__((always_inline)) void weigh(float* x) {
  if (!never()) return;
  long n = x[0];
  _Pragma("unroll") for (int i = 0; i < 128; ++i) { TIMES16(TWICE(n = 7 / n;)) }
  x[0] = n;
}
"""


class Source(NamedTuple):
    shared: str
    # Of each kernel. N is its number, x its argument and t the thread.
    body: str
    # The fewest parts that it must give.
    parts: int = KERNELS

    def text(self, edit=""):
        """`edit` goes at the start of the first kernel."""
        kernels = (
            f'extern "C" __global__ __launch_bounds__({64 * (n + 1)}) void kernel{n}(float* x) {{'
            f" constexpr int N = {n}; const int t = threadIdx.x; weigh(x);"
            f" {edit * (n == 0)} {' '.join(self.body.split())} }}\n"
            for n in range(KERNELS)
        )
        return f"{PRELUDE}{self.shared}\n{''.join(kernels)}"


SOURCES = {
    "variables": Source(
        """
        __device__ int counter, unused = 7;
        __device__ float pairs[64] = {1, 2};
        __constant__ float weights[16] = {3, 4};
        inline __device__ float everywhere = 2;
        static const __device__ short table[40] = {5, 6, 7};
        __device__ const void* volatile seen[6];
        __device__ int* pointer = &counter;
        static __device__ int own;
        void* onHost() { return &unused; }
        """,
        """
        atomicAdd(&counter, N);
        x[t] = weights[t] + table[t] + everywhere + "a string"[t];
        if (N == 3) { pairs[2] = x[0]; pairs[3] = x[1]; } else x[1] = pairs[t];
        seen[N] = table;
        const int local[] = {N, 9, 8, 7, 6, 5, 4, 3, 2, 1, 11, 12, 13, 14, 15, 16, 17, 18, 19};
        x[2] = local[t];
        if (N < 2) x[3] = ++own;
        if (N == 5) ++*pointer;
        """,
        parts=5,
    ),
    "workgroup memory": Source(
        """
        extern __shared__ float dynamic[];
        static __shared__ float written_by_one[8];
        template <class T> __device__ T exchange(T v, int t) {
          __shared__ T slots[64];
          slots[t] = v;
          __syncthreads();
          return slots[t ^ 1];
        }
        """,
        """
        __shared__ char own[N + 3];
        own[t] = x[0];
        dynamic[t] = exchange(x[t], t) + exchange<double>(t, t);
        if (N == 0) written_by_one[t] = 1;
        if (N == 1) x[1] = written_by_one[t];
        x[t] = dynamic[N] + own[t ^ 2];
        """,
        parts=5,
    ),
    # Too large to inline at an unlikely call, unless that is its last one.
    "unlikely calls": Source(
        """
        static __device__ float rare(float v, float w) {
          TIMES16(TWICE(TWICE(v = v * v + w; w = w * v;)))
          return v;
        }
        """,
        "if (__builtin_expect(x[t] > N, 0)) x[t] = rare(x[0], x[1]);",
    ),
    "constant arguments": Source(
        """
        static __device__ float power(float v, int times) {
          for (int i = 0; i < times; ++i) { TIMES16(v = v * v + i;) }
          return v;
        }
        __device__ float exported(const float* x, int at) { return x[at] * x[at + 1]; }
        __device__ float uncalled(float v) { return power(v, 100); }
        """,
        """
        struct { float a; char b; } both = {x[0], (N % 2 ? "odd" : "even")[t]};
        asm volatile("");
        x[t] = [&] { return power(both.a, N * 3 + 1); }() + exported(x, N) + both.b;
        """,
    ),
    "arguments in a range": Source(
        """
        static __device__ float pick(const float* x, long at, int width) {
          float sum = 0;
          TIMES16(sum = sum * x[at / 32] + x[at % width];)
          return sum;
        }
        template <int N> INLINE float viaTemplate(float* x, unsigned t) { return pick(x, t % 64, 8); }
        """,
        "x[t] = viaTemplate<N>(x, t);",
    ),
    "functions that stay": Source(
        """
        static __device__ STAYS float scaled(float v, int by) { return v * by; }
        template <int I> __device__ STAYS float stash(float v) {
          __shared__ float kept[32];
          kept[threadIdx.x] = v;
          __syncthreads();
          return kept[I];
        }
        static __device__ int count(int n) { return n < 2 ? n : count(n - 1) * count(n - 2); }
        """,
        """
        if (N < 2) x[t] = scaled(x[t], N + 2);
        if (N == 2 || N == 3) x[t] = stash<N>(x[t]);
        if (N == 4) x[t] = count(t);
        """,
        parts=4,
    ),
    "reports": Source(
        """
        [[noreturn]] static __device__ void giveUp(const char* name, int n) {
          printf("%s cannot do %d\\n", name, n);
          __builtin_trap();
        }
        """,
        """
        if (N < 2 && x[t] < 0) giveUp(__func__, N);
        if (N == 2 || N == 3) printf("%d in kernel %d\\n", t, N);
        if (N == 4) assert(x[t] < 7);
        """,
        parts=2,
    ),
    "libraries": Source(
        """
        static __device__ float twice(float v) { return v + v; }
        """,
        """
        constexpr auto chosen = twice;
        x[t] = chosen(sinf(x[t])) + exp((double)x[1]);
        if (N > 3) x[3] = sin((double)x[2]);
        if (__builtin_expect(x[t] > N, 0)) x[t] = powf(x[0], x[1]);
        """,
        parts=5,
    ),
    "pointers to functions": Source(
        """
        static __device__ float half(float v) { return v / 2; }
        static __device__ float third(float v) { return v / 3; }
        __device__ float (*choices[])(float) = {half, third};
        static __device__ STAYS float large(float v) { float a[64]; a[(int)v] = v; return a[3]; }
        """,
        "if (N < 2) x[t] = choices[t](x[t]); else if (N == 2) x[t] = large(x[t]);",
        parts=1,
    ),
}
