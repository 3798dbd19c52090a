// AddressSanitizer's options for programs that link LLVM. They are built in, since a worker gets no
// environment.
//
// The distribution's LLVM is not instrumented. Its allocators, inlined into our code, would poison
// memory that its own copies of them then hand out. And LLVM frees little of what it keeps.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __asan_default_options() {
  return "allow_user_poisoning=0:detect_leaks=0:quarantine_size_mb=16";
}
