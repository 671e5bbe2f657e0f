// The steps by which a scheme describes one weight. They fail with FAULT_MALFORMED where its parts
// don't fit together, and with FAULT_UNEXAMINED where they may, but in a way that isn't decoded.
#pragma once

#include "base/json.h"
#include "ops/schemes/scheme.h"
#include "ops/unpack.h"

// What is known of the weight so far. The steps replace a part by what they have made of it.
typedef struct Draft {
  const Scheme *scheme;
  const char *scheme_name;
  Parts parts;
  Text stem;
  const Json *settings; // the model's quantization_config; NULL if it has none
  Arena *scratch;

  Numbers shape;      // of the codes, one to an element; its count is 0 until it is known
  bool is_transposed; // the weight has their last two axes the other way round
  bool is_flat;       // the codes are one row, and take their shape once they are scaled
  unsigned bits;
  int64_t block[MAX_RANK];   // as in Quantization
  Quantization quantization; // but for what the parts and the block give it
} Draft;

enum { ANY_RANK = -1, WHOLE_AXIS = -1 };

#define MATRIX(rows, columns) ((Shape){2, (const int64_t[]){(int64_t)(rows), (int64_t)(columns)}})
#define VECTOR(length) ((Shape){1, (const int64_t[]){(int64_t)(length)}})
#define undecoded(error, ...) fail(error, FAULT_UNEXAMINED, __VA_ARGS__)

// Fails unless the part is there, with that rank, and that dtype if one is given.
bool draft_need(const Draft *draft, Part part, const Dtype *dtype, int rank, Error *error);
// The same, with that shape.
bool draft_expect(const Draft *draft, Part part, const Dtype *dtype, Shape shape, Error *error);
// All of a small part's bytes, which last as long as the draft.
bool draft_read(const Draft *draft, Part part, Text *bytes, Error *error);
bool draft_set_shape(Draft *draft, Shape shape, Error *error);

// Makes a part its codes, of that shape. Its rows may be padded to whole words.
bool draft_unpack(Draft *draft, Part part, Unpacking unpacking, Shape shape, Error *error);

// One scale for each block of the last two axes. A size may be WHOLE_AXIS.
bool draft_set_block(Draft *draft, int64_t rows, int64_t columns, Error *error);
// Whether the scales have the shape that the block gives them.
bool draft_block_fits(const Draft *draft);
// From the shape of the scales, where that leaves no doubt.
bool draft_infer_block(Draft *draft, Error *error);

// The weight's real values, once the description is complete.
Tensor *draft_finish(Draft *draft, Error *error);
