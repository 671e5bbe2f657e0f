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
extern const Patcher npz_patcher;

// Adds the array that fills `extent`.
bool npy_add_tensor(Checkpoint *checkpoint, Text name, Extent *extent, Error *error);
// The dtype for a code such as "<f4"; an unknown one, made in the arena, if it is none of ours.
const Dtype *npy_dtype(Arena *arena, Text descr, Error *error);
// The same for a code without its byte order; NULL if it is none of ours.
const Dtype *npy_known_dtype(Text code);
// Gives the piece the strides of values that lie back to back in that order.
bool npy_use_order(Tensor *tensor, Piece *piece, const AxisOrder *order, Error *error);
AxisOrder npy_fortran_order(int rank);
// For an array of Python objects, whose bytes are a pickle.
void npy_withhold_objects(Tensor *tensor);
// `code` is NumPy's for the dtype, such as "<f4".
void npy_add_header(Buffer *out, const char *code, Shape shape);
