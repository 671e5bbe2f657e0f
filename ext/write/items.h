// From tensor_write's object of names and refs to the items of a WriteJob.
#pragma once

#include "source/catalog.h"

// Fills in the job's items and sources. Fails for what its writer can't hold.
bool read_items(Catalog *catalog, Text tensors, WriteJob *job, Error *error);
