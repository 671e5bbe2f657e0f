// Reading a large box in slabs that stay in the cache. Any thread may call these.
#pragma once

#include "model/operation.h"

enum {
  SLAB_BYTES = 512 * KIB,
  LONG_RANGE_BYTES = 4 * MIB, // in place of a slab, where a reshape hides the order of its input
};

// The elements of a slab that should be neighbours in its target: a few whole cache lines.
static inline uint64_t slab_run(size_t element_size) { return divide_up(256, element_size); }

// `space` is room to work in, which is kept from one slab to the next.
typedef bool SlabReader(const void *context, const Box *slab, const Target *target, Buffer *space,
                        Error *error);

// Cuts the box into slabs of `sizes`, and gives each to `read` with its part of the target.
bool read_each_slab(const Box *box, const int64_t *sizes, const AxisOrder *order,
                    const Target *target, SlabReader *read, const void *context, Error *error);

typedef bool BoxReader(const Tensor *tensor, const Box *box, const Target *target, Error *error);

// Gives `read` slabs of at most `most` elements, with targets that are packed in the tensor's own
// order, and moves them into place.
bool read_by_slabs(const Tensor *tensor, const Box *box, const Target *target, uint64_t most,
                   BoxReader *read, Error *error);

// For a tensor that is joined from `count` parts along an axis.
void cost_of_joining(const Tensor *tensor, int axis, uint64_t count, Cost *cost);
// Reads such a tensor. Thin parts would each write a little of every cache line, and go by slabs.
bool read_joined(const Tensor *tensor, const Box *box, const Target *target, BoxReader *read,
                 Error *error);
