#include "compiler/targets/nvidia/chip.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <array>

namespace passmill::compiler::nvidia {
namespace {

using namespace llvm;

// Pairs of a PTX version, and the driver of the CUDA release that brought it.
constexpr std::array kDrivers = std::to_array<std::pair<unsigned, unsigned>>(
    {{60, 384}, {61, 387}, {62, 396}, {63, 410}, {64, 418}, {65, 440}, {70, 450},
     {71, 455}, {72, 460}, {73, 465}, {74, 470}, {75, 495}, {76, 510}, {77, 515},
     {78, 520}, {80, 525}, {81, 530}, {82, 535}, {83, 545}, {84, 550}, {85, 555},
     {86, 565}, {87, 570}, {88, 575}, {90, 580}});

}  // namespace

Chip::Chip(StringRef name) {
  if (name.consume_front("sm_") && !name.consumeInteger(10, number) && !name.empty()) {
    suffix = name.front();
  }
}

bool Chip::runsCodeFor(const Chip& built) const {
  if (built.suffix == 'a') return number == built.number && suffix == 'a';
  if (built.suffix == 'f' && (suffix == '\0' || number / 10 != built.number / 10)) return false;
  return built.number != 0 && built.number <= number;
}

uint64_t Chip::sharedBytes() const {
  uint64_t kibibytes = 227;
  if (number < 70) kibibytes = 48;
  if (number == 70 || number == 72) kibibytes = 96;
  if (number == 75) kibibytes = 64;
  if (number == 80 || number == 87) kibibytes = 163;
  if (is_contained({86U, 88U, 89U, 120U, 121U}, number)) kibibytes = 99;
  return kibibytes << 10;
}

unsigned Chip::threadsThatFit(unsigned registers) const {
  constexpr unsigned kWarp = 32;
  constexpr unsigned kMaxWarps = 32;
  // A warp's registers come in units of 256, from one of four equal files.
  constexpr unsigned kUnit = 256;
  constexpr unsigned kFiles = 4;
  const unsigned for_a_block = number == 53 || number == 62 ? 32768 : 65536;
  const unsigned for_a_warp = alignTo(std::max(registers, 1U) * kWarp, kUnit);
  return kWarp * std::min(kMaxWarps, for_a_block / kFiles / for_a_warp * kFiles);
}

unsigned Chip::firstPtxVersion() const {
  if (number == 88 || number == 110) return 90;
  if (suffix == 'f' || number == 103 || number == 121) return 88;
  // PTX 8.6 has sm_100, but its CUDA release was never published.
  if (number >= 100) return 87;
  if (suffix == 'a') return 80;
  if (number >= 89) return 78;
  if (number == 87) return 74;
  return number == 86 ? 71 : 70;
}

// A cubin loads on every driver of its CUDA's major version that knows its chip.
unsigned Chip::driverForCubin(unsigned newest_ptx_version) const {
  return driverForPtx(std::max(newest_ptx_version / 10 * 10, firstPtxVersion()));
}

unsigned driverForPtx(unsigned ptx_version) {
  const auto* found = find_if(kDrivers, [&](const auto& row) { return row.first >= ptx_version; });
  return (found != kDrivers.end() ? *found : kDrivers.back()).second;
}

}  // namespace passmill::compiler::nvidia
