// The scales and zero points of TFLite's tensors.
#pragma once

#include "format/tflite/schema.h"
#include "model/checkpoint.h"

typedef enum {
  SCALING_NONE,
  SCALING_AFFINE, // one scale, or one for each index along an axis
  SCALING_BLOCKS, // one for each block of a row, in another tensor
  SCALING_UNKNOWN,
} ScalingKind;

typedef struct {
  ScalingKind kind;
  FlatTable table; // that has the rest
  FlatVector scales;
  uint64_t first_scale; // its bits
  // Blocks' coefficients, as places among the subgraph's tensors; negative if there is none.
  int64_t scale_tensor, zero_point_tensor;
} Scaling;

// Only integers have any. If they do, `*dtype` becomes the quantized one of that width.
bool tflite_read_scaling(TfliteModel *model, FlatTable tensor, const Dtype **dtype,
                         Scaling *scaling, Error *error);
// For a tensor that has its piece. `siblings` are the tensors of its subgraph.
bool tflite_apply_scaling(TfliteModel *model, FlatVector siblings, const Scaling *scaling,
                          Tensor *tensor, Error *error);
