// From tensor_write's object of names and refs to the items of a WriteJob.
#pragma once

#include "source/catalog.h"

// Fills in the job's items and sources, of which `base` is one unless it is NULL. Fails for what
// the job's writer, if it has one, can't hold.
bool read_items(Catalog *catalog, Text tensors, Checkpoint *base, WriteJob *job, Error *error);
// Fails unless the format can hold the tensor under that name.
bool check_is_held(const Writer *writer, Text name, const Tensor *tensor, Error *error);
