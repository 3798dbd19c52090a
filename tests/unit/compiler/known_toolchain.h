#pragma once

#include <google/protobuf/text_format.h>

#include "passmill/v1/compiler.pb.h"

namespace passmill::resolve {

// A little of what a worker reports, with every kind of target and option.
inline const v1::DescribeResponse& knownToolchain() {
  static const v1::DescribeResponse known = [] {
    v1::DescribeResponse parsed;
    google::protobuf::TextFormat::ParseFromString(R"(
      targets { name: "gfx90a" vendor: VENDOR_AMD features: ["sramecc", "xnack"] }
      targets { name: "gfx942" vendor: VENDOR_AMD features: ["sramecc", "xnack"] }
      targets { name: "gfx1100" vendor: VENDOR_AMD }
      targets { name: "sm_80" vendor: VENDOR_NVIDIA }
      targets { name: "sm_100a" vendor: VENDOR_NVIDIA }
      targets { name: "vulkan" vendor: VENDOR_SPIRV aliases: "vulkan1.3" }
      backend_options { name: "unroll-threshold" }
      backend_options { name: "nvptx-short-ptr" vendor: VENDOR_NVIDIA values: ["true", "false"] }
      backend_options { name: "spirv-ext" vendor: VENDOR_SPIRV values: ["+a", "+b"] list: true }
    )",
                                                  &parsed);
    return parsed;
  }();
  return known;
}

}  // namespace passmill::resolve
