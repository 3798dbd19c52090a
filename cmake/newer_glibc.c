// What glibc gained after 2.28, as far as we or the libraries that we link use it. It is compiled
// with this machine's headers, which check the signatures. OldGlibc.cmake says how it is linked.
//
// The programs use these on every machine, so the whole test suite runs them.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// "There may be other threads" is always a safe answer.
char __libc_single_threaded = 0;

// The old functions take the version of struct stat, which on x86-64 has one layout.
enum { kStatVersion = 1 };
int __xstat(int version, const char* path, void* status);
int __lxstat(int version, const char* path, void* status);
int __fxstat(int version, int file, void* status);

int stat(const char* path, struct stat* status) { return __xstat(kStatVersion, path, status); }
int stat64(const char* path, struct stat64* status) { return __xstat(kStatVersion, path, status); }
int lstat(const char* path, struct stat* status) { return __lxstat(kStatVersion, path, status); }
int lstat64(const char* path, struct stat64* status) {
  return __lxstat(kStatVersion, path, status);
}
int fstat(int file, struct stat* status) { return __fxstat(kStatVersion, file, status); }
int fstat64(int file, struct stat64* status) { return __fxstat(kStatVersion, file, status); }

uint32_t arc4random(void) {
  uint32_t value = 0;
  if (TEMP_FAILURE_RETRY(getrandom(&value, sizeof value, 0)) != sizeof value) abort();
  return value;
}

const char* sigdescr_np(int signal) { return strsignal(signal); }

// LLVM reads only this field.
struct mallinfo2 mallinfo2(void) {
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  return (struct mallinfo2){.uordblks = (unsigned)mallinfo().uordblks};
}

// Whether it saw the whole list. It runs after vfork, so it cannot allocate as readdir does.
static int closeListed(int first) {
  const int folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return 0;
  _Alignas(struct dirent64) char entries[1024];
  long bytes = 0;
  while ((bytes = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0) {
    for (long at = 0; at < bytes;) {
      const struct dirent64* entry = (const struct dirent64*)(entries + at);
      const int file = entry->d_name[0] == '.' ? -1 : atoi(entry->d_name);
      if (file >= first && file != folder) close(file);
      at += entry->d_reclen;
    }
  }
  close(folder);
  return bytes == 0;
}

// close_range came with Linux 5.9, and a sandbox may hide /proc.
void closefrom(int first) {
  if (syscall(SYS_close_range, first, ~0U, 0) == 0 || closeListed(first)) return;
  struct rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) abort();
  for (rlim_t file = first; file < limit.rlim_max; ++file) close((int)file);
}

static __typeof__(pthread_cond_clockwait)* real_clockwait;
static void findClockwait(void) { real_clockwait = dlsym(RTLD_NEXT, "pthread_cond_clockwait"); }

// Before 2.30, a C++ condition variable can wait only by the time of day, so setting that back
// prolongs a wait. Where the machine's glibc has the real function, that one is used.
int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                           const struct timespec* deadline) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, findClockwait);
  if (real_clockwait != NULL) return real_clockwait(condition, mutex, clock, deadline);

  const long second = 1000000000;
  struct timespec now;
  struct timespec end;
  clock_gettime(clock, &now);
  clock_gettime(CLOCK_REALTIME, &end);
  const long nanoseconds = end.tv_nsec + deadline->tv_nsec - now.tv_nsec + second;
  end.tv_sec += deadline->tv_sec - now.tv_sec + nanoseconds / second - 1;
  end.tv_nsec = nanoseconds % second;
  return pthread_cond_timedwait(condition, mutex, &end);
}

static int findUnwindTable(struct dl_phdr_info* object, size_t size, void* data) {
  (void)size;
  struct dl_find_object* found = data;
  const uintptr_t address = (uintptr_t)found->dlfo_map_start;
  int holds_address = 0;
  found->dlfo_eh_frame = NULL;
  for (const ElfW(Phdr)* segment = object->dlpi_phdr;
       segment < object->dlpi_phdr + object->dlpi_phnum; ++segment) {
    const uintptr_t start = object->dlpi_addr + segment->p_vaddr;
    if (segment->p_type == PT_LOAD && address - start < segment->p_memsz) holds_address = 1;
    if (segment->p_type == PT_GNU_EH_FRAME) found->dlfo_eh_frame = (void*)start;
  }
  return holds_address;
}

// Every C++ exception needs it. libgcc reads only dlfo_eh_frame.
int _dl_find_object(void* address, struct dl_find_object* found) {
  *found = (struct dl_find_object){.dlfo_map_start = address, .dlfo_map_end = address};
  return dl_iterate_phdr(findUnwindTable, found) != 0 ? 0 : -1;
}

#ifdef PASSMILL_FOR_LIBRARIES
// Only here, since it has a macro named p_type.
#include <resolv.h>

// The resolver's functions lost their underscores. libcurl's Kerberos and LDAP name them.
__typeof__(dn_expand) __dn_expand;
__typeof__(res_query) __res_query;
__typeof__(res_nsearch) __res_nsearch;

int dn_expand(const unsigned char* message, const unsigned char* end, const unsigned char* name,
              char* text, int size) {
  return __dn_expand(message, end, name, text, size);
}
int res_query(const char* name, int kind, int type, unsigned char* answer, int size) {
  return __res_query(name, kind, type, answer, size);
}
int res_nsearch(res_state state, const char* name, int kind, int type, unsigned char* answer,
                int size) {
  return __res_nsearch(state, name, kind, type, answer, size);
}
#endif
