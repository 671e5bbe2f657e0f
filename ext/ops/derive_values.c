// The operations that compute new values.
#include <math.h>
#include <stdlib.h>

#include "kernel/encode.h"
#include "model/roles.h"
#include "ops/derived.h"
#include "read/content.h"
#include "read/hash.h"

static bool read_dequantized_range(const Tensor *input, uint64_t first, uint64_t count, void *out,
                                   Error *error) {
  const Dtype *dtype = input->dtype;
  uint64_t skipped = first % dtype->block,
           whole = divide_up(skipped + count, dtype->block) * dtype->block;
  float *floats = allocate(whole * sizeof(float) + dtype_bytes(dtype, whole), error);
  bool ok = floats && tensor_read(input, first - skipped, whole, floats + whole, error);
  if (ok)
    memcpy(out, decode_floats(dtype, floats + whole, whole, floats) + skipped,
           count * sizeof(float));
  free(floats);
  return ok;
}

static bool read_dequantized(const Tensor *tensor, const Box *box, void *out, Error *error) {
  return read_by_ranges(tensor, box, read_dequantized_range, out, error);
}

static bool read_cast(const Tensor *tensor, const Box *box, void *out, Error *error) {
  void *elements = read_into_new(input_of(tensor), box, error);
  bool ok = elements && convert_elements(input_of(tensor)->dtype, elements, box_elements(box),
                                         tensor->dtype, out, error);
  free(elements);
  return ok || blame_tensor(input_of(tensor), error);
}

Tensor *derive_cast(Checkpoint *holder, Tensor *input, const Dtype *dtype, Error *error) {
  if (input->dtype == dtype) return input;
  if (!tensor_is_decoded(input) || !dtype_is_encoded(dtype) || (input->dtype->part && !dtype->part))
    return misuse(error, "'%s' can't be cast from %s to %s", shown(input->name).text,
                  input->dtype->name, dtype->name),
           NULL;
  if (input->dtype->kind != KIND_BLOCK)
    return add_derived(holder, input, dtype, input->shape, (Derivation){.read_box = read_cast}, 0,
                       error);
  Tensor *floats =
      add_derived(holder, input, DTYPE(FLOAT32), input->shape,
                  (Derivation){read_dequantized, .scratch_bytes = sizeof(float)}, 0, error);
  return floats ? derive_cast(holder, floats, dtype, error) : NULL;
}

// A second sum, scaled down, stands in where that of float64 values overflows.
typedef struct {
  double real, imaginary, small_real, small_imaginary;
} Sum;
#define SCALE_DOWN 0x1p-32

static bool add_input(const Tensor *input, const Box *box, Sum *sums, Error *error) {
  void *elements = read_into_new(input, box, error);
  if (!elements) return false;
  Exact values[EXACT_BATCH];
  for (size_t at = 0, count = box_elements(box), step; (step = min_u64(count - at, EXACT_BATCH));
       at += step) {
    decode_exact(input->dtype, element_at(input->dtype, elements, at), step, values);
    for (size_t i = 0; i < step; i++, sums++) {
      sums->real += values[i].real;
      sums->imaginary += values[i].imaginary;
      sums->small_real += values[i].real * SCALE_DOWN;
      sums->small_imaginary += values[i].imaginary * SCALE_DOWN;
    }
  }
  free(elements);
  return true;
}

static double average(double sum, double small_sum, double count) {
  return isfinite(sum) ? sum / count : small_sum / count / SCALE_DOWN;
}

static bool read_mean(const Tensor *tensor, const Box *box, void *out, Error *error) {
  const Derivation *derivation = tensor->derivation;
  size_t count = box_elements(box);
  double n_inputs = (double)derivation->n_inputs;
  Sum *sums = allocate(count * sizeof *sums, error);
  bool ok = sums;
  for (size_t i = 0; ok && i < count; i++) sums[i] = (Sum){-0.0, -0.0, 0, 0};
  for (size_t i = 0; ok && i < derivation->n_inputs; i++)
    ok = add_input(derivation->inputs[i], box, sums, error);
  for (size_t i = 0; ok && i < count; i++) {
    Exact mean = {average(sums[i].real, sums[i].small_real, n_inputs), 0,
                  average(sums[i].imaginary, sums[i].small_imaginary, n_inputs)};
    ok = encode_exact(tensor->dtype, &mean, 1, false, (char *)out + i * tensor->dtype->size, error);
  }
  free(sums);
  return ok;
}

static bool check_agrees(const Tensor *input, const Box *box, const void *first, Error *error) {
  void *elements = read_into_new(input, box, error);
  if (!elements) return false;
  uint64_t count = box_elements(box), differing = 0;
  bool ok = true;
  if (input->dtype->kind == KIND_STRING)
    ok = strings_count_differing(first, elements, count, &differing, error);
  else
    differing = memcmp(first, elements, count * input->dtype->size) != 0;
  free(elements);
  if (ok && differing)
    ok = misuse(error,
                "its %s values differ between the inputs of tensor_mean, and have no mean of that "
                "dtype: tensor_cast them to a float, or take one input",
                input->dtype->name);
  return ok || blame_tensor(input, error);
}

static bool read_agreed(const Tensor *tensor, const Box *box, void *out, Error *error) {
  const Derivation *derivation = tensor->derivation;
  if (!tensor_read_box(derivation->inputs[0], box, out, error)) return false;
  for (size_t i = 1; i < derivation->n_inputs; i++)
    if (!check_agrees(derivation->inputs[i], box, out, error)) return false;
  return true;
}

// The hash of the keys of the table whose values these are; NULL if they are none's.
static bool hash_keys(Tensor *input, const char **hash, Error *error) {
  const Tensor *stored = tensor_origin(input);
  Tensor *keys = NULL;
  *hash = NULL;
  if (stored && text_ends(stored->name, "-values") && !hash_table_partner(stored, &keys, error))
    return false;
  return !keys || tensor_hash(keys, hash, error);
}

// A hash table saves its rows in an order of its own, which changes as it grows.
static bool check_rows_match(Tensor *const *inputs, size_t count, Error *error) {
  const char *first = NULL;
  for (size_t i = 0; i < count; i++) {
    const char *hash;
    if (!hash_keys(inputs[i], &hash, error)) return false;
    if (!first) first = hash;
    if (!hash || !strcmp(hash, first)) continue;
    misuse(error, "it holds a hash table's values, under other keys than in the other inputs of "
                  "tensor_mean: take one input");
    return blame_tensor(inputs[i], error);
  }
  return true;
}

Tensor *derive_mean(Checkpoint *holder, Tensor **inputs, size_t count, Error *error) {
  Tensor *last = inputs[count - 1];
  const Dtype *dtype = last->dtype;
  if (!check_alike(inputs, count, -1, error)) return NULL;
  if (count == 1) return last;
  if (!check_rows_match(inputs, count, error)) return NULL;
  bool has_mean = !dtype_is_integer(dtype) && dtype->kind != KIND_STRING && dtype != DTYPE(VARIANT);
  if (!has_mean && last->elements == 1) return last;
  for (size_t i = 0; i < count; i++)
    if (!check_movable(inputs[i], error)) return NULL;
  if (has_mean && !dtype_is_encoded(dtype))
    return misuse(error, "'%s' can't be averaged as %s; tensor_cast it first",
                  shown(last->name).text, dtype->name),
           NULL;
  Derivation derivation = {has_mean ? read_mean : read_agreed, inputs, count,
                           .scratch_bytes = sizeof(Sum), .origin = tensor_origin(last)};
  return add_derived(holder, last, dtype, last->shape, derivation, 0, error);
}
