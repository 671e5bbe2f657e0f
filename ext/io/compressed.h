// Reading a compressed run by position, from any thread, through the cache of inflated chunks.
#pragma once

#include "io/inflater.h"

// The range must lie within the run, as inflated.
bool compressed_read(const CompressedRun *run, uint64_t offset, size_t size, void *out,
                     Error *error);
