// tensor_literal(json, dtype[, shape]): from nested arrays, or one value that fills the shape.
#include "ops/literal.h"

#include <math.h>

#include "kernel/encode.h"
#include "kernel/permute.h"
#include "ops/broadcast.h"

static bool encode_as(const Dtype *from, const void *value, const Dtype *dtype, void *out,
                      Error *error) {
  if (from != dtype) return convert_elements(from, value, 1, dtype, out, error);
  memcpy(out, value, dtype->size);
  return true;
}

bool encode_number(const Json *number, const Dtype *dtype, void *out, Error *error) {
  if (!dtype_is_encoded(dtype)) return misuse(error, "a number can't be given as %s", dtype->name);
  if (number->kind == JSON_INTEGER && dtype_is_integer(dtype))
    return encode_as(DTYPE(INT64), &number->integer, dtype, out, error);
  double real;
  if (number->kind == JSON_BOOLEAN)
    real = number->boolean;
  else if (!json_read_real(number, &real))
    return misuse(error, "the values must be numbers, booleans, \"NaN\", \"Infinity\" or "
                         "\"-Infinity\", in arrays of equal length");
  if (dtype_is_integer(dtype) && isfinite(real) && real != rint(real))
    return misuse(error, "%s can't hold a number that is not whole", dtype->name);
  return encode_as(DTYPE(FLOAT64), &real, dtype, out, error);
}

// The derivation's state is the elements, in row-major order.
static bool read_box(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  (void)error;
  int64_t strides[MAX_RANK], first = 0;
  shape_strides(tensor->shape, strides);
  for (int axis = 0; axis < box->rank; axis++) first += box->start[axis] * strides[axis];
  const void *from = element_at(tensor->dtype, tensor->derivation->state, (uint64_t)first);
  copy_strided(box_shape(box), target->element_size, target->data, target->strides, from, strides);
  return true;
}

// Goes by the first item at each depth.
static bool measure(const Json *values, Numbers *dims, Error *error) {
  dims->count = 0;
  for (; json_is(values, JSON_ARRAY); values = json_first(values)) {
    if (!rank_allowed((uint64_t)dims->count + 1, error)) return false;
    dims->items[dims->count++] = values->count;
  }
  return true;
}

static bool is_regular(const Json *values, Shape shape) {
  if (shape.rank == 0) return values->kind != JSON_ARRAY;
  if (values->kind != JSON_ARRAY || values->count != shape.dims[0]) return false;
  for (const Json *item = json_first(values); item; item = item->next)
    if (!is_regular(item, (Shape){shape.rank - 1, shape.dims + 1})) return false;
  return true;
}

static bool encode_values(const Json *values, const Dtype *dtype, char **next, Error *error) {
  if (values->kind != JSON_ARRAY) {
    if (!encode_number(values, dtype, *next, error)) return false;
    *next += dtype->size;
    return true;
  }
  for (const Json *item = json_first(values); item; item = item->next)
    if (!encode_values(item, dtype, next, error)) return false;
  return true;
}

// The shape holds just as many elements as there are values.
static Tensor *add_values(Checkpoint *holder, const Json *values, const Dtype *dtype, Shape shape,
                          Error *error) {
  Tensor *tensor = checkpoint_add_tensor(holder, TEXT("literal"), dtype, shape, error);
  if (!tensor) return NULL;
  char *elements = arena_array(&holder->arena, tensor->elements, dtype->size, error);
  if (!elements) return NULL;
  Derivation derivation = {&literal_operation, .state = elements};
  if (!encode_values(values, dtype, &elements, error)) return NULL;
  tensor->derivation = arena_copy(&holder->arena, &derivation, sizeof derivation, error);
  return tensor->derivation ? tensor : NULL;
}

Tensor *add_number(Checkpoint *holder, const Json *number, const Dtype *dtype, Error *error) {
  return add_values(holder, number, dtype, (Shape){0, &(int64_t){0}}, error);
}

static bool check_values(const Json *values, const Dtype *dtype, Shape shape, Error *error) {
  if (!dtype_is_encoded(dtype)) return misuse(error, "tensor_literal can't make %s", dtype->name);
  if (is_regular(values, shape)) return true;
  return misuse(error, "the arrays of tensor_literal differ in length or in depth");
}

static Tensor *build(Checkpoint *holder, const Operand *operands, Error *error) {
  const Json *values = operands[0].json;
  const Dtype *dtype = operands[1].dtype;
  Numbers dims;
  if (!measure(values, &dims, error)) return NULL;
  Shape own = numbers_shape(&dims);
  if (!check_values(values, dtype, own, error)) return NULL;
  Shape shape = operands[2].is_given ? operands[2].numbers : own;
  uint64_t elements;
  if (!shape_count(shape, &elements, error)) return NULL;
  if (elements == shape_elements(own)) return add_values(holder, values, dtype, shape, error);
  if (own.rank > 0) {
    misuse(error, "the values of tensor_literal have the shape %s, and can't take the shape %s",
           shape_shown(own).text, shape_shown(shape).text);
    return NULL;
  }
  Tensor *number = add_number(holder, values, dtype, error);
  return number ? broadcast_to(holder, number, shape, error) : NULL;
}

const Operation literal_operation = {
    .name = "literal",
    .signature = {{.kind = PARAMETER_JSON},
                  {.kind = PARAMETER_DTYPE},
                  {.kind = PARAMETER_NUMBERS, .is_optional = true}},
    .build = build,
    .read_box = read_box,
};
