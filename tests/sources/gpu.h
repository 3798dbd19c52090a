// What these sources need of HIP and of CUDA, so that Clang compiles them without either's headers.
#pragma once

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __constant__ __attribute__((constant))
#define __shared__ __attribute__((shared))
#define __launch_bounds__(threads) __attribute__((launch_bounds(threads)))
#define KERNEL extern "C" __global__ void
#define INLINE static __device__ inline

using size_t = __SIZE_TYPE__;
using uint8_t = unsigned char;

struct alignas(16) float4 {
  float x, y, z, w;
};
INLINE float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }

extern "C" __device__ int printf(const char*, ...);

#ifdef __HIP__
#undef __launch_bounds__
#define __launch_bounds__(threads) __attribute__((amdgpu_flat_work_group_size(1, threads)))
#define INDEX(name, function)                                    \
  extern "C" __device__ __attribute__((const)) size_t function(unsigned); \
  struct name##_t {                                              \
    __declspec(property(get = getX)) unsigned x;                 \
    __declspec(property(get = getY)) unsigned y;                 \
    INLINE unsigned getX() { return function(0); }               \
    INLINE unsigned getY() { return function(1); }               \
  };                                                             \
  extern const __device__ __attribute__((weak)) name##_t name;
INDEX(threadIdx, __ockl_get_local_id)
INDEX(blockIdx, __ockl_get_group_id)
INDEX(blockDim, __ockl_get_local_size)
INDEX(gridDim, __ockl_get_num_groups)
INLINE void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
extern "C" __device__ size_t __ockl_dm_alloc(size_t);
extern "C" __device__ void __ockl_dm_dealloc(size_t);
INLINE void* malloc(size_t size) { return (void*)__ockl_dm_alloc(size); }
INLINE void free(void* block) { __ockl_dm_dealloc((size_t)block); }
#define SINGLE(name) __ocml_##name##_f32
#define DOUBLE(name) __ocml_##name##_f64
#define FAST_SIN __ocml_native_sin_f32
#else
#include <__clang_cuda_builtin_vars.h>
extern "C" __device__ void* malloc(size_t);
extern "C" __device__ void free(void*);
#define SINGLE(name) __nv_##name##f
#define DOUBLE(name) __nv_##name
#define FAST_SIN __nv_fast_sinf
#endif

#define MATH(name, floats, doubles, arguments)                  \
  extern "C" __device__ float SINGLE(name) floats;              \
  extern "C" __device__ double DOUBLE(name) doubles;            \
  INLINE float name floats { return SINGLE(name) arguments; }    \
  INLINE float name##f floats { return SINGLE(name) arguments; } \
  INLINE double name doubles { return DOUBLE(name) arguments; }
#define UNARY(name) MATH(name, (float x), (double x), (x))
#define BINARY(name) MATH(name, (float x, float y), (double x, double y), (x, y))
UNARY(erf) UNARY(erfc) UNARY(exp) UNARY(fabs) UNARY(log) UNARY(log1p) UNARY(rsqrt) UNARY(sin)
UNARY(sqrt) UNARY(tanh) BINARY(atan2) BINARY(pow)
extern "C" __device__ float FAST_SIN(float);
INLINE float __sinf(float x) { return FAST_SIN(x); }

template <class T>
INLINE T atomicAdd(T* address, T value) {
  return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
}
#define assert(condition) ((condition) ? void() : __builtin_trap())

INLINE int gid() { return blockIdx.x * blockDim.x + threadIdx.x; }

// What the host side of a kernel calls.
struct dim3 {
  unsigned x, y, z;
};
#ifdef __HIP__
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, size_t, void*);
#else
extern "C" int cudaLaunchKernel(const void*, dim3, dim3, void**, size_t, void*);
#endif
