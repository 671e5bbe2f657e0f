// tensor_mean(refs). Integers and strings must agree, but for single values, which come from the
// last input.
#include "kernel/average.h"
#include "kernel/encode.h"
#include "model/roles.h"
#include "ops/elementwise.h"
#include "read/content.h"
#include "read/hash.h"

static bool average(const Tensor *tensor, const Stretch *stretch, void *out, Error *error) {
  return average_elements(tensor->dtype, (const void *const *)stretch->inputs,
                          tensor->derivation->n_inputs, stretch->count, out, error);
}

static bool check_agrees(const Dtype *dtype, const void *first, const void *other, size_t count,
                         Error *error) {
  uint64_t differing = 0;
  if (dtype->kind != KIND_STRING)
    differing = memcmp(first, other, count * dtype->size) != 0;
  else if (!strings_count_differing(first, other, count, &differing, error))
    return false;
  if (differing == 0) return true;
  return misuse(error,
                "its %s values differ between the inputs of tensor_mean, and have no mean of that "
                "dtype: tensor_cast them to a float, or take one input",
                dtype->name);
}

// The first input's elements are in `out` already.
static bool agree(const Tensor *tensor, const Stretch *stretch, void *out, Error *error) {
  const Derivation *derivation = tensor->derivation;
  for (size_t i = 1; i < derivation->n_inputs; i++)
    if (!check_agrees(tensor->dtype, out, stretch->inputs[i], stretch->count, error))
      return blame_tensor(derivation->inputs[i], error);
  return true;
}

// The hash of the keys of the table whose values these are; NULL if they are none's.
static bool hash_keys(Tensor *input, const char **hash, Error *error) {
  const Tensor *stored = tensor_origin(input);
  *hash = NULL;
  if (!stored || !text_ends(stored->name, "-values")) return true;
  Tensor *keys = NULL;
  if (!hash_table_partner(stored, &keys, error)) return false;
  return !keys || tensor_hash(keys, hash, error);
}

// A hash table saves its rows in an order of its own, which changes as it grows.
static bool check_rows_match(TensorList inputs, Error *error) {
  const char *first = NULL;
  for (size_t i = 0; i < inputs.count; i++) {
    const char *hash;
    if (!hash_keys(inputs.items[i], &hash, error)) return false;
    if (!first) first = hash;
    if (!hash || strcmp(hash, first) == 0) continue;
    misuse(error, "it holds a hash table's values, under other keys than in the other inputs of "
                  "tensor_mean: take one input");
    return blame_tensor(inputs.items[i], error);
  }
  return true;
}

static bool has_mean(const Dtype *dtype) {
  return !dtype_is_integer(dtype) && dtype->kind != KIND_STRING && dtype != DTYPE(VARIANT);
}

static Tensor *build(Checkpoint *holder, const Operand *operands, Error *error) {
  static const Elementwise averaging = {average}, agreeing = {agree};
  TensorList inputs = operands[0].tensors;
  Tensor *last = inputs.items[inputs.count - 1];
  const Dtype *dtype = last->dtype;
  if (!check_alike(inputs, NO_AXIS, error)) return NULL;
  if (inputs.count == 1) return last;
  if (!check_rows_match(inputs, error)) return NULL;
  if (!has_mean(dtype) && last->elements == 1) return last;
  for (size_t i = 0; i < inputs.count; i++)
    if (!check_movable(inputs.items[i], error)) return NULL;
  if (has_mean(dtype) && !dtype_is_encoded(dtype)) {
    misuse(error, "'%s' can't be averaged as %s; tensor_cast it first", shown(last->name).text,
           dtype->name);
    return NULL;
  }
  Derivation derivation = {&mean_operation, inputs.items, inputs.count,
                           .state = has_mean(dtype) ? &averaging : &agreeing,
                           .origin = tensor_origin(last)};
  return add_derived(holder, last, dtype, last->shape, derivation, error);
}

const Operation mean_operation = {
    .name = "mean",
    .signature = {{.kind = PARAMETER_REF_SET}},
    .build = build,
    .read_box = elementwise_read_box,
    .read_range = elementwise_read_range,
    .cost = elementwise_cost,
};
