// The numbers of the fields in TensorFlow's messages, for the code that goes by the wire format.
#pragma once

#include "container/wire.h"

enum {
  TENSOR_DTYPE = 1,
  TENSOR_SHAPE = 2,
  TENSOR_CONTENT = 4, // the raw values; the fields after it hold typed ones
  TENSOR_FLOAT = 5,
  TENSOR_DOUBLE = 6,
  TENSOR_INT = 7,
  TENSOR_STRING = 8,
  TENSOR_SCOMPLEX = 9,
  TENSOR_INT64 = 10,
  TENSOR_BOOL = 11,
  TENSOR_DCOMPLEX = 12,
  TENSOR_HALF = 13,
  TENSOR_RESOURCE = 14,
  TENSOR_VARIANT = 15,
  TENSOR_UINT32 = 16,
  TENSOR_UINT64 = 17,
  TENSOR_FLOAT8 = 18,
  TENSOR_LAST_FIELD = TENSOR_FLOAT8,
};
enum { NAMED_TENSOR_NAME = 1, NAMED_TENSOR_TENSOR = 2 };
enum { SHAPE_DIM = 2, SHAPE_UNKNOWN_RANK = 3 };
enum { DIM_SIZE = 1, DIM_NAME = 2 };

enum { SAVED_SLICES_DATA = 2 };
enum { SAVED_SLICE_TENSOR = 3 };
// A V2 index's header starts with this byte, the tag of its number of shards.
enum { BUNDLE_HEADER_FIRST_TAG = 0x08 };

enum { NODE_NAME = 1, NODE_OP = 2, NODE_INPUT = 3, NODE_DEVICE = 4, NODE_LAST_FIELD = 7 };
enum { GRAPH_NODE = 1, GRAPH_LIBRARY = 2, GRAPH_OLD_VERSION = 3, GRAPH_LAST_FIELD = 5 };
enum {
  META_GRAPH_INFO = 1,
  META_GRAPH_GRAPH = 2,
  META_GRAPH_SAVER = 3,
  META_GRAPH_SIGNATURES = 5,
  META_GRAPH_OBJECTS = 7,
};
enum { MODEL_SCHEMA_VERSION = 1, MODEL_META_GRAPH = 2 };
