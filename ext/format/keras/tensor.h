// Describing one HDF5 dataset as a tensor.
#pragma once

#include "container/hdf5/object.h"
#include "model/checkpoint.h"

bool keras_add_tensor(Checkpoint *checkpoint, Hdf5 *file, Text path, const Hdf5Object *object,
                      Error *error);
