// NumPy's .npy: a magic number, a version, a length, a Python dict of that length, then the values.
#pragma once

#include "model/format.h"

#define NPY_MAGIC "\x93NUMPY"

extern const Writer npz_writer;

// Adds the array that fills `extent`.
bool npy_add_tensor(Checkpoint *checkpoint, Text name, Extent *extent, Error *error);
// `code` is NumPy's for the dtype, such as "<f4".
void npy_add_header(Buffer *out, const char *code, Shape shape);
