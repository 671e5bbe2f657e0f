// tensor_mean(refs). Integers and strings must agree, but for single values, which come from the
// last input. Tensors that carry a scale give the mean of their real values.
#include <xxhash.h>

#include "kernel/average.h"
#include "kernel/encode.h"
#include "model/roles.h"
#include "ops/elementwise.h"
#include "ops/schemes/assembly.h"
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

// The keys of the hash tables whose values one input is made from, in their order.
typedef struct {
  const char *last_hash; // NULL if it is made from none
  uint64_t digest;
} Keys;

static bool add_keys(void *context, Tensor *stored, Error *error) {
  Keys *keys = context;
  if (!text_ends(stored->name, "-values")) return true;
  Tensor *partner = NULL;
  if (!hash_table_partner(stored, &partner, error)) return false;
  if (!partner) return true;
  const char *hash;
  if (!tensor_hash(partner, &hash, error)) return false;
  // A mean of tables with the same keys has those keys.
  if (keys->last_hash && strcmp(hash, keys->last_hash) == 0) return true;
  keys->last_hash = hash;
  keys->digest = XXH3_64bits_withSeed(hash, strlen(hash), keys->digest);
  return true;
}

// A hash table saves its rows in an order of its own, which changes as it grows.
static bool check_rows_match(TensorList inputs, Error *error) {
  Keys first = {0};
  for (size_t i = 0; i < inputs.count; i++) {
    Keys keys = {0};
    if (!tensor_each_stored(inputs.items[i], add_keys, &keys, error)) return false;
    if (!keys.last_hash) continue;
    if (!first.last_hash) first = keys;
    if (keys.digest == first.digest) continue;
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
  for (size_t i = 0; i < inputs.count; i++)
    if (!check_is_no_quantized_part(inputs.items[i], "averaged", error)) return NULL;
  if (!use_real_values(holder, &inputs, error)) return NULL;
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
