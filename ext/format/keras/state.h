// What a Keras checkpoint keeps from its listing, for its variables and its metadata. It is the
// checkpoint's `state`, lives in its arena, and is shared by its shards.
#pragma once

#include "model/format.h"

extern const Format keras_format;

// Texts by path. Both are copies.
typedef struct {
  NameIndex places;
  LIST(Text) texts;
} TextsByPath;

typedef struct {
  TextsByPath layer_names;  // by the path of a `vars` group
  TextsByPath weight_names; // by the path of a dataset, as its layer's group lists them
  Extent *weights;          // the first HDF5 file
  Extent *config, *about;   // config.json and metadata.json; NULL where there are none
} KerasState;
