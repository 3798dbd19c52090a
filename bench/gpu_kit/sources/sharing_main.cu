// sharing KERNEL IN OUT: runs a kernel of sharing.cu through CUDA's runtime.
#include <cstring>

#include "files.h"
#include "sharing.cu"

#define NAMED(kernel) {#kernel, kernel}

const struct {
  const char* name;
  void (*kernel)(const unsigned*, unsigned*);
} kKernels[] = {
    NAMED(rotate_once),       NAMED(rotate_beside_own_tile), NAMED(table_by_value),
    NAMED(table_by_constant), NAMED(add_variables),          NAMED(multiply_variables),
    NAMED(call_pointer),      NAMED(compare_pointer),        NAMED(recurse),
    NAMED(float_sine),        NAMED(float_sine_and_root),    NAMED(large_shared_memory)};

int main(int argc, char** argv) {
  require(argc == 4, "usage", "sharing KERNEL IN OUT");
  Buffer in(argv[2]);
  Buffer out(argv[3]);

  // The host must find the variables, and the kernels must see what it writes there.
  const unsigned new_bias = 7;
  const unsigned new_weights[4] = {3, 5, 7, 9};
  check(cudaMemcpyToSymbol(bias, &new_bias, sizeof new_bias), "writing a variable");
  check(cudaMemcpyToSymbol(weights, new_weights, sizeof new_weights), "writing a constant");

  for (const auto& entry : kKernels) {
    if (std::strcmp(entry.name, argv[1]) != 0) continue;
    const int shared_bytes = entry.kernel == large_shared_memory ? 4 * kLargeWords : 0;
    check(cudaFuncSetAttribute(entry.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               shared_bytes),
          "asking for shared memory");
    entry.kernel<<<2, kThreads, shared_bytes>>>(in.as<unsigned>(), out.as<unsigned>());
    in.save();
    out.save();
    return 0;
  }
  require(false, argv[1], "there is no such kernel");
}
