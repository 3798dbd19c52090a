#include "compiler/driver/context/input_kind.h"
#include "compiler/targets/nvidia/ptx_input.h"
#include "compiler/targets/nvidia/ptx_text.h"
#include "support/text.h"
#include "tests/fuzz/fuzzer.h"

using namespace passmill::compiler;

void fuzz(std::string_view input) {
  const Classification found = classifyInput(input);
  require(found.description.empty() == (found.kind != InputKind::kOther));
  for (const std::string_view comment : {";", "//"}) {
    require(findDeepNesting(input, comment, 3).value_or(0) <= input.size());
  }
  nvidia::describePtxLine(input, 3);
  nvidia::outlinePtx(nvidia::tidyPtx(input));
  const std::string valid = passmill::validUtf8(input);
  require(passmill::validUtf8(valid) == valid);
}
