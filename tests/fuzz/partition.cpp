#include <array>

#include "partition/elf_object.h"
#include "partition/ir_text.h"
#include "partition/ir_writer.h"
#include "tests/fuzz/fuzzer.h"

using namespace passmill::partition;

namespace {

// Something of each kind that the reader knows. The input replaces a piece of it.
constexpr std::string_view kModule = R"(target triple = "amdgcn-amd-amdhsa"
%0 = type { %struct.s }
%struct.s = type { i8 }
$f = comdat any
@.str.1 = private unnamed_addr constant [1 x i8] c"\00"
@v = addrspace(1) global %struct.s zeroinitializer
@llvm.used = appending global [1 x ptr] [ptr @v]
define linkonce_odr ptr @f(ptr returned %0) #0 comdat {
  %2 = alloca ptr
  %3 = addrspacecast ptr %2 to ptr
  store ptr @f, ptr %3
4:
  %5 = icmp slt i32 %i, 64 ; a comment
  %6 = add i32 %i, 1
  call void asm "s_nop\09", ""(ptr @.str.1), !srcloc !1
  br label %4, !llvm.loop !0
}
define amdgpu_kernel void @_ZN1a1bIiEEvv() #0 {
  call ptr @f(ptr @v)
}
define void @k() {
  tail call ptr @f(ptr @v)
}
attributes #0 = { nounwind "a"="b" }
!nvvm.annotations = !{!2}
!0 = distinct !{!0, !1}
!1 = !{!"llvm.loop.unroll.enable"}
!2 = !{ptr @k, !"kernel", i32 1}
)";

void cut(std::string_view text) {
  require(!cutIr(text).empty());
  const std::optional<IrModule> module = IrModule::read(text);
  std::optional<IrGraph> facts = module ? IrGraph::of(*module) : std::nullopt;
  if (!module || !facts) return;
  for (IrGraph::Extra& extra : facts->extras) extra.size = 100;
  // No input is long enough to be worth dividing at any prices.
  for (const Part& part : planParts(facts->graph, Purpose::kExact, nullptr))
    require(!writePart(*module, *facts, part).empty());
}

}  // namespace

void fuzz(std::string_view input) {
  cut(input);
  if (input.size() >= 3) {
    const auto byte = [&](size_t at) -> size_t { return static_cast<unsigned char>(input[at]); };
    cut(std::string(kModule).replace(((byte(0) << 8) | byte(1)) % kModule.size(), byte(2),
                                     input.substr(3)));
  }
  const size_t half = input.size() / 2;
  std::array parts = {std::string(input.substr(0, half)), std::string(input.substr(half))};
  joinPtx(parts).IgnoreError();
  parts = {std::string(input), std::string(input)};
  if (prepareForLink(parts).ok()) require(ElfObject::read(parts[1]).ok());
}
