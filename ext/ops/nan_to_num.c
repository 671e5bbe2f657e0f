// tensor_nan_to_num(ref[, value]). Each part of a complex number is replaced by itself.
#include "kernel/decode.h"
#include "kernel/specials.h"
#include "ops/elementwise.h"
#include "ops/literal.h"

typedef struct {
  Elementwise elementwise;
  uint64_t replacement; // an element, in its first bytes
} Repair;

static const Dtype *part_of(const Dtype *dtype) { return dtype->part ? dtype->part : dtype; }

// The input's elements are in `out` already.
static bool replace(const Tensor *tensor, const Stretch *stretch, void *out, Error *error) {
  (void)error;
  const Repair *repair = tensor->derivation->state;
  size_t n_parts = tensor->dtype->part ? 2 * stretch->count : stretch->count;
  replace_specials(part_of(tensor->dtype), out, n_parts, &repair->replacement);
  return true;
}

static Tensor *build(Checkpoint *holder, const Operand *operands, Error *error) {
  Tensor *input = real_elements_of(holder, operands[0].tensor, error);
  if (!input) return NULL;
  if (!tensor_is_decoded(input)) {
    misuse(error, "'%s' is %s, and has no numbers to replace", shown(input->name).text,
           input->dtype->name);
    return NULL;
  }
  const Dtype *part = part_of(input->dtype);
  if (part->kind != KIND_FLOAT || part->specials == SPECIALS_NONE) return input;
  Repair *repair = NEW(&holder->arena, Repair, 1, error);
  if (!repair) return NULL;
  repair->elementwise.compute = replace;
  Json value = operands[1].is_given ? *operands[1].json : json_integer(0);
  if (!encode_number(&value, part, &repair->replacement, error)) return NULL;
  Derivation derivation = {&nan_to_num_operation, .state = repair};
  return add_derived(holder, input, input->dtype, input->shape, derivation, error);
}

const Operation nan_to_num_operation = {
    .name = "nan_to_num",
    .signature = {{.kind = PARAMETER_REF}, {.kind = PARAMETER_NUMBER, .is_optional = true}},
    .build = build,
    .read_box = elementwise_read_box,
    .read_range = elementwise_read_range,
    .cost = elementwise_cost,
};
