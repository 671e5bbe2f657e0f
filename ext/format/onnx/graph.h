// Finding the tensors of an ONNX model: in its graph, its functions and its graphs for training.
#pragma once

#include "format/onnx/tensor.h"

// `model` was read from the file's range, without its values.
bool onnx_add_model(OnnxFile *onnx, const Onnx__ModelProto *model, Error *error);
