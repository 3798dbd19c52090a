// Ties a service's functions to its RPCs. To gRPC, each is a stream of bytes in both directions. So
// a call passes the gate before any of its messages is read, and all of them go through Call.
#pragma once

#include <grpcpp/impl/service_type.h>
#include <grpcpp/support/method_handler.h>

#include <type_traits>

#include "server/access/gate.h"
#include "server/request/handler.h"
#include "server/rpc/call.h"

namespace passmill::server {

// What comes before and after every service's own work.
class Doorway {
 public:
  // `requests` knows how long a caller that met overload should wait.
  Doorway(Gate& gate, const RequestHandler& requests) : gate_(gate), requests_(requests) {}

  grpc::Status pass(Call::Stream& stream, bool needs_admin,
                    const std::function<absl::Status(Call&)>& serve) const;

 private:
  Gate& gate_;
  const RequestHandler& requests_;
};

// The first message of a call that must have one.
absl::Status readRequest(Call& call, google::protobuf::Message& request);

// `Generated` is a service's class from protoc, and `Self` derives from this.
template <class Generated, class Self>
class Router : public Generated::Service {
  friend Self;

  explicit Router(const Doorway& doorway, bool needs_admin = false)
      : doorway_(doorway), needs_admin_(needs_admin) {}

  // A function that reads and writes by itself.
  void route(const char* rpc, absl::Status (Self::*serve)(Call&)) {
    routeTo(rpc, [this, serve](Call& call) { return (static_cast<Self*>(this)->*serve)(call); });
  }

  // One of one request, which it may take apart. The response is a message, or its bytes.
  template <class Request, class Response>
  void route(const char* rpc, absl::StatusOr<Response> (Self::*serve)(Call&, Request&)) {
    routeTo(rpc, [this, serve](Call& call) {
      std::remove_const_t<Request> request;
      if (absl::Status read = readRequest(call, request); !read.ok()) return read;
      const absl::StatusOr<Response> response = (static_cast<Self*>(this)->*serve)(call, request);
      if (response.ok()) call.writeLast(toWire(*response));
      return response.status();
    });
  }

  void routeTo(const char* rpc, std::function<absl::Status(Call&)> serve) {
    const int index = google::protobuf::DescriptorPool::generated_pool()
                          ->FindServiceByName(Generated::service_full_name())
                          ->FindMethodByName(rpc)
                          ->index();
    this->MarkMethodStreamed(
        index, new grpc::internal::TemplatedBidiStreamingHandler<Call::Stream, false>(
                   [this, serve = std::move(serve)](grpc::ServerContext*, Call::Stream* stream) {
                     return doorway_.pass(*stream, needs_admin_, serve);
                   }));
  }

  const Doorway& doorway_;
  const bool needs_admin_;
};

}  // namespace passmill::server
