// passmill-worker: compiles one job at a time for the daemon that started it, or runs one request
// by itself.
#include <unistd.h>

#include "compiler/worker/serve.h"
#include "compiler/worker/standalone.h"

// Nothing that LLVM's destructors would free matters any more.
int main(int argc, char** argv) {
  _exit(argc > 1 ? passmill::compiler::runStandalone(argc, argv) : passmill::compiler::serve());
}
