#include "tests/fuzz/fuzzer.h"

#include <google/protobuf/stubs/logging.h>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name for it.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const google::protobuf::LogSilencer quiet;
  fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
