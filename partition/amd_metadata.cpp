#include "partition/amd_metadata.h"

#include <nlohmann/json.hpp>

namespace passmill::partition {

absl::StatusOr<std::string> mergeMetadata(std::span<const std::string> parts) {
  using Json = nlohmann::json;
  Json merged = Json::object();
  for (const std::string& bytes : parts) {
    Json part = Json::from_msgpack(bytes, /*strict=*/true, /*allow_exceptions=*/false);
    if (!part.is_object()) return absl::InvalidArgumentError("a part's metadata is malformed");
    for (auto& [key, value] : part.get_ref<Json::object_t&>()) {
      Json& known = merged[key];
      if (known.is_null()) {
        known = std::move(value);
      } else if (key == "amdhsa.kernels" && known.is_array() && value.is_array()) {
        for (Json& kernel : value) known.push_back(std::move(kernel));
      } else if (known != value) {
        return absl::InvalidArgumentError("the parts of the module disagree in their metadata");
      }
    }
  }
  std::string bytes;
  Json::to_msgpack(merged, bytes);
  return bytes;
}

}  // namespace passmill::partition
