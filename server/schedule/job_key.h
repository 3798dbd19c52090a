#pragma once

#include <string_view>

#include "storage/owner.h"
#include "worker/worker.pb.h"

namespace passmill::server {

// What a job's result is cached under. `job` must be resolved: equal jobs are then equal messages.
// `input` is the digest of its input.
inline storage::Digest jobKey(std::string_view space, std::string_view toolchain,
                              const worker::Job& job, const storage::Digest& input) {
  // The daemon's version stands for how it joins parts.
  return storage::ownedBy(
      space, storage::hashFields({PASSMILL_VERSION, space, toolchain, job.SerializeAsString(),
                                  storage::bytesOf(input)}));
}

// What a client's entry is stored under. It has fewer fields than a job's key, so no client can
// choose a key that meets one.
inline storage::Digest publishedKey(std::string_view space, const storage::Digest& chosen) {
  return storage::ownedBy(space,
                          storage::hashFields({"published", space, storage::bytesOf(chosen)}));
}

}  // namespace passmill::server
