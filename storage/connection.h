#pragma once

#include "storage/store.h"

namespace passmill::storage {

// A store on a server, for one thread. Its calls block, so RemoteStore makes them on threads of its
// own. They fail with UNAVAILABLE if the server cannot be reached, is too slow or does not let us
// in, and with FAILED_PRECONDITION if it refuses the one call.
class Connection : public Store {
 public:
  using Entry = std::pair<Digest, Bytes>;

  // Notes a use of the hits of a `get`, which does not do so itself: that is a write, and a
  // server may hold writes up while it answers reads, as in a failover.
  virtual absl::Status touch(std::span<const Entry> entries) = 0;
  virtual absl::Status ping() = 0;
};

// A call may take many answers from the server, such as the steps of connecting or the pieces of a
// large entry. A connection asks this after each one. False ends the call, with CANCELLED.
using KeepGoing = std::function<bool()>;

// Does not wait for the server: a connection is opened by its first call.
using Connect = std::function<std::unique_ptr<Connection>(KeepGoing)>;

}  // namespace passmill::storage
