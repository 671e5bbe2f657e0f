// TensorFlow's V1 checkpoint: one sorted table of SavedTensorSlices, or several shards, each whole.
#pragma once

#include "container/sorted_table.h"
#include "model/format.h"

extern const Format tf_v1_format;
extern const Writer tf_v1_writer;

// Adds the record of one slice of the tensor of that name. `values` has the slice's shape.
bool v1_write_slice(TableWriter *table, Text name, Tensor *values, const Piece *place,
                    Error *error);
