#include "server/rpc/intake.h"

#include <sys/socket.h>
#include <unistd.h>

#include <numeric>
#include <shared_mutex>

#include "server/settings/memory_plan.h"
#include "server/workers/worker_process.h"

namespace passmill::server {
namespace {

constexpr uint64_t kBytesBetweenMeasures = uint64_t{1} << 20;

std::shared_mutex intake_mutex;
Intake* intake_of_process = nullptr;

void setIntake(Intake* intake) {
  const std::scoped_lock lock(intake_mutex);
  intake_of_process = intake;
}

bool isAdmitted(int fd, uint64_t bytes) {
  const std::shared_lock lock(intake_mutex);
  return intake_of_process == nullptr || intake_of_process->admit(fd, bytes);
}

}  // namespace

Intake::Intake(const Settings& settings, Connections& connections, Metrics& metrics,
               std::function<void()> on_reset)
    : connections_(connections),
      max_resident_bytes_(residentBytesOf(getpid()) + settings.request_memory +
                          transportMemory(settings) + backlogMemory(settings)),
      cached_bytes_(metrics.memory_cache_bytes),
      on_reset_(std::move(on_reset)) {
  setIntake(this);
}

Intake::~Intake() { setIntake(nullptr); }

uint64_t Intake::ceiling() const {
  return max_resident_bytes_ + static_cast<uint64_t>(cached_bytes_.Value());
}

bool Intake::isNearlyFull() const {
  return residentBytesOf(getpid()) + kFloodReserveBytes > ceiling();
}

// While unfinished messages fit in the reserve, they are not what has filled the process.
bool Intake::isOverItsShare(const Connection& connection, Connection::Count count) const {
  const uint64_t own = connection.pendingBytes(count);
  if (own < Connection::kSomeBytes || !connection.isOpen()) return false;
  const std::vector<uint64_t> all = connections_.unfinishedMessages(count);
  return std::reduce(all.begin(), all.end()) > kFloodReserveBytes &&
         own > kFloodReserveBytes / all.size();
}

bool Intake::admit(int fd, uint64_t bytes) {
  const std::shared_ptr<Connection> connection = connections_.lastAt(fd);
  if (!connection) return true;
  connection->noteRead(bytes);
  if ((read_bytes_.fetch_add(bytes) % kBytesBetweenMeasures) + bytes >= kBytesBetweenMeasures) {
    const uint64_t resident = residentBytesOf(getpid());
    excess_bytes_ = resident - std::min(resident, ceiling());
  }
  // What is in the socket can still be read after it is shut down.
  if (connection->wasEnded()) return !connection->isOpen();
  const uint64_t excess = excess_bytes_;
  const auto count =
      excess > kFloodReserveBytes ? Connection::Count::kMost : Connection::Count::kLikely;
  if (excess == 0 || !isOverItsShare(*connection, count)) return true;
  connection->end();
  on_reset_();
  return false;
}

}  // namespace passmill::server

// The dynamic linker prefers this to the C library's.
extern "C" [[gnu::visibility("default")]] ssize_t recvmsg(int fd, msghdr* message, int flags) {
  mmsghdr one{.msg_hdr = *message, .msg_len = 0};
  if (recvmmsg(fd, &one, 1, flags, nullptr) < 0) return -1;
  *message = one.msg_hdr;
  if (passmill::server::isAdmitted(fd, one.msg_len)) return one.msg_len;
  errno = ECONNRESET;
  return -1;
}
