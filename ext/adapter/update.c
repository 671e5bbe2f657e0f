#include "adapter/update.h"

#include "ops/operations.h"
#include "source/ref.h"

// It makes the texts of refs and of their arguments. A failure sticks, as in a Buffer.
typedef struct {
  Arena *arena;
  Error *error;
  bool has_failed;
  Buffer text;
} Composer;

static Text keep(Composer *composer) {
  Text kept = {0};
  if (!composer->has_failed)
    composer->has_failed =
        !buffer_ok(&composer->text, composer->error) ||
        !arena_text(composer->arena, buffer_text(&composer->text), &kept, composer->error);
  composer->text.size = 0;
  return kept;
}

static bool finish(Composer *composer) {
  buffer_free(&composer->text);
  return !composer->has_failed;
}

static Text stored(Composer *composer, const Tensor *tensor) {
  if (!composer->has_failed)
    composer->has_failed = !ref_write(&composer->text, tensor, composer->error);
  return keep(composer);
}

static Text apply(Composer *composer, const Operation *operation, Text first, Text second) {
  const Text arguments[] = {first, second};
  if (!composer->has_failed)
    composer->has_failed = !ref_compose(&composer->text, operation, arguments, 2, composer->error);
  return keep(composer);
}

static Text reshaped(Composer *composer, Text ref, Shape shape) {
  shape_write(&composer->text, shape);
  return apply(composer, &reshape_operation, ref, keep(composer));
}

static Text scaled(Composer *composer, Text ref, double scale) {
  buffer_add_double(&composer->text, scale);
  return apply(composer, &mul_operation, ref, keep(composer));
}

static Text rounded(Composer *composer, Text ref, const Tensor *base) {
  return apply(composer, &cast_operation, ref, text_of(base->dtype->name));
}

// A convolution's kernel is a matrix with a row for each output.
static Text flattened(Composer *composer, Text ref, Shape shape) {
  if (shape.rank == 2) return ref;
  return reshaped(composer, ref, (Shape){2, (const int64_t[]){shape.dims[0], -1}});
}

static Text difference(Composer *composer, const LoraModule *module) {
  Text left = flattened(composer, stored(composer, module->b), module->b->shape);
  Text right = flattened(composer, stored(composer, module->a), module->a->shape);
  if (module->is_transposed) {
    Text turned = apply(composer, &transpose_operation, right, TEXT("[1,0]"));
    right = apply(composer, &transpose_operation, left, TEXT("[1,0]"));
    left = turned;
  }
  return scaled(composer, apply(composer, &matmul_operation, left, right), module->scale);
}

// DoRA gives each output's weights the length that it has learnt.
static Text with_magnitude(Composer *composer, const LoraModule *module, Text matrix) {
  const int64_t row[] = {1, -1}, column[] = {-1, 1};
  Shape shape = {2, module->is_transposed ? row : column};
  Text magnitudes = reshaped(composer, stored(composer, module->magnitude), shape);
  Text norms = apply(composer, &norm_operation, matrix, text_of(module->is_transposed ? "0" : "1"));
  Text factors = apply(composer, &div_operation, magnitudes, norms);
  return apply(composer, &mul_operation, matrix, factors);
}

bool update_weight(const LoraModule *module, const Tensor *base, Arena *arena, Text *ref,
                   Error *error) {
  Composer composer = {arena, .error = error};
  bool is_convolution = base->shape.rank > 2;
  Text change = difference(&composer, module);
  if ((is_convolution || module->is_embedding) && !module->magnitude)
    change = rounded(&composer, change, base);
  Text sum = apply(&composer, &add_operation, flattened(&composer, *ref, base->shape), change);
  if (module->magnitude) sum = with_magnitude(&composer, module, sum);
  if (is_convolution) sum = reshaped(&composer, sum, base->shape);
  *ref = rounded(&composer, sum, base);
  return finish(&composer);
}

bool update_bias(const LoraModule *module, const Tensor *base, Arena *arena, Text *ref,
                 Error *error) {
  Composer composer = {arena, .error = error};
  Text change = scaled(&composer, stored(&composer, module->bias), module->scale);
  *ref = rounded(&composer, apply(&composer, &add_operation, *ref, change), base);
  return finish(&composer);
}

bool update_whole(const Tensor *values, const Tensor *base, Arena *arena, Text *ref, Error *error) {
  Composer composer = {arena, .error = error};
  *ref = stored(&composer, values);
  if (values->dtype != base->dtype) *ref = rounded(&composer, *ref, base);
  return finish(&composer);
}
