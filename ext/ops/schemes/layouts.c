#include "ops/schemes/layouts.h"

#include "kernel/affine.h"
#include "ops/scaling.h"
#include "ops/schemes/settings.h"

enum { WORD_BITS = 32, NVFP4_GROUP = 16, MXFP4_GROUP = 32 };

static Unpacking integers(unsigned bits, Packing packing) {
  return (Unpacking){bits, packing, DTYPE(UINT8)};
}

static int64_t dim(const Draft *draft, Part part, int axis) {
  return draft->parts.of[part]->shape.dims[axis];
}

static bool unpack_codes(Draft *draft, Unpacking unpacking, Error *error) {
  draft->bits = unpacking.bits;
  return draft_unpack(draft, CODES, unpacking, numbers_shape(&draft->shape), error);
}

// Scales that are bytes are powers of two.
static bool take_scales_as_powers(Draft *draft, Shape shape, Error *error) {
  if (draft->parts.of[SCALES]->dtype != DTYPE(UINT8)) return true;
  Unpacking powers = {8, PACKED_LOW_FIRST, DTYPE(FLOAT8_E8M0FNU)};
  return draft_unpack(draft, SCALES, powers, shape, error);
}

// FP8 and compressed-tensors.

// weight[o,i] * scale[o/R,i/C], for a block that may be a row or all of it.
bool describe_scaled(Draft *draft, Error *error) {
  if (!draft_set_shape(draft, draft->parts.of[CODES]->shape, error)) return false;
  draft->bits = 8;
  draft->quantization.axis = draft->shape.count - 1;
  return choose_block(draft, error) &&
         take_scales_as_powers(draft, draft->parts.of[SCALES]->shape, error);
}

static bool read_recorded_shape(Draft *draft, Error *error) {
  Text bytes;
  if (!draft_need(draft, LAYOUT, NULL, 1, error)) return false;
  const Tensor *layout = draft->parts.of[LAYOUT];
  if (layout->elements != 2) return undecoded(error, "only packed matrices are decoded");
  if (!draft_read(draft, LAYOUT, &bytes, error)) return false;
  if (layout->dtype == DTYPE(INT32)) {
    const int32_t *dims = (const void *)bytes.data;
    return draft_set_shape(draft, MATRIX(dims[0], dims[1]), error);
  }
  return draft_need(draft, LAYOUT, DTYPE(INT64), 1, error) &&
         draft_set_shape(draft, (Shape){2, (const void *)bytes.data}, error);
}

// Codes are raised by half their range. So are zero points, if they are packed.
bool describe_packed_integers(Draft *draft, Error *error) {
  if (!read_recorded_shape(draft, error) || !draft_need(draft, CODES, NULL, 2, error)) return false;
  if (!choose_bits(draft, error)) return false;
  unsigned bits = draft->bits;
  draft->scheme_name = arena_printf(draft->scratch, error, "int%u", bits);
  draft->quantization.axis = 1;
  if (!draft->scheme_name || !unpack_codes(draft, integers(bits, PACKED_LOW_FIRST), error))
    return false;
  if (!choose_block(draft, error)) return false;
  const Tensor *zeros = draft->parts.of[ZERO_POINTS];
  if (!zeros || zeros->dtype != DTYPE(INT32)) {
    draft->quantization.zero_point.number = 1 << (bits - 1);
    return true;
  }
  if (!draft_need(draft, SCALES, NULL, 2, error)) return false;
  Shape grid = draft->parts.of[SCALES]->shape;
  Shape packed = MATRIX(divide_up((uint64_t)grid.dims[0], WORD_BITS / bits), grid.dims[1]);
  return draft_expect(draft, ZERO_POINTS, NULL, packed, error) &&
         draft_unpack(draft, ZERO_POINTS, integers(bits, PACKED_DOWN), grid, error);
}

// Floats of 4 bits.

static bool unpack_floats(Draft *draft, int64_t group, Error *error) {
  return unpack_codes(draft, (Unpacking){4, PACKED_LOW_FIRST, DTYPE(FLOAT4_E2M1FN)}, error) &&
         draft_set_block(draft, 1, group, error);
}

static bool unpack_float_matrix(Draft *draft, int64_t group, Error *error) {
  if (!draft_need(draft, CODES, NULL, 2, error)) return false;
  uint64_t width = 2 * (uint64_t)dim(draft, CODES, 1);
  draft->quantization.axis = 1;
  return draft_set_shape(draft, MATRIX(dim(draft, CODES, 0), width), error) &&
         unpack_floats(draft, group, error);
}

// code * (scale / global scale)
bool describe_nvfp4(Draft *draft, Error *error) {
  return unpack_float_matrix(draft, NVFP4_GROUP, error) &&
         draft_need(draft, SCALES, DTYPE(FLOAT8_E4M3FN), ANY_RANK, error);
}

bool describe_mxfp4(Draft *draft, Error *error) {
  return unpack_float_matrix(draft, MXFP4_GROUP, error) &&
         take_scales_as_powers(draft, draft->parts.of[SCALES]->shape, error);
}

// gpt-oss stores [experts, outputs, groups, 16 bytes] for a weight of [experts, inputs, outputs].
bool describe_mxfp4_experts(Draft *draft, Error *error) {
  if (!draft_need(draft, CODES, NULL, 4, error)) return false;
  int64_t experts = dim(draft, CODES, 0), outputs = dim(draft, CODES, 1);
  int64_t groups = dim(draft, CODES, 2);
  const int64_t stored[] = {experts, outputs, groups, MXFP4_GROUP / 2};
  if (!draft_expect(draft, CODES, NULL, (Shape){4, stored}, error)) return false;
  const int64_t dims[] = {experts, outputs, (int64_t)((uint64_t)groups * MXFP4_GROUP)};
  draft->is_transposed = true;
  return draft_set_shape(draft, (Shape){3, dims}, error) &&
         unpack_floats(draft, MXFP4_GROUP, error) &&
         take_scales_as_powers(draft, draft->parts.of[SCALES]->shape, error);
}

// GPTQ and AWQ store [inputs, outputs], with groups of inputs.

static bool choose_group_of_inputs(Draft *draft, Error *error) {
  // GPTQModel's `dynamic` gives some modules settings of their own.
  const Json *size = json_get(draft->settings, "group_size");
  if (size && !json_first(json_get(draft->settings, "dynamic")))
    return draft_set_block(draft, integer_or(size, 0), 1, error);
  return draft_infer_block(draft, error) && draft_set_block(draft, draft->block[0], 1, error);
}

static bool unpack_zeros_of_outputs(Draft *draft, Packing packing, Error *error) {
  uint64_t n_groups = divide_up((uint64_t)draft->shape.items[0], (uint64_t)draft->block[0]);
  uint64_t outputs = (uint64_t)draft->shape.items[1];
  Shape grid = MATRIX(n_groups, outputs);
  Shape packed = MATRIX(n_groups, divide_up(outputs, WORD_BITS / draft->bits));
  return draft_expect(draft, SCALES, NULL, grid, error) &&
         draft_expect(draft, ZERO_POINTS, DTYPE(INT32), packed, error) &&
         draft_unpack(draft, ZERO_POINTS, integers(draft->bits, packing), grid, error);
}

// The zero points show the bits, since there is one for each output.
static bool find_gptq_shape(Draft *draft, Error *error) {
  if (!draft_need(draft, CODES, NULL, 2, error)) return false;
  if (!draft_need(draft, ZERO_POINTS, NULL, 2, error)) return false;
  uint64_t outputs = (uint64_t)dim(draft, CODES, 1);
  uint64_t bits =
      outputs ? multiply_capped((uint64_t)dim(draft, ZERO_POINTS, 1), WORD_BITS) / outputs : 0;
  if (!json_first(json_get(draft->settings, "dynamic")))
    bits = (uint64_t)integer_or(json_get(draft->settings, "bits"), (int64_t)bits);
  if (bits < 1 || bits > 8) return undecoded(error, "its parts are not laid out as GPTQ's are");
  draft->bits = (unsigned)bits;
  draft->is_transposed = true;
  uint64_t inputs = multiply_capped((uint64_t)dim(draft, CODES, 0), WORD_BITS) / bits;
  return draft_set_shape(draft, MATRIX(inputs, outputs), error);
}

static bool gptq_format_is(const Json *settings, const char *format) {
  const char *key = json_get(settings, "checkpoint_format") ? "checkpoint_format" : "format";
  return setting_allows(settings, key, format) && !setting_is(settings, "is_marlin_format", true);
}

// (code - zero[g,o]) * scale[g,o], where g is g_idx[i]. The first format stores each zero less one.
bool describe_gptq(Draft *draft, Error *error) {
  const Json *settings = draft->settings;
  bool is_first_format = gptq_format_is(settings, "gptq");
  if (!is_first_format && !gptq_format_is(settings, "gptq_v2"))
    return undecoded(error, "its checkpoint_format is not decoded: only gptq and gptq_v2 are");
  if (!find_gptq_shape(draft, error)) return false;
  if (!settings)
    return undecoded(error, "no config.json says whether it is gptq or gptq_v2, whose zero points "
                            "differ by one");
  if (setting_is(settings, "desc_act", true) && !draft_need(draft, GROUP_INDEX, NULL, 1, error))
    return false;
  draft->quantization.zero_point.number = is_first_format;
  return unpack_codes(draft, integers(draft->bits, PACKED_DOWN), error) &&
         draft_need(draft, SCALES, NULL, 2, error) && choose_group_of_inputs(draft, error) &&
         unpack_zeros_of_outputs(draft, PACKED_LOW_FIRST, error);
}

// (code - zero[i/G,o]) * scale[i/G,o]
bool describe_awq(Draft *draft, Error *error) {
  enum { BITS = 4 };
  const Json *settings = draft->settings;
  bool is_gemm = setting_allows(settings, "version", "gemm") &&
                 setting_allows(settings, "format", "gemm") &&
                 !text_is(json_text(json_get(settings, "backend")), "llm-awq");
  if (!is_gemm || integer_or(json_get(settings, "bits"), BITS) != BITS)
    return undecoded(error, "only AWQ's version gemm, of 4 bits, is decoded");
  uint64_t outputs = multiply_capped((uint64_t)dim(draft, CODES, 1), WORD_BITS / BITS);
  draft->is_transposed = true;
  return draft_set_shape(draft, MATRIX(dim(draft, CODES, 0), outputs), error) &&
         unpack_codes(draft, integers(BITS, PACKED_EVENS_FIRST), error) &&
         draft_need(draft, SCALES, NULL, 2, error) && choose_group_of_inputs(draft, error) &&
         unpack_zeros_of_outputs(draft, PACKED_EVENS_FIRST, error);
}

// bitsandbytes.

static const Json *read_state(Draft *draft, Error *error) {
  Text text;
  if (!draft_read(draft, LAYOUT, &text, error)) return NULL;
  const Json *state = json_parse(text, draft->scratch, error);
  if (!state) {
    error_wrap(error, "its quant_state");
    return NULL;
  }
  int64_t dims[MAX_RANK];
  Shape shape = {0, dims};
  const Json *size = json_first(json_get(state, "shape"));
  for (; size && shape.rank < MAX_RANK; size = size->next)
    dims[shape.rank++] = integer_or(size, -1);
  if (shape.rank > 0 && !size) return draft_set_shape(draft, shape, error) ? state : NULL;
  malformed(error, "its quant_state gives no shape");
  return NULL;
}

// The scales are codes too: codebook[code] * nested scale + offset.
static bool decode_nested_scales(Draft *draft, const Json *state, Error *error) {
  Tensor **parts = draft->parts.of;
  int64_t block = integer_or(json_get(state, "nested_blocksize"), 0);
  const Json *offset = json_get(state, "nested_offset");
  if (block <= 0 || !(json_is(offset, JSON_REAL) || json_is(offset, JSON_INTEGER)))
    return malformed(error, "its quant_state lacks nested_blocksize or nested_offset");
  if (!draft_need(draft, SCALES, DTYPE(UINT8), 1, error)) return false;
  uint64_t n_blocks = divide_up(parts[SCALES]->elements, (uint64_t)block);
  if (!draft_expect(draft, NESTED_SCALES, DTYPE(FLOAT32), VECTOR(n_blocks), error)) return false;
  if (!draft_expect(draft, NESTED_CODEBOOK, DTYPE(FLOAT32), VECTOR(CODEBOOK_ENTRIES), error))
    return false;
  draft->quantization.scale.number =
      (float)(offset->kind == JSON_REAL ? offset->real : (double)offset->integer);
  Quantization nested = {
      .scale.vector = parts[NESTED_SCALES], .block = &block, .codebook = parts[NESTED_CODEBOOK]};
  parts[SCALES] = tensor_scale(parts[SCALES], &nested, error);
  return parts[SCALES];
}

// codebook[code] * scale[n/blocksize], for the nth element. The codes' bytes may have any dtype.
bool describe_bitsandbytes_4bit(Draft *draft, Error *error) {
  const Json *state = read_state(draft, error);
  if (!state || !draft_need(draft, CODES, NULL, ANY_RANK, error)) return false;
  uint64_t elements = shape_elements(numbers_shape(&draft->shape));
  uint64_t size = draft->parts.of[CODES]->bytes;
  if (size != divide_up(elements, 2))
    return malformed(error, "its codes take %" PRIu64 " bytes, which is wrong for the shape %s",
                     size, shape_shown(numbers_shape(&draft->shape)).text);
  draft->bits = 4;
  draft->is_flat = true;
  if (!draft_unpack(draft, CODES, integers(4, PACKED_HIGH_FIRST), VECTOR(elements), error))
    return false;
  if (!draft_expect(draft, CODEBOOK, DTYPE(FLOAT32), VECTOR(1 << draft->bits), error)) return false;
  if (!draft_set_block(draft, 1, integer_or(json_get(state, "blocksize"), 0), error)) return false;
  if (json_get(state, "nested_blocksize") || draft->parts.of[NESTED_SCALES])
    return decode_nested_scales(draft, state, error);
  return draft_need(draft, SCALES, DTYPE(FLOAT32), 1, error);
}

// weight[o,i] * SCB[o] / 127
bool describe_bitsandbytes_8bit(Draft *draft, Error *error) {
  if (!draft_need(draft, CODES, NULL, 2, error)) return false;
  if (!draft_set_shape(draft, draft->parts.of[CODES]->shape, error)) return false;
  Text format = {0};
  if (draft->parts.of[LAYOUT] && !draft_read(draft, LAYOUT, &format, error)) return false;
  for (size_t i = 0; i < format.size; i++)
    if (format.data[i]) return undecoded(error, "its weight_format is one of tiles for a GPU");
  draft->bits = 8;
  draft->quantization.divisor.number = INT8_MAX;
  return draft_set_block(draft, 1, WHOLE_AXIS, error);
}
