// The zarr arrays of a store, as tensors.
#pragma once

#include "format/orbax/store.h"

// Adds a tensor for each key `NAME/.zarray` or `NAME/zarr.json`. Damage to one array is put off.
// Where a writer has left out the chunks that hold only the fill value, an absent one is no damage.
bool zarr_add_arrays(KeyStore *store, bool may_omit_chunks, Error *error);
// Whether the store describes an array of that name, soundly or not.
bool zarr_has_array(const KeyStore *store, Text name, bool *has_array, Error *error);
