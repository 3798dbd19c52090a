#include "server/rpc/siblings.h"

#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <chrono>
#include <regex>

#include "passmill/v1/admin.grpc.pb.h"
#include "passmill/v1/compiler.grpc.pb.h"
#include "server/observe/usage.h"
#include "support/addresses.h"
#include "support/private_sockets.h"

namespace passmill::server {
namespace {

namespace fs = std::filesystem;

constexpr const char* kHeader = "passmill-sibling";
// Statistics do without a sibling that hangs. A cache that may not be empty is an error.
constexpr std::chrono::seconds kStatsPatience(5);
constexpr std::chrono::seconds kAdminPatience(60);
constexpr ptrdiff_t kMaxIdleDaemons = 8;
constexpr std::chrono::days kFilesKept(1);

class Sibling {
 public:
  Sibling(const fs::path& socket, std::chrono::seconds patience)
      : socket_(socket), deadline_(std::chrono::system_clock::now() + patience) {
    grpc::ChannelArguments arguments;
    // Otherwise it inherits the wait before reconnecting to an earlier daemon of this name.
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    channel_ = grpc::CreateCustomChannel(grpcAddressOf(socket), grpc::InsecureChannelCredentials(),
                                         arguments);
  }

  // One that has ended meanwhile gives an empty response.
  template <class Service, class Request, class Response>
  absl::StatusOr<Response> call(grpc::Status (Service::Stub::*method)(grpc::ClientContext*,
                                                                      const Request&, Response*),
                                const Request& request) const {
    grpc::ClientContext context;
    context.set_deadline(deadline_);
    context.AddMetadata(kHeader, "1");
    Response response;
    const grpc::Status status =
        (Service::NewStub(channel_).get()->*method)(&context, request, &response);
    if (status.ok() || !isListening(socket_)) return response;
    return absl::FailedPreconditionError("the private daemon at " + socket_.native() + ": " +
                                         status.error_message());
  }

 private:
  fs::path socket_;
  std::chrono::system_clock::time_point deadline_;
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace

Siblings::Siblings(const Settings& settings)
    : socket_(settings.is_private ? unixSocketOf(settings.listen) : "") {}

bool Siblings::sent(const grpc::ServerContext& call) {
  return call.client_metadata().contains(kHeader);
}

std::vector<fs::path> Siblings::running() const {
  if (socket_.empty()) return {};
  std::vector<fs::path> sockets = siblingSockets(socket_);
  std::erase_if(sockets, [](const fs::path& socket) { return !isListening(socket); });
  return sockets;
}

void Siblings::addStats(v1::GetStatsResponse& stats) const {
  for (const fs::path& socket : running()) {
    const auto theirs =
        Sibling(socket, kStatsPatience)
            .call<v1::Compiler>(&v1::Compiler::Stub::GetStats, v1::GetStatsRequest());
    if (theirs.ok()) addCounts(stats, *theirs);
  }
}

absl::Status Siblings::clearCache() const {
  absl::Status status;
  for (const fs::path& socket : running()) {
    status.Update(Sibling(socket, kAdminPatience)
                      .call<v1::Admin>(&v1::Admin::Stub::ClearCache, v1::ClearCacheRequest())
                      .status());
  }
  return status;
}

absl::StatusOr<bool> Siblings::evict(std::span<const storage::Digest> keys) const {
  bool found = false;
  for (const fs::path& socket : running()) {
    const Sibling sibling(socket, kAdminPatience);
    for (const storage::Digest& key : keys) {
      v1::EvictCacheRequest request;
      request.set_key(storage::toHex(key));
      const auto response = sibling.call<v1::Admin>(&v1::Admin::Stub::EvictCache, request);
      if (!response.ok()) return response.status();
      found = found || (response->found() && key == keys.front());
    }
  }
  return found;
}

bool Siblings::crowdOut() const {
  if (socket_.empty()) return false;
  std::error_code gone;
  const fs::file_time_type started = fs::last_write_time(socket_, gone);
  return std::ranges::count_if(siblingSockets(socket_), [&](const fs::path& socket) {
           return fs::last_write_time(socket, gone) > started;
         }) >= kMaxIdleDaemons;
}

void Siblings::removeOldFiles() const {
  if (socket_.empty()) return;
  const std::regex errors(R"([\d.]+-(?:[\da-f]{8}-)?[\da-f]{16}\.err)");
  const fs::file_time_type cutoff = fs::file_time_type::clock::now() - kFilesKept;
  std::error_code error;
  for (fs::directory_iterator entry(socket_.parent_path(), error), end; entry != end;
       entry.increment(error)) {
    const auto with = [&](const char* extension) {
      return fs::path(entry->path()).replace_extension(extension);
    };
    // A client empties the .err file as it starts a daemon, under the lock.
    if (!std::regex_match(entry->path().filename().native(), errors) ||
        entry->last_write_time(error) > cutoff ||
        fs::last_write_time(with(".log"), error) > cutoff || isListening(with(".sock"))) {
      continue;
    }
    for (const char* extension : {".sock", ".log", ".1.log", ".lock", ".err"}) {
      fs::remove(with(extension), error);
    }
  }
}

}  // namespace passmill::server
