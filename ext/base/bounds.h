// Every limit that we put on input. docs/limits.md states them for users.
#pragma once

#include <stdint.h>

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)

#define MAX_RANK 64
#define MAX_ELEMENTS ((uint64_t)1 << 56)
#define MAX_TENSORS 2000000
#define MAX_SHARDS 100000
#define MAX_CHUNKS 2000000
#define MAX_DISTRIBUTED_CHUNKS 2000000
#define MAX_NAME_BYTES (64 * KIB)
#define MAX_NESTING 100
#define MAX_COMPONENT_NESTING 16
#define MAX_REF_DEPTH 32
#define MAX_HISTOGRAM_BINS 1000000
#define MAX_FLAX_CHUNKS 10000
#define MAX_VALUES_BEFORE_ARRAY 1000000

#define MAX_HEADER_BYTES (256 * MIB)
#define MAX_PARSED_BYTES (512 * MIB)
#define MAX_LISTING_BYTES (2 * GIB)
#define MAX_JSON_VALUES 2000000
#define MAX_JSON_NESTING 2048
#define MAX_TEXT_GRAPH_BYTES (2 * GIB)
#define MAX_SNAPPY_BLOCK_BYTES (512 * MIB)
#define MAX_OCDBT_NODE_BYTES (128 * MIB)
#define MAX_ZSTD_WINDOW_LOG 23
#define MAX_EXPANSION_BYTES (16 * GIB)
#define MAX_PICKLE_NESTING 400
#define MAX_PICKLES_IN_PICKLES 4
#define MAX_PICKLE_LINE_BYTES (128 * MIB)
#define MAX_PICKLE_VISITS 20000000
#define MAX_PICKLE_REPEATS 200000
