#include "gpu.h"
// 48 kernels: 4 element types x (3 sorts + 3 GEMMs + 6 map-reduces).
template <class T, int N> __global__ void __launch_bounds__(64) sort_rows(T *d) {
  T v[N]; T *p = d + (size_t)gid() * N;
#pragma unroll
  for (int i = 0; i < N; i++) v[i] = p[i];
#pragma unroll
  for (int pass = 0; pass < N; pass++)
#pragma unroll
    for (int i = pass & 1; i + 1 < N; i += 2) { T a = v[i], b = v[i + 1]; v[i] = a < b ? a : b; v[i + 1] = a < b ? b : a; }
#pragma unroll
  for (int i = 0; i < N; i++) p[i] = v[i];
}
template <class T, int R> __global__ void __launch_bounds__(64) gemm(int n, const T *A, const T *B, T *C) {
  __shared__ T a[8 * R][8], b[8][8 * R];
  int tx = threadIdx.x, ty = threadIdx.y, r0 = (blockIdx.y * 8 + ty) * R, c0 = (blockIdx.x * 8 + tx) * R;
  T c[R][R] = {};
  for (int k0 = 0; k0 < n; k0 += 8) {
    for (int i = 0; i < R; i++) { a[ty * R + i][tx] = A[(r0 + i) * n + k0 + tx]; b[ty][tx * R + i] = B[(k0 + ty) * n + c0 + i]; }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 8; k++)
#pragma unroll
      for (int i = 0; i < R; i++)
#pragma unroll
        for (int j = 0; j < R; j++) c[i][j] += a[ty * R + i][k] * b[k][tx * R + j];
    __syncthreads();
  }
  for (int i = 0; i < R; i++) for (int j = 0; j < R; j++) C[(r0 + i) * n + c0 + j] = c[i][j];
}
struct Same { template <class T> __device__ T operator()(T x) const { return x; } };
struct Gelu { template <class T> __device__ T operator()(T x) const { float f = x; return T(f / 2 * (1 + erff(f * 0.70710678f))); } };
struct Softplus { template <class T> __device__ T operator()(T x) const { return T(log1p(exp(double(x)))); } };
struct Sum { template <class T> __device__ T operator()(T a, T b) const { return a + b; } };
struct Max { template <class T> __device__ T operator()(T a, T b) const { return a < b ? b : a; } };
template <class T, class F, class Op> __global__ void __launch_bounds__(256) map_reduce(const T *in, T *out) {
  __shared__ T s[256];
  int t = threadIdx.x; const T *p = in + blockIdx.x * 1024 + t; T v = F()(p[0]);
#pragma unroll
  for (int i = 1; i < 4; i++) v = Op()(v, F()(p[i * 256]));
  s[t] = v; __syncthreads();
#pragma unroll
  for (int w = 128; w; w /= 2) { if (t < w) s[t] = Op()(s[t], s[t + w]); __syncthreads(); }
#ifdef EDITED
  if constexpr (__is_same(T, float) && __is_same(F, Same) && __is_same(Op, Sum)) s[0] *= 0.5f;
#endif
  if (!t) out[blockIdx.x] = s[0];
}
#define SORT(T, N) template __global__ void sort_rows<T, N>(T *);
#define GEMM(T, R) template __global__ void gemm<T, R>(int, const T *, const T *, T *);
#define MAP(T, F) template __global__ void map_reduce<T, F, Sum>(const T *, T *); template __global__ void map_reduce<T, F, Max>(const T *, T *);
#define ALL(T) SORT(T, 8) SORT(T, 16) SORT(T, 24) GEMM(T, 2) GEMM(T, 4) GEMM(T, 6) MAP(T, Same) MAP(T, Gelu) MAP(T, Softplus)
ALL(float) ALL(double) ALL(int) ALL(long)
