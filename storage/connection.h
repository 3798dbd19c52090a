#pragma once

#include "storage/store.h"

namespace passmill::storage {

// A store on a server, for one thread at a time. Its calls block, so RemoteStore makes them on
// threads of its own. They fail with UNAVAILABLE if the server cannot be reached, is too slow or
// does not let us in, and with FAILED_PRECONDITION if it refuses the one call.
class Connection : public Store {
 public:
  // The server's names for the hits of the last `get` whose time to live should begin again. A get
  // does not renew them itself: that is a write, and a server may hold writes up while it answers
  // reads, as in a failover.
  virtual std::vector<std::string> takeNamesToRenew() = 0;
  virtual absl::Status renew(std::span<const std::string> names) = 0;

  // Whether a get would work.
  virtual absl::Status ping() = 0;
  // Whether a put would work. It leaves nothing behind.
  virtual absl::Status tryWriting() = 0;
};

// A call may take many answers from the server, such as the steps of connecting or the pieces of a
// large entry. A connection asks this after each one. False ends the call, with CANCELLED.
using KeepGoing = std::function<bool()>;

// Does not wait for the server: a connection is opened by its first call.
using Connect = std::function<std::unique_ptr<Connection>(KeepGoing)>;

// `remove` and `clear` give a server more to do than a lookup, and wait this many timeouts.
inline constexpr int kRemovalTimeouts = 10;

}  // namespace passmill::storage
