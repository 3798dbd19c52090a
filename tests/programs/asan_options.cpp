// AddressSanitizer's options for programs that link LLVM. They are built in, since a worker gets no
// environment.
//
// The distribution's LLVM is not instrumented. Its allocators, inlined into our code, would poison
// memory that its own copies of them then hand out. And LLVM frees little of what it keeps.
// The sanitizer keeps little itself, or the daemon would replace a warm worker for its size.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __asan_default_options() {
  return "allow_user_poisoning=0:detect_leaks=0:quarantine_size_mb=8:malloc_context_size=4:"
         "allocator_release_to_os_interval_ms=100";
}
