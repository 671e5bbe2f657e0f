// The value of an ONNX attribute, as tensors.
#pragma once

#include "format/onnx/tensor.h"

// Kinds of value, as bits. Most attributes are an operator's settings, so the caller says which
// kinds it takes for data.
enum { VALUE_TENSOR = 1, VALUE_LIST = 2, VALUE_SINGLE = 4, VALUE_ANY = 7 };
// With this bit, lists and single values count only if they are floats.
enum { ONLY_FLOATS = 8 };

// Adds the value under `name`, if it is of one of the `kinds`. Several tensors are NAME/0,
// NAME/1...
bool onnx_add_attribute(OnnxFile *onnx, Text name, const Onnx__AttributeProto *attribute,
                        unsigned kinds, Error *error);
