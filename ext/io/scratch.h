// Nameless temporary files, in TMPDIR. Each is gone once its descriptor is closed.
#pragma once

#include "base/error.h"

// A descriptor, or -1.
int scratch_create(Error *error);
// These may be called from any thread.
bool scratch_write(int scratch, uint64_t offset, const void *bytes, size_t size, Error *error);
bool scratch_read(int scratch, uint64_t offset, size_t size, void *out, Error *error);
