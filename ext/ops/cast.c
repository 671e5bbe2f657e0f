// tensor_cast(ref, dtype)
#include <stdlib.h>

#include "kernel/encode.h"
#include "ops/elementwise.h"
#include "ops/schemes/assembly.h"
#include "read/read.h"

// `count` floats from `skipped` elements into the blocks. They may start and end inside a block.
static void decode_blocks(const Dtype *dtype, const void *blocks, uint64_t skipped, uint64_t count,
                          float *out) {
  float space[FLOAT_BATCH];
  uint64_t end = skipped + count;
  for (uint64_t at = 0; at < end; at += FLOAT_BATCH) {
    uint64_t from = max_u64(at, skipped), to = min_u64(at + FLOAT_BATCH, end);
    uint64_t whole = divide_up(to - at, dtype->block) * dtype->block;
    float *place = out + (from - skipped);
    bool is_aligned = whole == to - from;
    const float *floats =
        decode_floats(dtype, element_at(dtype, blocks, at), whole, is_aligned ? place : space);
    if (floats != place) memcpy(place, floats + (from - at), (to - from) * sizeof *floats);
  }
}

static bool read_dequantized(const Tensor *tensor, uint64_t first, uint64_t count, void *out,
                             Error *error) {
  enum { STEP = 64 * KIB }; // elements
  const Tensor *input = input_of(tensor);
  const Dtype *dtype = input->dtype;
  void *blocks = allocate(dtype_bytes(dtype, min_u64(count, STEP) + 2ULL * dtype->block), error);
  if (!blocks) return false;
  bool ok = true;
  for (uint64_t done = 0; ok && done < count;) {
    uint64_t skipped = (first + done) % dtype->block;
    uint64_t step = min_u64(STEP - skipped, count - done);
    uint64_t whole = divide_up(skipped + step, dtype->block) * dtype->block;
    ok = tensor_read(input, first + done - skipped, whole, blocks, error);
    if (ok) decode_blocks(dtype, blocks, skipped, step, (float *)out + done);
    done += step;
  }
  free(blocks);
  return ok;
}

// The first step of a cast from quantized blocks, which have no elements to cut boxes of.
static const Operation dequantize = {.read_box = read_box_by_ranges,
                                     .read_range = read_dequantized};

static bool convert(const Tensor *tensor, const Stretch *stretch, void *out, Error *error) {
  const Tensor *input = input_of(tensor);
  return convert_elements(input->dtype, stretch->inputs[0], stretch->count, tensor->dtype, out,
                          error) ||
         blame_tensor(input, error);
}

static bool is_castable(const Tensor *input, const Dtype *dtype) {
  bool drops_imaginary = input->dtype->part && !dtype->part;
  return tensor_is_decoded(input) && dtype_is_encoded(dtype) && !drops_imaginary;
}

// An integer that doesn't fit is an error, and so is never rounded.
static bool may_round(const Dtype *from, const Dtype *to) {
  if (from == to) return false;
  if (to->kind != KIND_FLOAT) return !dtype_is_integer(from) || !dtype_is_integer(to);
  if (dtype_is_integer(from)) return from->bits > to->mantissa_bits + 1;
  // Any float holds all those of fewer bits, but for this one's range.
  if (from == DTYPE(FLOAT8_E8M0FNU) && to == DTYPE(FLOAT16)) return true;
  return from->bits >= to->bits;
}

// A part of a quantized weight may be widened, and narrowed again.
static bool check_keeps_parts(Tensor *input, const Dtype *dtype, Error *error) {
  const Tensor *origin = tensor_origin(input);
  if (!origin || !may_round(origin->dtype, dtype) || !may_round(input->dtype, dtype)) return true;
  return check_is_no_quantized_part(input, "rounded by a cast", error);
}

static Tensor *build(Checkpoint *holder, const Operand *operands, Error *error) {
  static const Elementwise conversion = {convert};
  Tensor *input = operands[0].tensor;
  const Dtype *dtype = operands[1].dtype;
  if (input->dtype != dtype) input = tensor_real(input);
  if (input->dtype == dtype) return input;
  if (!is_castable(input, dtype)) {
    misuse(error, "'%s' can't be cast from %s to %s", shown(input->name).text, input->dtype->name,
           dtype->name);
    return NULL;
  }
  if (!check_keeps_parts(input, dtype, error)) return NULL;
  if (input->dtype->kind == KIND_BLOCK) {
    input = add_derived(holder, input, DTYPE(FLOAT32), input->shape,
                        (Derivation){.operation = &dequantize}, error);
    if (!input || input->dtype == dtype) return input;
  }
  Derivation derivation = {&cast_operation, .state = &conversion};
  return add_derived(holder, input, dtype, input->shape, derivation, error);
}

const Operation cast_operation = {
    .name = "cast",
    .signature = {{.kind = PARAMETER_REF}, {.kind = PARAMETER_DTYPE}},
    .build = build,
    .read_box = elementwise_read_box,
    .read_range = elementwise_read_range,
    .cost = elementwise_cost,
};
