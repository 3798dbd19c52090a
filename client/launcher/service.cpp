// The daemon has no calls for tools yet, so every step runs here.
#include "client/launcher/service.h"

namespace passmill::launcher {

class Service::State {};

Service::Service(ClientOptions, v1::Priority) {}
Service::~Service() = default;
void Service::wake() {}
bool Service::isPrivate() const { return true; }
absl::Status Service::offers(const toolchain::Tool&) {
  return absl::UnimplementedError("no service");
}
absl::StatusOr<ToolRun> Service::run(const toolchain::Tool& tool, const toolchain::ToolCall&,
                                     const std::string&, bool, const std::stop_token&) {
  return offers(tool);
}
storage::Store* Service::published() { return nullptr; }
void Service::count(std::string_view, std::string_view, std::string_view) {}

}  // namespace passmill::launcher
