// All that the daemon reads of a request itself: targets, options and keys.
#include "compiler/resolve/options.h"
#include "compiler/resolve/target_names.h"
#include "storage/digest.h"
#include "support/request_file.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/unit/compiler/known_toolchain.h"

using namespace passmill;
using namespace passmill::resolve;
using namespace passmill::storage;

void fuzz(std::string_view input) {
  const std::string text(input);
  if (const auto target = resolveTarget(input, knownToolchain()); target.ok()) {
    require(resolveTarget(target->name, knownToolchain()).value().name == target->name);
  }
  (void)digestFromHex(input);

  v1::Options options =
      decodeRequest("passmill request 1\n" + text).value_or(v1::CompileRequest()).options();
  if (options.ByteSizeLong() == 0) options.add_backend_options(text);
  if (const auto once = resolveOptions(options, v1::VENDOR_NVIDIA, knownToolchain()); once.ok()) {
    require(
        resolveOptions(*once, v1::VENDOR_NVIDIA, knownToolchain()).value().SerializeAsString() ==
        once->SerializeAsString());
  }
}
