#include "kernel/formula.h"

#include <assert.h>
#include <stdlib.h>

#include "base/pages.h"
#include "kernel/decode.h"
#include "kernel/vector.h"

#define Real float
#define NAMED(name) name##_floats
#include "kernel/formula_template.h"

#define Real double
#define NAMED(name) name##_doubles
#include "kernel/formula_template.h"

typedef struct {
  const Formula *formula;
  bool is_double;
  void *const *inputs;
  char *scratch;
  const void *values[MOST_FORMULA_STEPS]; // of each step, for the batch
} Evaluation;

static void *space_of(const Evaluation *evaluation, size_t step) {
  return evaluation->scratch + step * FORMULA_STEP_BYTES;
}

static void fill_numbers(Evaluation *evaluation, size_t count) {
  for (size_t i = 0; i < evaluation->formula->n_steps; i++) {
    const FormulaStep *step = &evaluation->formula->steps[i];
    if (step->kind != STEP_NUMBER) continue;
    void *space = space_of(evaluation, i);
    if (evaluation->is_double)
      fill_doubles(step->number, count, space);
    else
      fill_floats((float)step->number, count, space);
    evaluation->values[i] = space;
  }
}

static const void *decode_input(const Evaluation *evaluation, size_t input, size_t first,
                                size_t count, void *space) {
  const Dtype *dtype = evaluation->formula->input_dtypes[input];
  const void *elements = element_at(dtype, evaluation->inputs[input], first);
  if (evaluation->is_double) return decode_doubles(dtype, elements, count, space).values;
  return decode_floats(dtype, elements, count, space);
}

// Returns where the values are: at `wanted`, unless that holds an operand.
static const void *apply_operator(const Evaluation *evaluation, size_t index, size_t count,
                                  void *wanted) {
  const FormulaStep *step = &evaluation->formula->steps[index];
  const void *left = evaluation->values[step->left], *right = evaluation->values[step->right];
  void *out = wanted == left || wanted == right ? space_of(evaluation, index) : wanted;
  if (evaluation->is_double)
    apply_doubles(step->kind, left, right, count, out);
  else
    apply_floats(step->kind, left, right, count, out);
  return out;
}

static void evaluate_batch(Evaluation *evaluation, size_t first, size_t count, void *out) {
  const Formula *formula = evaluation->formula;
  size_t last = formula->n_steps - 1;
  for (size_t i = 0; i < last; i++) {
    const FormulaStep *step = &formula->steps[i];
    void *space = space_of(evaluation, i);
    if (step->kind == STEP_INPUT)
      evaluation->values[i] = decode_input(evaluation, step->input, first, count, space);
    else if (step->kind != STEP_NUMBER)
      evaluation->values[i] = apply_operator(evaluation, i, count, space);
  }
  const void *result = apply_operator(evaluation, last, count, out);
  if (result != out) memcpy(out, result, count * formula->dtype->size);
}

bool formula_evaluate(const Formula *formula, void *const *inputs, size_t count, void *out,
                      Error *error) {
  assert(formula->n_steps > 0 && formula->n_steps <= MOST_FORMULA_STEPS);
  char *memory = allocate(formula->n_steps * FORMULA_STEP_BYTES + CACHE_LINE, error);
  if (!memory) return false;
  char *scratch = memory + -(uintptr_t)memory % CACHE_LINE;
  Evaluation evaluation = {formula, formula->dtype == DTYPE(FLOAT64), inputs, scratch, {0}};
  size_t size = formula->dtype->size, batch = FORMULA_STEP_BYTES / size;
  fill_numbers(&evaluation, min_u64(count, batch));
  for (size_t at = 0; at < count; at += batch)
    evaluate_batch(&evaluation, at, min_u64(count - at, batch), (char *)out + at * size);
  free(memory);
  return true;
}
