#include "storage/remote_store.h"

#include <future>
#include <utility>

#include "storage/room.h"
#include "support/repeating.h"

namespace passmill::storage {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kCheckInterval = std::chrono::seconds(1);
// Enough for a server nearby, so that another machine finds the entry as soon as put returns.
constexpr auto kWaitForWrite = std::chrono::milliseconds(5);
constexpr auto kWriteDeadline = std::chrono::seconds(30);
constexpr auto kWritesAtStop = std::chrono::seconds(10);
// How many timeouts a call waits for a free connection.
constexpr int kQueueTimeouts = 20;

// A call in a pool, for which a caller waits.
class Progress {
 public:
  explicit Progress(size_t parts) : unfinished_(parts) {}

  // False if the caller has left.
  bool noteAnswer() {
    const std::scoped_lock lock(mutex_);
    last_ = Clock::now();
    return !abandoned_;
  }

  void runPart(const std::function<absl::Status()>& part) {
    std::unique_lock lock(mutex_);
    if (abandoned_) return;
    ++running_;
    last_ = Clock::now();
    lock.unlock();
    const absl::Status status = part();
    lock.lock();
    --running_;
    last_ = Clock::now();
    fault_.Update(status);
    if (--unfinished_ == 0 || !fault_.ok()) ended_.notify_one();
  }

  // Until all parts have ended, or one has failed.
  absl::Status wait(Clock::duration timeout) {
    std::unique_lock lock(mutex_);
    while (unfinished_ > 0 && fault_.ok()) {
      const Clock::time_point now = Clock::now();
      if (running_ > 0 && now >= last_ + timeout) {
        fault_ = absl::DeadlineExceededError("no answer in time");
      } else if (now >= last_ + (kQueueTimeouts * timeout)) {
        fault_ = absl::ResourceExhaustedError("no connection came free in time");
      } else {
        ended_.wait_until(lock, (running_ > 0 ? last_ : now) + timeout);
      }
    }
    abandoned_ = true;
    return fault_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable ended_;
  size_t unfinished_;
  size_t running_ = 0;
  Clock::time_point last_ = Clock::now();
  absl::Status fault_;
  bool abandoned_ = false;
};

// `work` may outlive the call, so it must own what it uses.
absl::Status ask(ConnectionPool& pool, Clock::duration timeout, size_t parts,
                 std::function<absl::Status(Connection&, size_t part)> work) {
  const auto progress = std::make_shared<Progress>(parts);
  pool.submit({.parts = parts,
               .work =
                   [progress, work = std::move(work)](Connection& connection, size_t part) {
                     progress->runPart([&] { return work(connection, part); });
                   },
               .keep_going = [progress] { return progress->noteAnswer(); }});
  return progress->wait(timeout);
}

// What the parts of a get have found so far.
class Findings {
 public:
  explicit Findings(std::span<const Digest> keys)
      : keys_(keys.begin(), keys.end()), lookups_(keys.size(), Bytes()) {}

  // An outage is one fault, however many lookups it fails.
  absl::Status lookUp(Connection& connection, size_t first, size_t most) {
    std::vector<Lookup> found =
        connection.get(std::span(keys_).subspan(first, std::min(most, keys_.size() - first)));
    std::vector<std::string> names = connection.takeNamesToRenew();
    const std::scoped_lock lock(mutex_);
    if (lookups_.empty()) return absl::CancelledError();
    std::ranges::move(names, std::back_inserter(to_renew_));
    for (Lookup& lookup : found) {
      if (isOutage(lookup.status()) || absl::IsCancelled(lookup.status())) return lookup.status();
      lookups_[first++] = std::move(lookup);
    }
    return absl::OkStatus();
  }

  // The lookups, and the names to renew.
  std::pair<std::vector<Lookup>, std::vector<std::string>> take() {
    const std::scoped_lock lock(mutex_);
    return {std::exchange(lookups_, {}), std::exchange(to_renew_, {})};
  }

 private:
  const std::vector<Digest> keys_;
  std::mutex mutex_;
  std::vector<Lookup> lookups_;
  std::vector<std::string> to_renew_;
};

}  // namespace

RemoteStore::RemoteStore(const Connect& connect, const Options& options, Observer observer)
    : options_(options),
      observer_(std::move(observer)),
      backlog_(options.backlog_bytes, observer_.on_backlog),
      readers_(connect, options.readers),
      writers_(connect, options.writers),
      checker_(connect, 1) {
  checkServer();
  pinger_ = repeatEvery(kCheckInterval, [this] { checkServer(); });
}

RemoteStore::~RemoteStore() {
  const std::scoped_lock lock(mutex_);
  stop_by_ = Clock::now() + kWritesAtStop;
  changed_.notify_all();
}

RemoteStore::Health RemoteStore::health() const {
  if (!reads_) return Health::kDown;
  return writes_ ? Health::kUp : Health::kOnlyReads;
}

void RemoteStore::set(std::atomic<bool>& ability, bool value) {
  const std::scoped_lock lock(mutex_);
  const Health before = health();
  ability = value;
  if (health() == before) return;
  observer_.on_health(health());
  changed_.notify_all();
}

void RemoteStore::reportRead(const absl::Status& fault) {
  if (isOutage(fault)) set(reads_, false);
  // The ping will tell whether it refuses one call or all.
  next_ping_ = Clock::time_point();
  observer_.on_fault(fault);
}

void RemoteStore::reportWrite(const absl::Status& fault) {
  set(writes_, false);
  observer_.on_fault(fault);
}

void RemoteStore::checkServer() {
  if (health() == Health::kUp && Clock::now() < next_ping_.load()) return;
  next_ping_ = Clock::now() + options_.ping_interval;
  const auto check = [&](absl::Status (Connection::*question)()) {
    return ask(checker_, options_.timeout, 1,
               [question](Connection& connection, size_t) { return (connection.*question)(); });
  };
  if (const absl::Status fault = check(&Connection::ping); !fault.ok()) {
    reportRead(isOutage(fault) ? fault : absl::UnavailableError(fault.message()));
    return;
  }
  if (!writes_ && check(&Connection::tryWriting).ok()) set(writes_, true);
  set(reads_, true);
}

std::vector<Lookup> RemoteStore::get(std::span<const Digest> keys) {
  if (keys.empty() || !reads_) return std::vector<Lookup>(keys.size(), Bytes());
  const auto findings = std::make_shared<Findings>(keys);
  const size_t each = options_.keys_per_get;
  const absl::Status fault =
      ask(readers_, options_.timeout, (keys.size() + each - 1) / each,
          [this, findings, each, room = Room::current()](Connection& connection, size_t part) {
            const Room::Scope callers_room(room);
            return reads_ ? findings->lookUp(connection, part * each, each) : absl::OkStatus();
          });
  if (!fault.ok()) reportRead(fault);
  auto [lookups, to_renew] = findings->take();
  for (Lookup& lookup : lookups) {
    if (!lookup.ok() && !roomWanted(lookup.status()))
      reportRead(std::exchange(lookup, Bytes()).status());
  }
  queueRenewal(std::move(to_renew));
  return std::move(lookups);
}

// One that is lost only lets an entry expire sooner.
void RemoteStore::queueRenewal(std::vector<std::string> names) {
  if (names.empty() || health() != Health::kUp) return;
  const auto place = backlog_.add(names.size() * (sizeof(std::string) + names.front().size()));
  if (!place) return;
  const size_t each = options_.keys_per_get;
  const size_t parts = (names.size() + each - 1) / each;
  auto work = [this, place, each, names = std::move(names)](Connection& connection, size_t part) {
    if (health() != Health::kUp || !mayStillWrite()) return;
    const std::span rest = std::span(names).subspan(part * each);
    const absl::Status fault = connection.renew(rest.first(std::min(each, rest.size())));
    if (!fault.ok() && !absl::IsCancelled(fault)) reportWrite(fault);
  };
  writers_.submit(
      {.parts = parts, .work = std::move(work), .keep_going = [this] { return mayStillWrite(); }});
}

absl::Status RemoteStore::put(const Digest& key, Bytes bytes) {
  const auto place = backlog_.add(bytes->size(), key);
  if (!place) {
    observer_.on_fault(absl::ResourceExhaustedError("a write was dropped: too many are waiting"));
    return absl::OkStatus();
  }
  const auto written = std::make_shared<std::promise<void>>();
  const std::future<void> done = written->get_future();
  const Clock::time_point begin_by = Clock::now() + kWriteDeadline;
  writers_.submit({.work =
                       [=, this, bytes = std::move(bytes)](Connection& connection, size_t) {
                         write(connection, key, bytes, *place, begin_by);
                         written->set_value();
                       },
                   .keep_going = [this] { return mayStillWrite(); }});
  if (nearby_ && health() == Health::kUp) done.wait_for(kWaitForWrite);
  return absl::OkStatus();
}

// The second try is for the write that met a failover. A third would let an entry that the server
// never takes pause the others again and again.
void RemoteStore::write(Connection& connection, const Digest& key, const Bytes& bytes,
                        const Backlog::Place& place, Clock::time_point begin_by) {
  for (int tries = 0; tries < 2 && awaitWrites(begin_by); ++tries) {
    if (place.outdated) return;
    const Clock::time_point start = Clock::now();
    const absl::Status status = connection.put(key, bytes);
    nearby_ = Clock::now() - start < 2 * kWaitForWrite;
    if (status.ok() || absl::IsCancelled(status)) return;
    reportWrite(status);
  }
  if (place.outdated) return;
  observer_.on_fault(absl::ResourceExhaustedError("a write was dropped: it was not taken in time"));
}

bool RemoteStore::awaitWrites(Clock::time_point until) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, until, [&] {
    return health() == Health::kUp || stop_by_.load() != Clock::time_point::max();
  });
  return health() == Health::kUp && Clock::now() < until && mayStillWrite();
}

absl::Status RemoteStore::askToRemove(std::function<absl::Status(Connection&)> removal) {
  absl::Status status = ask(readers_, kRemovalTimeouts * options_.timeout, 1,
                            [removal = std::move(removal)](Connection& connection, size_t) {
                              return removal(connection);
                            });
  if (!status.ok()) reportRead(status);
  return status;
}

absl::Status RemoteStore::remove(std::span<const Digest> keys) {
  backlog_.outdate(keys);
  return askToRemove([keys = std::vector(keys.begin(), keys.end())](Connection& connection) {
    return connection.remove(keys);
  });
}

absl::Status RemoteStore::clear() {
  backlog_.outdateAll();
  return askToRemove(&Connection::clear);
}

}  // namespace passmill::storage
