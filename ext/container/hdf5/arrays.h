// Visiting the entries of HDF5's fixed and extensible arrays, which index chunks by their number.
// Blocks and pages that were never written are passed over.
#pragma once

#include "container/hdf5/file.h"

typedef bool ArrayVisitor(void *context, uint64_t number, Fields entry, Error *error);

bool hdf5_walk_fixed_array(Hdf5 *file, uint64_t address, ArrayVisitor *visit, void *context,
                           Error *error);
bool hdf5_walk_extensible_array(Hdf5 *file, uint64_t address, ArrayVisitor *visit, void *context,
                                Error *error);
