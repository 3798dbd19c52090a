// What the daemon's half of this vendor and the worker's half must spell alike.
#pragma once

#include <string_view>

namespace passmill::resolve {

inline constexpr std::string_view kPtxasProgram = "ptxas";
inline constexpr std::string_view kLibdevice = "libdevice";

// The options of ptxas that the worker looks for, without their dashes. In a resolved request, each
// option is one word: "--NAME" or "--NAME=VALUE".
inline constexpr std::string_view kPtxasDeviceDebug = "device-debug";
inline constexpr std::string_view kPtxasLineInfo = "generate-line-info";
inline constexpr std::string_view kPtxasOptLevel = "opt-level";
inline constexpr std::string_view kPtxasVerbose = "verbose";

}  // namespace passmill::resolve
