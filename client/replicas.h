// Finds a replica that has what a call needs. gRPC's round robin cannot leave out those that have
// refused, so here each replica has a channel of its own.
//
// A search is one call's way through the replicas. It asks none again that has refused it. It goes
// in rounds: those that were out of reach get another chance in the next.
//
// Calls take turns over the replicas that are connected. They come last to those that have refused
// the same need in the past half minute, and stay with one where a tool was found after a refusal.
// _replicas.py does the same for toolchains.
#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <set>

#include "client/endpoint.h"

namespace passmill {

class Replicas {
 public:
  using Channel = std::shared_ptr<grpc::Channel>;
  // Either may be empty.
  struct Need {
    std::string toolchain;
    std::string tool;
  };
  class Search;

  // With `few`, it connects to two at a time.
  explicit Replicas(bool few) : few_(few) {}

  void close();

 private:
  using Clock = std::chrono::steady_clock;
  struct Member {
    Endpoint::Replica replica;
    // Null until it is wanted, and after it has failed.
    Channel channel = {};
    // When it refused, by toolchain and tool.
    std::map<std::pair<std::string, std::string>, Clock::time_point> refused = {};
    // Those that it has, though another replica lacks them.
    std::set<std::string> tools = {};
    uint64_t last_turn = 0;

    [[nodiscard]] bool lacks(const Need& need) const;
  };

  void lookUp(const Endpoint& endpoint);

  const bool few_;
  std::mutex mutex_;
  // In random order.
  std::vector<std::shared_ptr<Member>> members_;
  Clock::time_point next_lookup_;
  uint64_t turns_ = 0;
};

class Replicas::Search {
 public:
  Search(Replicas& replicas, const Endpoint& endpoint, Need need)
      : replicas_(replicas), endpoint_(endpoint), need_(std::move(need)) {}

  void beginRound();
  [[nodiscard]] bool endsRound() const { return left_.empty(); }
  // The replica to ask. Null, after a short wait, while none is connected.
  absl::StatusOr<Channel> next();
  // Of that replica.
  [[nodiscard]] const std::string& name() const { return asked_->replica.name; }
  // Takes its answer. Whether another replica should be asked.
  bool goesOnAfter(const absl::Status& answer);

  // After a round: UNAVAILABLE if a replica was out of reach, and otherwise the refusal.
  [[nodiscard]] absl::Status failure() const;
  // OK if none has refused.
  [[nodiscard]] const absl::Status& refusal() const { return refusal_; }

 private:
  using Members = std::vector<std::shared_ptr<Member>>;

  // These two need the lock.
  [[nodiscard]] Members mostHopeful() const;
  absl::Status connect(const Members& members);

  Replicas& replicas_;
  const Endpoint& endpoint_;
  const Need need_;
  // Not yet asked in this round.
  Members left_;
  // The addresses that no later round asks.
  std::set<std::string> done_;
  std::shared_ptr<Member> asked_;
  Channel asked_through_;
  Clock::time_point waiting_since_;
  absl::Status refusal_;
  absl::Status lost_;
  // The name of one that was left out.
  std::string silent_;
};

}  // namespace passmill
