#include "server/cache/entry_format.h"
#include "tests/fuzz/fuzzer.h"

using namespace passmill::server;

void fuzz(std::string_view input) {
  const Key key = hashFields({"key"});
  require(decodeEntry(key, encodeEntry(key, input)) == input);
  require(!decodeEntry(key, input));
  // Behind a right checksum, the input reaches the decompressor, unless it claims gigabytes.
  if (input.size() > 4 && static_cast<unsigned char>(input[4]) >= 0x80) return;
  const Key checksum = hashFields({bytesOf(key), input});
  (void)decodeEntry(key, std::string("passmill\x01").append(bytesOf(checksum)).append(input));
}
