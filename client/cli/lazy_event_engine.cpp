#include "client/cli/lazy_event_engine.h"

#include <grpc/event_engine/event_engine.h>

// gRPC's own engine. CreateEventEngine would call the factory below instead.
namespace grpc_event_engine::experimental {
std::unique_ptr<EventEngine> DefaultEventEngineFactory();  // NOLINT(readability-identifier-naming)
}  // namespace grpc_event_engine::experimental

namespace passmill::cli {
namespace {

namespace engines = grpc_event_engine::experimental;

// Never destroyed, since its threads may run until the process ends.
engines::EventEngine& realEngine() {
  static const auto* const engine =
      new std::shared_ptr<engines::EventEngine>(engines::DefaultEventEngineFactory());
  return **engine;
}

class LazyEngine final : public engines::EventEngine {
 public:
  absl::StatusOr<std::unique_ptr<Listener>> CreateListener(
      Listener::AcceptCallback on_accept, absl::AnyInvocable<void(absl::Status)> on_shutdown,
      const engines::EndpointConfig& config,
      std::unique_ptr<engines::MemoryAllocatorFactory> allocators) override {
    return realEngine().CreateListener(std::move(on_accept), std::move(on_shutdown), config,
                                       std::move(allocators));
  }
  ConnectionHandle Connect(OnConnectCallback on_connect, const ResolvedAddress& address,
                           const engines::EndpointConfig& config,
                           engines::MemoryAllocator allocator, Duration timeout) override {
    return realEngine().Connect(std::move(on_connect), address, config, std::move(allocator),
                                timeout);
  }
  bool CancelConnect(ConnectionHandle handle) override {
    return realEngine().CancelConnect(handle);
  }
  bool IsWorkerThread() override { return realEngine().IsWorkerThread(); }
  std::unique_ptr<DNSResolver> GetDNSResolver(
      const DNSResolver::ResolverOptions& options) override {
    return realEngine().GetDNSResolver(options);
  }
  void Run(Closure* closure) override { realEngine().Run(closure); }
  void Run(absl::AnyInvocable<void()> closure) override { realEngine().Run(std::move(closure)); }
  TaskHandle RunAfter(Duration when, Closure* closure) override {
    return realEngine().RunAfter(when, closure);
  }
  TaskHandle RunAfter(Duration when, absl::AnyInvocable<void()> closure) override {
    return realEngine().RunAfter(when, std::move(closure));
  }
  bool Cancel(TaskHandle handle) override { return realEngine().Cancel(handle); }
};

}  // namespace

void startEventEngineOnFirstUse() {
  engines::SetEventEngineFactory([] { return std::make_unique<LazyEngine>(); });
}

}  // namespace passmill::cli
