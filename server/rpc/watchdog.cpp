#include "server/rpc/watchdog.h"

#include <malloc.h>
#include <sys/resource.h>

#include <algorithm>

#include "server/observe/log.h"
#include "server/settings/memory_plan.h"
#include "support/repeating.h"

namespace passmill::server {
namespace {

using namespace std::chrono_literals;

// By Shortage.
constexpr std::array kShortages = {"connections", "threads", "requests", "memory"};
constexpr auto kLook = 25ms;
// For a stranger to shake hands and make a call.
constexpr auto kTimeToCall = 250ms;
constexpr auto kMaxLateness = 5s;

size_t maxConnections(const Settings& settings) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  // For the workers, the metrics port and the caches.
  const uint64_t reserved = 384 + (12 * uint64_t{settings.workers});
  const uint64_t descriptors =
      std::max(files.rlim_cur - std::min(files.rlim_cur, reserved), files.rlim_cur / 4);
  return std::min(descriptors,
                  std::max<uint64_t>(transportMemory(settings) / Connection::kSomeBytes,
                                     settings.maxRequests() + 1024));
}

// Whether that round of freeing memory ends the connection. A tenant's that has no call loses
// nothing by it, unless it is in the middle of a message to one of gRPC's own services.
bool isUnwelcome(const Connection& connection, bool has_call, Call::Clock::time_point now,
                 unsigned round) {
  constexpr unsigned kRoundsToCutCalls = 6;
  const bool is_quiet = now - connection.lastUsed() >= kTimeToCall;
  const bool is_sending = connection.pendingBytes() >= Connection::kSomeBytes;
  if (!connection.tenant()) return is_quiet || is_sending;
  if (has_call) return false;
  return round < kRoundsToCutCalls
             ? is_quiet && is_sending
             : connection.pendingBytes(Connection::Count::kMost) >= Connection::kSomeBytes;
}

// Things that could be ended, by whose they are.
template <class Item>
class Candidates {
 public:
  void add(const std::string& owner, Call::Clock::time_point since, Item* item) {
    by_owner_[owner].emplace_back(since, item);
    ++size_;
  }
  [[nodiscard]] size_t size() const { return size_; }

  // So many, each the oldest of the owner that has the most left.
  std::vector<Item*> choose(size_t count) {
    std::vector<std::pair<size_t, Item*>> ranked;
    for (auto& [owner, own] : by_owner_) {
      std::ranges::sort(own);
      for (size_t i = 0; i < own.size(); ++i) ranked.emplace_back(own.size() - i, own[i].second);
    }
    std::ranges::sort(ranked, std::greater());
    std::vector<Item*> chosen(std::min(count, ranked.size()));
    for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = ranked[i].second;
    return chosen;
  }

 private:
  absl::flat_hash_map<std::string, std::vector<std::pair<Call::Clock::time_point, Item*>>>
      by_owner_;
  size_t size_ = 0;
};

}  // namespace

Watchdog::Watchdog(const Settings& settings, Connections& connections, Calls& calls, Ledger& ledger,
                   Metrics& metrics)
    : connections_(connections),
      calls_(calls),
      ledger_(ledger),
      max_connections_(maxConnections(settings)),
      held_bytes_(metrics.request_memory),
      open_connections_(metrics.connections),
      intake_(settings, connections, metrics, [this] { count(Shortage::kMemory, 1); }) {
  metrics.request_memory_limit.Set(static_cast<double>(settings.request_memory));
  for (size_t i = 0; i < ended_.size(); ++i)
    ended_.at(i) = &metrics.clients_cut_off.Add({{"shortage", kShortages.at(i)}});
  thread_ = repeatEvery(kLook, [this] { look(); });
}

bool Watchdog::makeRoomForConnection() {
  if (connections_.count() < max_connections_) return true;
  const std::vector<std::shared_ptr<Connection>> open = connections_.open();
  absl::flat_hash_set<const Connection*> at_work;
  const Clock::time_point now = Clock::now();
  calls_.inspect([&](const AllCalls& calls) {
    for (const Call* call : calls) {
      if (!call->idleSince()) at_work.insert(call->connection());
    }
  });
  std::vector<std::pair<Connection*, std::optional<std::string>>> staying;
  absl::flat_hash_map<std::string, size_t> by_tenant;
  size_t of_tenants = 0;
  for (const std::shared_ptr<Connection>& each : open) {
    if (each->wasEnded()) continue;
    if (const auto& tenant = staying.emplace_back(each.get(), each->tenant()).second) {
      ++by_tenant[*tenant];
      ++of_tenants;
    }
  }
  Candidates<Connection> strangers;
  Candidates<Connection> idle;
  for (const auto& [each, tenant] : staying) {
    const Clock::time_point used = each->lastUsed();
    if (!tenant) {
      if (now - used > kTimeToCall) strangers.add(each->host(), used, each);
    } else if (by_tenant[*tenant] >= of_tenants / by_tenant.size() && now - used > 1s &&
               !at_work.contains(each)) {
      idle.add(*tenant, used, each);
    }
  }
  // Many at once, since looking at them all takes a while.
  const size_t enough = max_connections_ - (max_connections_ / 16) - 1;
  const size_t wanted = staying.size() - std::min(staying.size(), enough);
  const bool from_strangers =
      staying.size() - of_tenants >= max_connections_ / 4 || idle.size() == 0;
  const std::vector<Connection*> chosen = (from_strangers ? strangers : idle).choose(wanted);
  for (Connection* each : chosen) each->end();
  count(Shortage::kConnections, chosen.size());
  return open.size() < max_connections_;
}

void Watchdog::look() {
  const Clock::time_point now = Clock::now();
  held_bytes_.Set(static_cast<double>(ledger_.held()));
  if (now > next_count_) {
    open_connections_.Set(static_cast<double>(connections_.open().size()));
    next_count_ = now + 1s;
  }
  const bool is_short = ledger_.isShort();
  calls_.inspect([&](const AllCalls& calls) {
    if (calls.size() > kMaxIdleCalls) endIdleCalls(calls);
    if (is_short) endLateCalls(calls);
    // gRPC does not let go of a call while it is writing to a socket that is full.
    for (const Call* call : calls) {
      if (call->connection() != nullptr && (call->idleSince() || call->isWriting()) &&
          now - call->cutAt().value_or(now) > 2s) {
        call->connection()->end();
      }
    }
  });
  constexpr unsigned kRounds = 12;
  if (now < next_memory_check_ || connections_.count() == 0) return;
  for (unsigned round = 0; intake_.isNearlyFull(); ++round) {
    malloc_trim(0);
    if (!intake_.isNearlyFull()) break;
    if (round == kRounds) {
      // So it is not the clients' doing.
      next_memory_check_ = Clock::now() + 1s;
      break;
    }
    freeMemory(round);
    std::this_thread::sleep_for(5ms);
  }
}

void Watchdog::endIdleCalls(const AllCalls& calls) {
  const Clock::time_point now = Clock::now();
  Candidates<Call> idle;
  for (Call* call : calls) {
    const std::optional<Clock::time_point> since = call->idleSince();
    if (since && !call->cutAt()) idle.add(call->group(), *since, call);
  }
  if (idle.size() <= kMaxIdleCalls) return;
  size_t ended = 0;
  for (Call* call : idle.choose(idle.size() - kMaxIdleCalls)) {
    if (idle.size() - ended <= 2 * kMaxIdleCalls && now - call->idleSince().value_or(now) < 1s)
      continue;
    call->cut(absl::UnavailableError(
        "the daemon ended this call, since over 1,024 were waiting for their clients"));
    ++ended;
  }
  count(Shortage::kThreads, ended);
}

void Watchdog::endLateCalls(const AllCalls& calls) {
  const Clock::time_point now = Clock::now();
  for (Call* call : calls) {
    if (call->cutAt() || call->lateness(now) < kMaxLateness) continue;
    call->cut(absl::UnavailableError(
        "the daemon ended this call, since it is overloaded and the client does not keep up with "
        "sending or reading"));
    count(Shortage::kRequests, 1);
  }
}

void Watchdog::freeMemory(unsigned round) {
  const OpenConnections open = connections_.open();
  size_t ended = endUnwelcome(open, round);
  if (round > 0 || ended == 0) ended += endSenders(open, round);
  count(Shortage::kMemory, ended);
}

size_t Watchdog::endUnwelcome(const OpenConnections& open, unsigned round) {
  const Clock::time_point now = Clock::now();
  absl::flat_hash_set<const Connection*> with_calls;
  calls_.inspect([&](const AllCalls& calls) {
    for (const Call* call : calls) with_calls.insert(call->connection());
  });
  size_t ended = 0;
  for (const std::shared_ptr<Connection>& each : open) {
    if (each->wasEnded() || !isUnwelcome(*each, with_calls.contains(each.get()), now, round))
      continue;
    each->end();
    ++ended;
  }
  return ended;
}

size_t Watchdog::endSenders(const OpenConnections& open, unsigned round) {
  // More than a stream can send without being read.
  constexpr uint64_t kManyBytes = uint64_t{16} << 20;
  const Clock::time_point now = Clock::now();
  absl::flat_hash_map<const Connection*, uint64_t> pending;
  for (const std::shared_ptr<Connection>& each : open) {
    if (!each->wasEnded()) pending[each.get()] = each->pendingBytes();
  }
  size_t ended = 0;
  calls_.inspect([&](const AllCalls& calls) {
    // The most pending first, and then the newest, so that the oldest upload can finish.
    std::vector<std::tuple<uint64_t, Clock::time_point, Call*>> reading;
    absl::flat_hash_set<const Connection*> explained;
    for (Call* call : calls) {
      const std::optional<Clock::time_point> since = call->readingSince();
      if (since || call->cutAt()) explained.insert(call->connection());
      if (!since || call->cutAt() || now - *since < kLook) continue;
      const uint64_t bytes = pending[call->connection()];
      // A stream with work in progress is always being read.
      if (call->idleSince() || bytes > kManyBytes) reading.emplace_back(bytes, *since, call);
    }
    std::ranges::sort(reading, std::greater());
    reading.resize(std::min(reading.size(), size_t{1} << round));
    for (const auto& [bytes, since, call] : reading) {
      call->cut(absl::ResourceExhaustedError(
          "the daemon is overloaded: it has no memory for the messages that are arriving "
          "(--request-memory)"));
    }
    ended += reading.size();
    // What is left can only have been sent to gRPC's own services.
    for (const std::shared_ptr<Connection>& each : open) {
      if (!reading.empty() || pending[each.get()] < kManyBytes || explained.contains(each.get()))
        continue;
      each->end();
      ++ended;
    }
  });
  return ended;
}

void Watchdog::count(Shortage shortage, size_t ended) {
  if (ended == 0) return;
  const auto index = static_cast<size_t>(shortage);
  ended_.at(index)->Increment(static_cast<double>(ended));
  const Clock::time_point now = Clock::now();
  if (now < next_warning_.at(index).load()) return;
  next_warning_.at(index) = now + 1min;
  logWarning("clients cut off", {{"shortage", kShortages.at(index)}});
}

}  // namespace passmill::server
