#include "analysis/zero_tail.h"

#include "base/bounds.h"

bool find_zero_tail(File *file, uint64_t *start, Error *error) {
  char bytes[16 * KIB];
  for (*start = file->size; *start > 0;) {
    size_t size = min_u64(*start, sizeof bytes);
    // `error` holds what the caller is explaining, and is left alone if possible.
    Error failure;
    if (!file_read(file, *start - size, size, bytes, &failure)) {
      if (error_is_fatal(&failure)) *error = failure;
      return !error_is_fatal(&failure);
    }
    size_t kept = size;
    while (kept && bytes[kept - 1] == 0) kept--;
    *start -= size - kept;
    if (kept) break;
  }
  return true;
}

void blame_zero_tail(const File *file, uint64_t start, Error *error) {
  Error cause = *error;
  error_set(error, FAULT_ZERO_FILLED, "%.1200s; %.600s is all zeros from offset %" PRIu64 " on",
            cause.message, file_label(file), start);
}
