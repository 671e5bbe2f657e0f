// NumPy's .npy:
//
//   "\x93NUMPY", u8 major version, u8 minor version
//   the size of the header: u16 in version 1, else u32
//   the header, padded with spaces: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
//   the values
#pragma once

#include "model/format.h"

#define NPY_MAGIC "\x93NUMPY"

extern const Writer npz_writer;

// Adds the array that fills `extent`.
bool npy_add_tensor(Checkpoint *checkpoint, Text name, Extent *extent, Error *error);
// `code` is NumPy's for the dtype, such as "<f4".
void npy_add_header(Buffer *out, const char *code, Shape shape);
