// The formats. registry.c says in which order they are tried.
#pragma once

#include "model/format.h"

extern const Format tf_v1_format, tf_v2_format, savedmodel_format, graphdef_format,
    tensorproto_format, safetensors_format, pytorch_format, gguf_format, numpy_format, onnx_format,
    shard_index_format;

extern const Writer tf_v1_writer, tf_v2_writer, safetensors_writer, npz_writer;
