// Stands in for a toolchain's program, and does what its first argument says.
//
//   write N    writes N bytes to the file "out"
//   hold N     takes N bytes of memory, and waits
//   wait       waits for SIGUSR1, or a minute, and then writes an empty "out"
//   crash
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <string>
#include <vector>

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv, argv + argc);
  const std::string& action = words.at(1);
  if (action == "crash") __builtin_trap();
  const bool sized = action == "write" || action == "hold";
  const std::string bytes(sized ? std::stoul(words.at(2)) : 0, 'x');
  if (action == "wait" || action == "hold") {
    std::signal(SIGUSR1, [](int) {});
    sleep(60);
  }
  if (sized || action == "wait") std::ofstream("out") << bytes;
}
