// Messages as gRPC carries them.
#pragma once

#include <absl/status/statusor.h>
#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>

#include <span>

#include "server/schedule/ledger.h"

namespace passmill::server {

// A large message is charged to `account` while it is parsed. A compressed one is inflated here,
// since gRPC would set that no limit.
absl::Status parseMessage(grpc::ByteBuffer& bytes, google::protobuf::Message& message,
                          uint64_t max_bytes, const Account& account);

grpc::ByteBuffer toWire(const google::protobuf::Message& message);

// The buffers end to end, without a copy. They live until gRPC has sent them.
grpc::ByteBuffer toWire(std::span<const storage::Bytes> pieces);

}  // namespace passmill::server
