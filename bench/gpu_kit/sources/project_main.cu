// project ITEMS X Y: runs the library of examples/cmake.
#include "files.h"
#include "project.h"

int main(int argc, char** argv) {
  require(argc == 4, "usage", "project ITEMS X Y");
  Buffer items(argv[1]);
  Buffer x(argv[2]);
  Buffer y(argv[3]);
  runPrimitives(items.as<void>());
  runSaxpy(2.5f, x.as<float>(), y.as<float>(), 1000);
  items.save();
  x.save();
  y.save();
}
