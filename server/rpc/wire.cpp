#include "server/rpc/wire.h"

#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include "support/formatting.h"

namespace passmill::server {
namespace {

// Up to here a message counts as the transport's. So no chunk of an admitted upload is refused.
constexpr uint64_t kSmallMessageBytes = uint64_t{2} << 20;
// A field can have two bytes on the wire, and sixty once it is parsed.
constexpr uint64_t kMaxFields = uint64_t{1} << 16;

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

// Calls `read` with the message's bytes, inflated if need be. Whether it and zlib were content.
template <class Read>
bool readPlain(grpc::ByteBuffer& bytes, const Read& read) {
  grpc::ProtoBufferReader reader(&bytes);
  if (!isCompressed(bytes)) return read(reader);
  google::protobuf::io::GzipInputStream inflated(&reader);
  return read(inflated) && inflated.ZlibErrorCode() >= 0;
}

// Adds the fields of a message and of those in it. False if it is malformed, or has too many. No
// request's type contains itself, which bounds the depth.
bool countFields(google::protobuf::io::CodedInputStream& input,
                 const google::protobuf::Descriptor& type, uint64_t& fields) {
  using Wire = google::protobuf::internal::WireFormatLite;
  while (const uint32_t tag = input.ReadTag()) {
    if (++fields > kMaxFields) return false;
    const Wire::WireType shape = Wire::GetTagWireType(tag);
    // Skipping a group would hide its fields.
    if (shape == Wire::WIRETYPE_START_GROUP || shape == Wire::WIRETYPE_END_GROUP) continue;
    const auto* field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
    if (shape != Wire::WIRETYPE_LENGTH_DELIMITED || field == nullptr ||
        field->message_type() == nullptr) {
      if (!Wire::SkipField(&input, tag)) return false;
      continue;
    }
    const auto outer = input.ReadLengthAndPushLimit();
    if (!countFields(input, *field->message_type(), fields)) return false;
    input.PopLimit(outer);
  }
  return input.ConsumedEntireMessage();
}

}  // namespace

absl::Status parseMessage(grpc::ByteBuffer& bytes, google::protobuf::Message& message,
                          uint64_t max_bytes, const Account& account) {
  const uint64_t size = isCompressed(bytes) ? inflatedSize(bytes, max_bytes) : bytes.Length();
  if (size > max_bytes) {
    return absl::OutOfRangeError("the message inflates to more than " + formatBytes(max_bytes) +
                                 " (--max-input-size)");
  }
  const absl::StatusOr<Charge> charge =
      size > kSmallMessageBytes ? account.takeForInput(size) : Charge();
  if (!charge.ok()) return charge.status();
  uint64_t fields = 0;
  const auto count = [&](google::protobuf::io::ZeroCopyInputStream& plain) {
    google::protobuf::io::CodedInputStream input(&plain);
    return countFields(input, *message.GetDescriptor(), fields);
  };
  const auto parse = [&](google::protobuf::io::ZeroCopyInputStream& plain) {
    return message.ParseFromZeroCopyStream(&plain);
  };
  const bool parsed = (size <= kMaxFields || readPlain(bytes, count)) && readPlain(bytes, parse);
  if (fields > kMaxFields) {
    return absl::InvalidArgumentError("a message can have " + std::to_string(kMaxFields) +
                                      " fields, with each element of a list as one");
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
