// Listing one HDF5 file: its datasets become tensors, and the names that Keras gave go in the
// state.
#pragma once

#include "format/keras/state.h"

// The extent is a range of a file, or a zip's member.
bool keras_list_weights(Checkpoint *checkpoint, Extent *extent, Error *error);
