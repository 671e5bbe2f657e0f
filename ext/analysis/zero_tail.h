// Files that end in zeros, as one does that was cut off after its space was reserved.
#pragma once

#include "model/checkpoint.h"

// Where the zeros at the file's end start; its size if there are none, or it can't be read. It
// fails only if the statement must stop. Later reads of the file don't fetch those zeros again.
bool find_zero_tail(File *file, uint64_t *start, Error *error);
// Makes the error one of `zero_filled`, keeping its message.
void blame_zero_tail(const File *file, uint64_t start, Error *error);
// For zeros that begin at `start`, within the piece, and run through later tensors to the file's
// end. Fails, as `zero_filled`, unless fresh, padded or pruned weights could well end so.
bool zero_tail_is_plausible(const Tensor *tensor, const Piece *piece, uint64_t start, Error *error);
