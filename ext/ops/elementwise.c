#include "ops/elementwise.h"

#include <stdlib.h>

#include "base/pages.h"
#include "read/read.h"
#include "read/slabs.h"

enum {
  INPUT_BYTES = 128 * KIB, // of each input, while they are few
  ALL_INPUTS_BYTES = 2 * MIB,
};

// Of one element of every input.
static uint64_t input_bytes(const Tensor *tensor) {
  const Derivation *derivation = tensor->derivation;
  uint64_t bytes = 0;
  for (size_t i = 0; i < derivation->n_inputs; i++) bytes += derivation->inputs[i]->dtype->size;
  return max_u64(bytes, 1);
}

// As a large product does, which reads all of one factor for each stretch.
static bool wants_large_chunks(const Tensor *tensor) {
  const Derivation *derivation = tensor->derivation;
  for (size_t i = 0; i < derivation->n_inputs; i++)
    if (derivation->inputs[i]->chunk > INPUT_BYTES) return true;
  return false;
}

// A reordered input takes a read for each of many rows, so a stretch of it must be long.
static uint64_t stretch_bytes(const Tensor *tensor) {
  // In a deep chain, every link holds its stretch at once.
  uint64_t room = tensor->is_reordered ? ALL_INPUTS_BYTES : 2 * ALL_INPUTS_BYTES;
  bool has_room = input_of(tensor)->buffer_bytes <= room;
  bool is_long = has_room && (tensor->is_reordered || wants_large_chunks(tensor));
  uint64_t each = is_long ? 2 * SLAB_BYTES : INPUT_BYTES;
  return min_u64(tensor->derivation->n_inputs * each, ALL_INPUTS_BYTES);
}

static uint64_t longest_stretch(const Tensor *tensor) {
  uint64_t count = stretch_bytes(tensor) / input_bytes(tensor);
  return count > CACHE_LINE ? count - count % CACHE_LINE : max_u64(count, 1);
}

void elementwise_cost(const Tensor *tensor, Cost *cost) {
  inherit_order(tensor, cost);
  cost->buffer_bytes = stretch_bytes(tensor);
  // A box may need a slab of results as well.
  if (tensor->is_reordered) cost->buffer_bytes += longest_stretch(tensor) * tensor->dtype->size;
}

static bool computes_in_place(const Tensor *tensor) {
  return input_of(tensor)->dtype == tensor->dtype;
}

// One allocation: a pointer for each input, and then room for `count` elements of those that need
// it.
static void **allocate_inputs(const Tensor *tensor, uint64_t count, Error *error) {
  const Derivation *derivation = tensor->derivation;
  size_t n_inputs = derivation->n_inputs, first = computes_in_place(tensor) ? 1 : 0;
  // So that a wide type is aligned after a narrow one.
  uint64_t room = divide_up(count, sizeof(uint64_t)) * sizeof(uint64_t);
  uint64_t bytes = room * (input_bytes(tensor) - first * tensor->dtype->size);
  void **inputs = allocate(n_inputs * sizeof *inputs + CACHE_LINE + bytes, error);
  if (!inputs) return NULL;
  char *next = (char *)(inputs + n_inputs);
  next += -(uintptr_t)next % CACHE_LINE;
  for (size_t i = first; i < n_inputs; i++) {
    inputs[i] = next;
    next += room * derivation->inputs[i]->dtype->size;
  }
  return inputs;
}

// Which elements a stretch has: a box, packed in the tensor's order, or else a row-major range.
typedef struct {
  const Box *box;
  uint64_t first, count;
} Portion;

static bool read_input(const Tensor *input, Portion portion, const AxisOrder *order, void *out,
                       Error *error) {
  if (!portion.box) return tensor_read(input, portion.first, portion.count, out, error);
  Target target;
  target_init_packed(&target, out, input->dtype->size, box_shape(portion.box), order);
  return tensor_read_into(input, portion.box, &target, error);
}

static bool compute_portion(const Tensor *tensor, Portion portion, void **inputs, void *out,
                            Error *error) {
  const Derivation *derivation = tensor->derivation;
  const Elementwise *elementwise = derivation->state;
  if (computes_in_place(tensor)) inputs[0] = out;
  for (size_t i = 0; i < derivation->n_inputs; i++)
    if (!read_input(derivation->inputs[i], portion, tensor->order, inputs[i], error)) return false;
  return elementwise->compute(tensor, &(Stretch){inputs, portion.count}, out, error);
}

static bool compute_slab(const Tensor *tensor, const Box *slab, const Target *target,
                         Error *error) {
  Portion portion = {slab, .count = box_elements(slab)};
  void **inputs = allocate_inputs(tensor, portion.count, error);
  if (!inputs) return false;
  bool ok = compute_portion(tensor, portion, inputs, target->data, error);
  free(inputs);
  return ok;
}

bool elementwise_read_box(const Tensor *tensor, const Box *box, const Target *target,
                          Error *error) {
  return read_by_slabs(tensor, box, target, longest_stretch(tensor), compute_slab, error);
}

bool elementwise_read_range(const Tensor *tensor, uint64_t first, uint64_t count, void *out,
                            Error *error) {
  uint64_t step = min_u64(count, longest_stretch(tensor));
  void **inputs = allocate_inputs(tensor, step, error);
  if (!inputs) return false;
  bool ok = true;
  for (uint64_t done = 0; ok && done < count; done += step) {
    Portion portion = {.first = first + done, .count = min_u64(step, count - done)};
    ok = compute_portion(tensor, portion, inputs, (char *)out + done * tensor->dtype->size, error);
  }
  free(inputs);
  return ok;
}
