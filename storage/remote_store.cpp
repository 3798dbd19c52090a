#include "storage/remote_store.h"

#include "support/repeating.h"

namespace passmill::storage {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint64_t kMaxUnwrittenBytes = uint64_t{256} << 20;
// A reader is busy for a whole batch, and a get that finds none free in time begins an outage.
constexpr unsigned kMaxReaders = 32;
constexpr unsigned kMaxWriters = 2;
constexpr auto kPingInterval = std::chrono::seconds(1);
// Enough for a server nearby, so that another machine finds the entry as soon as put returns.
constexpr auto kWaitForWrite = std::chrono::milliseconds(5);
constexpr auto kWriteDeadline = std::chrono::seconds(10);

}  // namespace

RemoteStore::RemoteStore(const Connect& connect, std::chrono::microseconds timeout,
                         Observer observer)
    : timeout_(timeout),
      observer_(std::move(observer)),
      readers_(connect, kMaxReaders),
      writers_(connect, kMaxWriters) {
  ping();
  pinger_ = repeatEvery(kPingInterval, [this] { ping(); });
}

void RemoteStore::ping() {
  if (ask(&Connection::ping).ok()) observer_.on_ping(/*ends_outage=*/!up_.exchange(true));
}

void RemoteStore::report(const absl::Status& fault) {
  if (isOutage(fault)) up_ = false;
  observer_.on_fault(fault);
}

absl::Status RemoteStore::ask(ConnectionPool::Work work) {
  const auto deadline = std::make_shared<std::atomic<Clock::time_point>>(Clock::now() + timeout_);
  const auto extend = [this, deadline] {
    const Clock::time_point now = Clock::now();
    if (now > deadline->load()) return false;
    *deadline = now + timeout_;
    return true;
  };
  std::future<absl::Status> done = readers_.submit(std::move(work), *deadline, extend);
  bool ready = false;
  do {
    ready = done.wait_until(deadline->load()) == std::future_status::ready;
  } while (!ready && Clock::now() < deadline->load());

  absl::Status status = ready ? done.get() : absl::CancelledError();
  if (absl::IsCancelled(status)) status = absl::DeadlineExceededError("no answer in time");
  if (!status.ok()) report(status);
  return status;
}

std::vector<Lookup> RemoteStore::get(std::span<const Digest> keys) {
  const auto found = std::make_shared<std::vector<Lookup>>();
  const auto work = [found, keys = std::vector(keys.begin(), keys.end())](Connection& connection) {
    *found = connection.get(keys);
    // An outage is one fault, however many lookups it fails.
    for (const Lookup& lookup : *found) {
      if (isOutage(lookup.status()) || absl::IsCancelled(lookup.status())) return lookup.status();
    }
    return absl::OkStatus();
  };
  if (keys.empty() || !up_ || !ask(work).ok()) return std::vector<Lookup>(keys.size(), Bytes());
  for (Lookup& lookup : *found) {
    if (!lookup.ok()) report(std::exchange(lookup, Bytes()).status());
  }
  touchHits(keys, *found);
  return std::move(*found);
}

// Its faults are not reported: a read-only replica refuses every touch, and still gives hits.
void RemoteStore::touchHits(std::span<const Digest> keys, std::span<const Lookup> found) {
  std::vector<Connection::Entry> hits;
  uint64_t bytes = 0;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (*found[i]) bytes += hits.emplace_back(keys[i], *found[i]).second->size();
  }
  if (hits.empty()) return;
  queueWrite(bytes,
             [hits = std::move(hits)](Connection& connection) { return connection.touch(hits); });
}

absl::Status RemoteStore::put(const Digest& key, Bytes bytes) {
  const std::future<absl::Status> written =
      queueWrite(bytes->size(), [this, key, bytes](Connection& connection) {
        absl::Status status = connection.put(key, bytes);
        if (!status.ok() && !absl::IsCancelled(status)) report(status);
        return status;
      });
  if (written.valid()) written.wait_for(kWaitForWrite);
  return absl::OkStatus();
}

std::future<absl::Status> RemoteStore::queueWrite(uint64_t bytes, ConnectionPool::Work work) {
  if (!up_ || unwritten_bytes_ > kMaxUnwrittenBytes) return {};
  unwritten_bytes_ += bytes;
  // It ends with the work, whether that runs or is dropped.
  const std::shared_ptr<void> counted(nullptr, [this, bytes](void*) { unwritten_bytes_ -= bytes; });
  return writers_.submit(
      [this, work = std::move(work), counted](Connection& connection) {
        return up_ ? work(connection) : absl::CancelledError();
      },
      Clock::now() + kWriteDeadline, [this] { return up_.load(); });
}

absl::Status RemoteStore::remove(std::span<const Digest> keys) {
  return ask([keys = std::vector(keys.begin(), keys.end())](Connection& connection) {
    return connection.remove(keys);
  });
}

absl::Status RemoteStore::clear() { return ask(&Connection::clear); }

}  // namespace passmill::storage
