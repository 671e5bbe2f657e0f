// Runs a query while the Nth call of one kind fails, in SQLite and our libraries too. glibc only.
//
//   inject EXTENSION SQL memory|read     tries every N; prints how many; exits 1 on a wrong
//                                        answer, a leak, or a file left behind
//   inject EXTENSION SQL write|kill N    tries one; prints "unreached", "done" or the error
//   inject EXTENSION SQL folder ERRNO    the same, where syncing a folder fails so
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef enum { NONE, MEMORY, READ, WRITE, KILL, FOLDER } Kind;

static Kind armed;
static long countdown, live_blocks;
static bool struck_leaker;

static bool strikes(Kind kind, int number) {
  if ((armed != kind && (armed != KILL || kind != WRITE)) || --countdown) return false;
  if (armed == KILL) raise(SIGKILL);
  errno = number;
  return true;
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
void *__libc_realloc(void *block, size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

static void *counted(void *block) {
  live_blocks += block != NULL;
  return block;
}

// libzip and libcurl lose blocks of their own when some of their allocations fail.
static void *strike_from(const void *address) {
  Dl_info caller;
  if (dladdr(address, &caller))
    struck_leaker = strstr(caller.dli_fname, "libzip") || strstr(caller.dli_fname, "libcurl");
  return NULL;
}

void *malloc(size_t size) {
  if (!strikes(MEMORY, ENOMEM)) return counted(__libc_realloc(NULL, size));
  return strike_from(__builtin_return_address(0));
}

void *calloc(size_t count, size_t size) {
  if (!strikes(MEMORY, ENOMEM)) return counted(__libc_calloc(count, size));
  return strike_from(__builtin_return_address(0));
}
void *aligned_alloc(size_t alignment, size_t size) {
  return strikes(MEMORY, ENOMEM) ? NULL : counted(__libc_memalign(alignment, size));
}
void *realloc(void *block, size_t size) {
  return !block ? malloc(size) : strikes(MEMORY, ENOMEM) ? NULL : __libc_realloc(block, size);
}

void free(void *block) {
  live_blocks -= block != NULL;
  __libc_free(block);
}

ssize_t pread(int file, void *bytes, size_t size, off_t offset) {
  return strikes(READ, EIO) ? -1 : syscall(SYS_pread64, file, bytes, size, offset);
}
ssize_t pwrite(int file, const void *bytes, size_t size, off_t offset) {
  return strikes(WRITE, ENOSPC) ? -1 : syscall(SYS_pwrite64, file, bytes, size, offset);
}
int fsync(int file) {
  struct stat info;
  if (armed == FOLDER && fstat(file, &info) == 0 && S_ISDIR(info.st_mode)) {
    errno = (int)countdown;
    countdown = 0;
    return -1;
  }
  return strikes(WRITE, ENOSPC) ? -1 : (int)syscall(SYS_fsync, file);
}
int rename(const char *from, const char *to) {
  return strikes(WRITE, ENOSPC) ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}
int unlink(const char *path) {
  return armed == KILL && strikes(WRITE, 0) ? -1 : unlinkat(AT_FDCWD, path, 0);
}

int open(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return strikes(flags & O_CREAT ? WRITE : READ, flags & O_CREAT ? ENOSPC : EIO)
             ? -1
             : openat(AT_FDCWD, path, flags, mode);
}
// NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)

typedef struct {
  bool failed;
  unsigned long digest;
  char message[1024];
} Answer;

static int add_row(void *answer, int count, char **values, char **names) {
  (void)names;
  unsigned long *digest = &((Answer *)answer)->digest;
  for (int i = 0; i < count; i++)
    for (const char *at = values[i] ? values[i] : "NULL";
         (*digest = *digest * 131 + (unsigned char)*at + 1), *at; at++)
      continue;
  return 0;
}

static Answer ask(const char *extension, const char *sql, Kind kind, long nth) {
  sqlite3 *db;
  if (sqlite3_open(":memory:", &db) || sqlite3_enable_load_extension(db, 1) ||
      sqlite3_load_extension(db, extension, NULL, NULL))
    abort();
  Answer answer = {0};
  countdown = nth;
  armed = kind;
  answer.failed = sqlite3_exec(db, sql, add_row, &answer, NULL);
  armed = NONE;
  snprintf(answer.message, sizeof answer.message, "%s", sqlite3_errmsg(db));
  sqlite3_close(db);
  return answer;
}

static size_t count_paths(const char *pattern) {
  glob_t found = {0};
  glob(pattern, 0, NULL, &found);
  size_t count = found.gl_pathc;
  globfree(&found);
  return count;
}

static int try_each(const char *extension, const char *sql, Kind kind) {
  ask(extension, sql, NONE, 0); // libraries keep some of what they first allocate
  Answer sound = ask(extension, sql, NONE, 0);
  size_t descriptors = count_paths("/proc/self/fd/*");
  long nth = 0, blocks = live_blocks;
  const char *fault = sound.failed ? sound.message : NULL;
  for (countdown = 0; !fault && countdown <= 0;) {
    Answer answer = ask(extension, sql, kind, ++nth);
    if (!answer.failed && answer.digest != sound.digest) fault = "a wrong answer";
    if (struck_leaker) blocks = live_blocks;
    struck_leaker = false;
    if (live_blocks != blocks || count_paths("/proc/self/fd/*") != descriptors) fault = "a leak";
    if (count_paths(".*[a-z]")) fault = "a temporary file";
  }
  printf("%ld %s\n", nth - 1, fault ? fault : "");
  return fault != NULL;
}

int main(int argc, char **argv) {
  if (argc < 4) return 2;
  setenv("TENSORS_THREADS", "1", 1); // so that the Nth call is always the same one
  setenv("TZ", "UTC", 1);            // or libc keeps allocating the zone's name afresh
  char library[4096];
  snprintf(library, sizeof library, "%s.so", argv[1]);
  if (!dlopen(library, RTLD_NOW)) return 2;
  if (argc == 4) return try_each(argv[1], argv[2], strcmp(argv[3], "memory") ? READ : MEMORY);
  Kind kind = strcmp(argv[3], "kill") ? WRITE : KILL;
  if (!strcmp(argv[3], "folder")) kind = FOLDER;
  Answer answer = ask(argv[1], argv[2], kind, strtol(argv[4], NULL, 10));
  puts(answer.failed ? answer.message : countdown > 0 ? "unreached" : "done");
  return 0;
}
