#include "client/replicas.h"

#include <algorithm>
#include <random>

namespace passmill {
namespace {

// How long a refusal, and the addresses of the names, are believed.
constexpr std::chrono::seconds kMemory(30);
// A machine that has vanished refuses no connection, and gRPC waits 20 seconds for it. So after the
// first of these times all replicas are connected to. After the second the silent ones are left
// out, if another has answered.
constexpr std::chrono::milliseconds kPatienceWithFew(250);
constexpr std::chrono::seconds kPatienceWithSilent(2);

grpc_connectivity_state stateOf(const Replicas::Channel& channel) {
  return channel->GetState(/*try_to_connect=*/true);
}

}  // namespace

bool Replicas::Member::lacks(const Need& need) const {
  const auto hasRefused = [&](const std::string& tool) {
    const auto found = refused.find({need.toolchain, tool});
    return found != refused.end() && Clock::now() < found->second + kMemory;
  };
  return hasRefused("") || hasRefused(need.tool);
}

void Replicas::close() {
  const std::scoped_lock lock(mutex_);
  for (const std::shared_ptr<Member>& member : members_) member->channel.reset();
}

void Replicas::lookUp(const Endpoint& endpoint) {
  std::vector<std::shared_ptr<Member>> members;
  for (Endpoint::Replica& replica : endpoint.replicas()) {
    const auto known = std::ranges::find(members_, replica.address,
                                         [](const auto& each) { return each->replica.address; });
    members.push_back(known != members_.end() && !replica.address.empty()
                          ? *known
                          : std::make_shared<Member>(Member{.replica = std::move(replica)}));
  }
  next_lookup_ = Clock::now() + kMemory;
  // A name server that is down must not take the replicas with it.
  const auto isUnknown = [](const auto& each) { return each->replica.address.empty(); };
  if (!members_.empty() && std::ranges::all_of(members, isUnknown)) return;
  std::ranges::shuffle(members, std::random_device());
  members_ = std::move(members);
}

void Replicas::Search::beginRound() {
  const std::scoped_lock lock(replicas_.mutex_);
  if (!lost_.ok() || Clock::now() >= replicas_.next_lookup_) replicas_.lookUp(endpoint_);
  lost_ = absl::OkStatus();
  left_.clear();
  for (const std::shared_ptr<Member>& member : replicas_.members_) {
    if (member->replica.address.empty()) {
      lost_ = endpoint_.open(member->replica, Endpoint::Health::kServing).status();
    } else if (!done_.contains(member->replica.address)) {
      left_.push_back(member);
    }
  }
  waiting_since_ = Clock::now();
}

Replicas::Search::Members Replicas::Search::mostHopeful() const {
  const auto hope = [&](const std::shared_ptr<Member>& member) {
    if (member->lacks(need_)) return 0;
    return member->tools.contains(need_.tool) ? 2 : 1;
  };
  const int most = hope(std::ranges::max(left_, {}, hope));
  Members members = left_;
  std::erase_if(members, [&](const auto& member) { return hope(member) < most; });
  return members;
}

absl::Status Replicas::Search::connect(const Members& members) {
  const bool few = replicas_.few_ && Clock::now() < waiting_since_ + kPatienceWithFew;
  auto live = std::ranges::count_if(members, [](const auto& member) {
    return member->channel && stateOf(member->channel) != GRPC_CHANNEL_TRANSIENT_FAILURE;
  });
  for (const std::shared_ptr<Member>& member : members) {
    if (member->channel || (few && live >= 2)) continue;
    absl::StatusOr<Channel> opened = endpoint_.open(member->replica, Endpoint::Health::kServing);
    if (!opened.ok()) return opened.status();
    member->channel = *std::move(opened);
    ++live;
  }
  return absl::OkStatus();
}

absl::StatusOr<Replicas::Channel> Replicas::Search::next() {
  std::unique_lock lock(replicas_.mutex_);
  Members members = mostHopeful();
  if (absl::Status status = connect(members); !status.ok()) return status;
  const bool some_answer = !refusal_.ok() || members.size() < left_.size();
  std::erase_if(members, [](const auto& member) { return !member->channel; });

  // A call to one that has failed ends at once, and tells why.
  const auto order = [](const std::shared_ptr<Member>& member) {
    const grpc_connectivity_state state = stateOf(member->channel);
    const int failed = state == GRPC_CHANNEL_TRANSIENT_FAILURE ? 2 : 1;
    return std::pair(state == GRPC_CHANNEL_READY ? 0 : failed, member->last_turn);
  };
  const std::shared_ptr<Member> best = std::ranges::min(members, {}, order);
  Channel channel = best->channel;
  const grpc_connectivity_state state = stateOf(channel);
  if (state == GRPC_CHANNEL_READY || state == GRPC_CHANNEL_TRANSIENT_FAILURE) {
    best->last_turn = ++replicas_.turns_;
    asked_ = best;
    asked_through_ = channel;
    return channel;
  }
  lock.unlock();
  if (some_answer && Clock::now() > waiting_since_ + kPatienceWithSilent) {
    done_.insert(best->replica.address);
    std::erase(left_, best);
    silent_ = best->replica.name;
  } else {
    // gRPC makes connections only while a thread waits in it, and then for all channels.
    channel->WaitForStateChange(state,
                                std::chrono::system_clock::now() + std::chrono::milliseconds(2));
  }
  return nullptr;
}

bool Replicas::Search::goesOnAfter(const absl::Status& answer) {
  const std::scoped_lock lock(replicas_.mutex_);
  const std::pair key(need_.toolchain, need_.tool);
  if (absl::IsFailedPrecondition(answer)) {
    std::erase_if(asked_->refused,
                  [](const auto& each) { return Clock::now() > each.second + kMemory; });
    asked_->refused[key] = Clock::now();
    done_.insert(asked_->replica.address);
    refusal_ = answer;
    waiting_since_ = Clock::now();
  } else if (absl::IsUnavailable(answer)) {
    // A new channel connects at once, and this one only after gRPC's own wait.
    if (asked_->channel == asked_through_) asked_->channel.reset();
    lost_ = answer;
  } else {
    if (answer.ok()) asked_->refused.erase(key);
    if (answer.ok() && !need_.tool.empty() && !refusal_.ok()) asked_->tools.insert(need_.tool);
    return false;
  }
  std::erase(left_, asked_);
  return true;
}

absl::Status Replicas::Search::failure() const {
  if (!lost_.ok()) return lost_;
  if (silent_.empty()) return refusal_;
  if (refusal_.ok()) return absl::UnavailableError("no service at " + silent_ + ": no answer");
  return absl::FailedPreconditionError(std::string(refusal_.message()) + "; " + silent_ +
                                       " does not answer");
}

}  // namespace passmill
