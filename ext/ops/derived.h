// What the operations of derive.h share.
#pragma once

#include "ops/derive.h"
#include "read/read.h"

// Copies the derivation and `n_numbers` of its numbers. With no inputs, `first` is the only one.
Tensor *add_derived(Checkpoint *holder, Tensor *first, const Dtype *dtype, Shape shape,
                    Derivation derivation, size_t n_numbers, Error *error);
// Fails unless its elements can be moved about one by one.
bool check_movable(const Tensor *tensor, Error *error);
// Fails unless all have the first one's dtype, and its shape on all axes but `free_axis`.
bool check_alike(Tensor *const *inputs, size_t count, int free_axis, Error *error);

// The caller frees the result.
void *read_into_new(const Tensor *tensor, const Box *box, Error *error);

typedef bool RangeReader(const Tensor *input, uint64_t first, uint64_t count, void *out,
                         Error *error);
// Reads a box of a tensor whose elements are in the order of its input's.
bool read_by_ranges(const Tensor *tensor, const Box *box, RangeReader *read, void *out,
                    Error *error);

static inline const Tensor *input_of(const Tensor *tensor) { return tensor->derivation->inputs[0]; }
