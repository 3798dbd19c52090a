// The functions that examples/mlir/extern-*.mlir call. docs/mlir.md shows how to build and link it.
#define DEVICE extern "C" __attribute__((device))

#ifdef __HIP__
using PrivateFloat = __attribute__((address_space(5))) float;
DEVICE float __ocml_sincos_f32(float x, PrivateFloat* cosine);
DEVICE float __ocml_exp_f32(float x);

DEVICE void ext_sincos(float x, float* sine, float* cosine) {
  float second;
  *sine = __ocml_sincos_f32(x, (PrivateFloat*)&second);
  *cosine = second;
}

DEVICE float ext_exp(float x) { return __ocml_exp_f32(x); }
#else
DEVICE void __nv_sincosf(float x, float* sine, float* cosine);
DEVICE float __nv_expf(float x);

DEVICE void ext_sincos(float x, float* sine, float* cosine) { __nv_sincosf(x, sine, cosine); }

DEVICE float ext_exp(float x) { return __nv_expf(x); }
#endif

DEVICE void ext_divmod(int a, int b, int* quotient, int* remainder) {
  *quotient = a / b;
  *remainder = a % b;
}
