// Visiting the groups and datasets of a file, each once, as h5py's visititems does: depth first, in
// the byte order of names. Soft and external links are not followed.
#pragma once

#include "container/hdf5/object.h"

// The path has no leading slash, so the root's is empty. It lasts until the file is closed, and the
// object only for the call.
typedef bool Hdf5Visitor(void *context, Text path, const Hdf5Object *object, Error *error);

bool hdf5_walk(Hdf5 *file, Hdf5Visitor *visit_group, Hdf5Visitor *visit_dataset, void *context,
               Error *error);
