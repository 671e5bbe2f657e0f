// Moving elements between layouts. Strides count elements.
#pragma once

#include "model/checkpoint.h"

// Axis i of `to`, whose shape is `shape`, is axis `axes[i]` of `from`. Both are row-major.
void copy_permuted(Shape shape, const int64_t *axes, size_t element_size, void *to,
                   const void *from);

// Reads a box of a piece, in the piece's own coordinates, going through the file in order.
bool piece_read_box(const Tensor *tensor, Piece *piece, const Box *box, void *out, Error *error);

typedef bool BoxReader(void *context, const Box *box, void *out, Error *error);
// `out` holds `box`. Reads into place what it shares with the part of that shape at `start`,
// which `read` gets in the part's own coordinates.
bool read_part(const Box *box, const int64_t *start, const int64_t *dims, size_t element_size,
               void *out, BoxReader *read, void *context, Error *error);
