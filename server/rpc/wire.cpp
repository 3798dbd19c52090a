#include "server/rpc/wire.h"

#include <google/protobuf/io/gzip_stream.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include "support/formatting.h"

namespace passmill::server {
namespace {

// Up to here a message counts as the transport's. So no chunk of an admitted upload is refused.
constexpr uint64_t kSmallMessageBytes = uint64_t{2} << 20;

bool isCompressed(const grpc::ByteBuffer& bytes) {
  // The class asserts that it is nothing but this pointer.
  const grpc_byte_buffer* own = *reinterpret_cast<grpc_byte_buffer* const*>(&bytes);
  return own->data.raw.compression != GRPC_COMPRESS_NONE;
}

// It stops counting past `most`.
uint64_t inflatedSize(grpc::ByteBuffer& bytes, uint64_t most) {
  grpc::ProtoBufferReader packed(&bytes);
  google::protobuf::io::GzipInputStream inflated(&packed);
  uint64_t size = 0;
  const void* piece = nullptr;
  for (int more = 0; size <= most && inflated.Next(&piece, &more);) size += more;
  return size;
}

}  // namespace

absl::Status parseMessage(grpc::ByteBuffer& bytes, google::protobuf::Message& message,
                          uint64_t max_bytes, const Account& account) {
  const bool compressed = isCompressed(bytes);
  const uint64_t size = compressed ? inflatedSize(bytes, max_bytes) : bytes.Length();
  if (size > max_bytes) {
    return absl::OutOfRangeError("the message inflates to more than " + formatBytes(max_bytes) +
                                 " (--max-input-size)");
  }
  const absl::StatusOr<Charge> charge =
      size > kSmallMessageBytes ? account.takeForInput(size) : Charge();
  if (!charge.ok()) return charge.status();
  grpc::ProtoBufferReader reader(&bytes);
  bool parsed = false;
  if (compressed) {
    google::protobuf::io::GzipInputStream inflated(&reader);
    parsed = message.ParseFromZeroCopyStream(&inflated) && inflated.ZlibErrorCode() >= 0;
  } else {
    parsed = message.ParseFromZeroCopyStream(&reader);
  }
  return parsed ? absl::OkStatus()
                : absl::InvalidArgumentError("the message is not a " + message.GetTypeName());
}

grpc::ByteBuffer toWire(const google::protobuf::Message& message) {
  grpc::ByteBuffer bytes;
  bool owned = false;
  grpc::SerializationTraits<google::protobuf::Message>::Serialize(message, &bytes, &owned);
  return bytes;
}

grpc::ByteBuffer toWire(std::span<const storage::Bytes> pieces) {
  std::vector<grpc::Slice> slices;
  slices.reserve(pieces.size());
  for (const storage::Bytes& piece : pieces) {
    if (piece->empty()) continue;
    slices.emplace_back(
        const_cast<char*>(piece->data()), piece->size(),
        [](void* held) { delete static_cast<storage::Bytes*>(held); }, new storage::Bytes(piece));
  }
  return {slices.data(), slices.size()};
}

}  // namespace passmill::server
