// nvcc's host source includes the kernels' stubs, and those include the fatbin as assembly. It is
// compiled with an empty fatbin, and the real one is put into the object last. So the host compiler
// does not wait for ptxas, and an edit of a kernel leaves its result a hit.
#pragma once

#include "client/launcher/run/step.h"

namespace passmill::launcher {

// In place of `host`. `bundler` is the step that runs fatbinary, and `parser` runs cudafe++.
Steps nvccHostSteps(Step host, const Step& bundler, const Step& parser);

struct HostCode {
  // Without the bodies of device functions, which cudafe++ leaves between `#if 0` and `#endif`.
  std::string seen;
  // Without line numbers and line breaks as well.
  std::string unnumbered;
};

HostCode hostCodeOf(std::string_view whole);

}  // namespace passmill::launcher
