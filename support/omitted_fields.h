#pragma once

namespace passmill {

// A compile call with this header and value gets results without their `passes`.
inline constexpr const char* kOmitHeader = "passmill-omit";
inline constexpr const char* kOmitPasses = "passes";

}  // namespace passmill
