// Weights that are stored as several tensors, such as codes, scales and zero points. Names and
// dtypes alone say which tensors belong together, so finding them reads nothing. All of this
// belongs to the checkpoint, and is for the connection's thread.
#pragma once

#include "model/checkpoint.h"

typedef struct Assembly {
  const struct Scheme *scheme;
  Text stem;        // what the names of its parts start with
  Text name;        // that the weight would have unquantized
  TensorList parts; // the codes first

  // The rest is set by assembly_whole.
  Tensor *whole;
  const char *scheme_name;
  bool has_shape; // if not, the whole has a flaw, and the shape of the codes
  unsigned bits;
  Shape block;        // the indices that share a scale, on each axis; or, alone, in row-major order
  double zero_offset; // which the settings add to its zero points
} Assembly;

// Once, it sets `assembly` or `is_bare_part` in every part, and fills the checkpoint's
// `assemblies`.
bool checkpoint_find_assemblies(Checkpoint *checkpoint, Error *error);
// That of the weight of that name, or NULL. They must have been found.
Assembly *checkpoint_assembly_named(const Checkpoint *checkpoint, Text name);
// The one that the tensor is a part or the whole of, or NULL.
bool tensor_assembly(Tensor *tensor, Assembly **assembly, Error *error);

// These three hold once the checkpoint's assemblies have been found.
static inline bool tensor_is_whole(const Tensor *tensor) {
  return tensor->assembly && tensor->assembly->whole == tensor;
}
static inline bool tensor_is_part(const Tensor *tensor) {
  return tensor->assembly && !tensor_is_whole(tensor);
}
// The codes of a whole; any other tensor itself.
static inline const Tensor *tensor_as_stored(const Tensor *tensor) {
  return tensor_is_whole(tensor) ? tensor->assembly->parts.items[0] : tensor;
}

// Fails if the tensor is a part of such a weight, or is computed from one. `verb` says what may not
// be done to it, as in "averaged".
bool check_is_no_quantized_part(Tensor *tensor, const char *verb, Error *error);
