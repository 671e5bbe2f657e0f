// A fallible function returns false or NULL and fills an Error. The innermost function states
// the cause; its callers put the tensor and the file in front.
#pragma once

#include <inttypes.h>

#include "base/text.h"

typedef enum {
  FAULT_MALFORMED,
  FAULT_TRUNCATED,
  FAULT_CHECKSUM,
  FAULT_COVERAGE,
  FAULT_MISSING_SHARD,
  FAULT_LFS_POINTER,
  FAULT_ZERO_FILLED,
  FAULT_MIXED_SAVES,
  FAULT_INDEX_MISMATCH,
  FAULT_SHADOWED,
  FAULT_TRAILING_BYTES,
  FAULT_GRAPH_MISMATCH,
  FAULT_NOT_CHECKPOINT,
  FAULT_UNSUPPORTED,
  FAULT_UNEXAMINED,
  FAULT_NOT_FINITE,
  FAULT_EMPTY,
  FAULT_LIMIT,
  FAULT_UNREADABLE,
  FAULT_CHANGED,
  FAULT_USAGE,
  FAULT_MEMORY,
  FAULT_INTERRUPTED,
} Fault;

// Stands in for an errno where tensors_restrict has ruled a path out.
enum { ERRNO_RESTRICTED = -1 };

typedef struct {
  Fault fault;
  int system_error; // the errno behind it, or 0
  bool blamed;      // the message already starts with its checkpoint's name
  char message[2048];
} Error;

#define PRINTF_LIKE(n) __attribute__((format(printf, n, (n) + 1)))

PRINTF_LIKE(3) void error_set(Error *error, Fault fault, const char *format, ...);
// Puts "context: " in front, unless it is there already.
PRINTF_LIKE(2) void error_wrap(Error *error, const char *format, ...);
// Puts the checkpoint, and the tensor if `tensor.data` is set, in front. The first call wins.
void error_blame(Error *error, const char *file, Text tensor);
// "path: cannot <action>: <the system's reason>".
void error_from_errno(Error *error, int number, const char *action, const char *path);
// Whether we lacked the permission, which is no fault of the file or of the disk.
bool error_is_denial(const Error *error);
// Whether the statement must stop: such an error says nothing about the file.
bool error_is_fatal(const Error *error);

// Macros, so that static analysis sees the `false`. A call gives it, so that it may be ignored.
static inline bool failure(void) { return false; }
#define fail(...) (error_set(__VA_ARGS__), failure())
#define fail_within(...) (error_wrap(__VA_ARGS__), failure())
#define fail_errno(...) (error_from_errno(__VA_ARGS__), failure())
#define fail_memory(error) fail(error, FAULT_MEMORY, "out of memory")
#define fail_truncated(error, needed, found) \
  fail(error, FAULT_TRUNCATED, "truncated: %" PRIu64 " bytes are needed, but it has %" PRIu64, \
       needed, found)
#define malformed(error, ...) fail(error, FAULT_MALFORMED, __VA_ARGS__)
#define misuse(error, ...) fail(error, FAULT_USAGE, __VA_ARGS__)
