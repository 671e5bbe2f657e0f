// Arithmetic on several inputs at once, a few elements at a time, so that what lies between the
// steps never leaves the first cache. Any thread may call these.
#pragma once

#include "model/dtype.h"

typedef enum {
  STEP_INPUT,
  STEP_NUMBER,
  STEP_ADD,
  STEP_SUBTRACT,
  STEP_MULTIPLY,
  STEP_DIVIDE,
} StepKind;

typedef struct {
  StepKind kind;
  uint16_t input;       // for STEP_INPUT
  uint16_t left, right; // earlier steps, for the operators
  double number;        // for STEP_NUMBER
} FormulaStep;

enum {
  MOST_FORMULA_STEPS = 256,
  FORMULA_STEP_BYTES = 4096, // of scratch memory
};

// Its value is that of its last step, an operator. Each step is rounded to the dtype.
typedef struct {
  const Dtype *dtype; // float32 or float64
  const FormulaStep *steps;
  size_t n_steps;
  const Dtype *const *input_dtypes; // real numbers, which fit float32 if that is the dtype
} Formula;

// `out` may be one of the inputs that has its dtype.
bool formula_evaluate(const Formula *formula, void *const *inputs, size_t count, void *out,
                      Error *error);
