// Reading one piece's stored values by position, whatever their encoding.
#pragma once

#include "model/checkpoint.h"

// Where a variable-width encoding can be entered: one for each MARK_STEP values.
struct Mark {
  uint64_t position;
  uint64_t extra; // the end of a packed run, or where a string's bytes start
};

enum { MARK_STEP = 4096 };

// Locates the piece and checks that it holds what its shape needs. On the connection's thread only.
bool piece_prepare(Tensor *tensor, Piece *piece, Error *error);
// Stored elements `first` to `first + count`, in the layout of the `data` column.
bool piece_read(const Tensor *tensor, Piece *piece, uint64_t first, uint64_t count, void *out,
                Error *error);

// Stored elements `first` to `first + count`, and where to put them.
typedef struct {
  uint64_t first, count;
  void *out;
} ElementRun;

// As piece_read, for runs in the order of the file, which the store is asked for together.
bool piece_read_runs(const Tensor *tensor, Piece *piece, const ElementRun *runs, size_t count,
                     Error *error);

// The variable-width encodings. `width` is the bytes that each value takes in `out`.
bool values_index(Tensor *tensor, Piece *piece, uint64_t *count, Error *error);
bool values_read(const Piece *piece, const Dtype *dtype, size_t width, uint64_t first,
                 uint64_t count, void *out, Error *error);
