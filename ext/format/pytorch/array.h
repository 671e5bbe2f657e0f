// NumPy's arrays and scalars in a pickle, read from the arguments and the state that NumPy would
// rebuild them from.
#pragma once

#include "format/pytorch/storage.h"

bool pickled_is_array(const Pickled *value);
// What an array holds that may hold more arrays, such as its objects; NULL if nothing.
Pickled *array_contents(const Pickled *array);
Tensor *array_add_tensor(TorchFile *torch, Text name, const Pickled *array, Error *error);

enum { MAX_SCALAR_BYTES = 1024 };

// A NumPy scalar as Python's own number or string.
typedef struct {
  Pickled value;
  bool is_single; // a float of 32 bits or fewer
  char text[MAX_SCALAR_BYTES];
} NumpyScalar;

// False unless the value is such a scalar. The result points into itself.
bool numpy_read_scalar(const Pickled *value, NumpyScalar *scalar);
