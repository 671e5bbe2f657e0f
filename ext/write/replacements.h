// From tensor_patch's object of names and refs to what replaces each of the base's tensors.
#pragma once

#include "format/patch.h"
#include "source/catalog.h"

// Fills in the patch's replacements, and the job's sources, of which the base is one. The job's
// items become all that the copy will hold.
bool read_replacements(Catalog *catalog, Text tensors, PatchJob *patch, WriteJob *job,
                       Error *error);
