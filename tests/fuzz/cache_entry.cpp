// Entries of the disk cache and of the shared one. No mutation finds a right checksum or tag, so
// the input is given one, or says how to damage an entry that has one.
#include <zstd.h>

#include "cache/entry.pb.h"
#include "storage/entry_format.h"
#include "storage/seal.h"
#include "tests/fuzz/fuzzer.h"

using namespace passmill::storage;

namespace {

constexpr std::string_view kMagic = "passmill\x01";
constexpr size_t kHeaderBytes = kMagic.size() + sizeof(Digest);

// Flips bits of one byte, or cuts the end off, as the first three bytes of `choice` say.
std::string damaged(std::string bytes, std::string_view choice) {
  const auto byte = [&](size_t at) -> size_t { return static_cast<uint8_t>(choice[at]); };
  const size_t at = ((256 * byte(0)) + byte(1)) % bytes.size();
  if (byte(2) == 0) return bytes.substr(0, at);
  bytes[at] = static_cast<char>(bytes[at] ^ choice[2]);
  return bytes;
}

// Behind a right checksum, the frame reaches the decompressor, and what it holds the parser.
void decodeFrame(const Digest& key, std::string_view frame) {
  const unsigned long long size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  // The daemon would allocate that much, which is more than the fuzzer allows.
  if (size > (1 << 20) && size < (1ULL << 32)) return;
  const Digest checksum = hashFields({bytesOf(key), frame});
  const auto payload =
      decodeEntry(key, std::string(kMagic).append(bytesOf(checksum)).append(frame));
  if (!payload) return;
  require(payload->size() == size);
  if (passmill::cache::Entry entry; entry.ParseFromString(*payload)) {
    entry.mutable_result()->MergeFromString(entry.passes());
  }
}

}  // namespace

void fuzz(std::string_view input) {
  const Digest key = hashFields({"key"});
  const Digest other = hashFields({"other"});
  const Seal seal("the secret of a fleet");
  const std::string file = encodeEntry(key, input);
  const std::string sealed = seal.close(key, input);
  require(decodeEntry(key, file) == input && !decodeEntry(other, file));
  require(seal.open(key, sealed) == input && !seal.open(other, sealed));
  require(!Seal("the secret of another").open(key, sealed));

  decodeFrame(key, input);
  // A stored entry among the seeds has a real frame there.
  if (input.size() > kHeaderBytes) decodeFrame(key, input.substr(kHeaderBytes));
  const std::string frame = file.substr(kHeaderBytes);
  decodeFrame(key, frame);
  if (input.size() < 3) return;
  decodeFrame(key, damaged(frame, input));
  require(!decodeEntry(key, damaged(file, input)));
  require(!seal.open(key, damaged(sealed, input)));
}
