// tensor_add(a, b), tensor_sub, tensor_mul and tensor_div.
//
// A side that is itself arithmetic, of the result's shape and dtype, gives its formula and not its
// values. So a whole chain is one tensor, whose inputs are the chain's distinct leaves.
#include <assert.h>

#include "kernel/decode.h"
#include "kernel/formula.h"
#include "kernel/vector.h"
#include "ops/broadcast.h"
#include "ops/elementwise.h"
#include "ops/literal.h"

typedef struct {
  Elementwise elementwise;
  Formula formula;
  const Term *leaves; // for each input, what it was given as
} Arithmetic;

static bool compute(const Tensor *tensor, const Stretch *stretch, void *out, Error *error) {
  const Arithmetic *arithmetic = tensor->derivation->state;
  return formula_evaluate(&arithmetic->formula, stretch->inputs, stretch->count, out, error);
}

static void estimate(const Tensor *tensor, Cost *cost) {
  const Arithmetic *arithmetic = tensor->derivation->state;
  elementwise_cost(tensor, cost);
  cost->buffer_bytes += arithmetic->formula.n_steps * FORMULA_STEP_BYTES;
}

// A formula that is being put together. No step or leaf is in it twice.
typedef struct {
  Checkpoint *holder;
  const Dtype *dtype;
  Shape shape;
  FormulaStep steps[MOST_FORMULA_STEPS];
  Term leaves[MOST_FORMULA_STEPS];
  Tensor *inputs[MOST_FORMULA_STEPS];
  uint16_t n_steps, n_inputs;
  Error *error;
} Draft;

static bool are_same_step(const FormulaStep *a, const FormulaStep *b) {
  if (a->kind != b->kind || a->input != b->input) return false;
  if (a->left != b->left || a->right != b->right) return false;
  return bits_of_double(a->number) == bits_of_double(b->number);
}

static uint16_t add_step(Draft *draft, FormulaStep step) {
  for (uint16_t i = 0; i < draft->n_steps; i++)
    if (are_same_step(&draft->steps[i], &step)) return i;
  assert(draft->n_steps < MOST_FORMULA_STEPS);
  draft->steps[draft->n_steps] = step;
  return draft->n_steps++;
}

static bool are_same_leaf(Term a, Term b) {
  return a.tensor == b.tensor || (a.spelling.size > 0 && text_equal(a.spelling, b.spelling));
}

// `input` has the leaf's real values, in the formula's shape.
static uint16_t add_leaf(Draft *draft, Term leaf, Tensor *input) {
  uint16_t index = 0;
  while (index < draft->n_inputs && !are_same_leaf(draft->leaves[index], leaf)) index++;
  if (index == draft->n_inputs) {
    draft->leaves[index] = leaf;
    draft->inputs[index] = input;
    draft->n_inputs++;
  }
  return add_step(draft, (FormulaStep){STEP_INPUT, .input = index});
}

// NULL unless the tensor is arithmetic that the draft has room for, beside `n_reserved` steps.
static const Arithmetic *fusable(const Draft *draft, const Tensor *tensor, size_t n_reserved) {
  if (!tensor->derivation || tensor->derivation->operation->cost != estimate) return NULL;
  if (tensor->dtype != draft->dtype || !shape_equal(tensor->shape, draft->shape)) return NULL;
  const Arithmetic *arithmetic = tensor->derivation->state;
  size_t n_steps = draft->n_steps + arithmetic->formula.n_steps + n_reserved;
  return n_steps <= MOST_FORMULA_STEPS ? arithmetic : NULL;
}

static uint16_t add_formula(Draft *draft, const Arithmetic *arithmetic, Tensor *const *inputs) {
  uint16_t places[MOST_FORMULA_STEPS], place = 0;
  for (size_t i = 0; i < arithmetic->formula.n_steps; i++) {
    FormulaStep step = arithmetic->formula.steps[i];
    if (step.kind == STEP_INPUT) {
      place = add_leaf(draft, arithmetic->leaves[step.input], inputs[step.input]);
    } else if (step.kind == STEP_NUMBER) {
      place = add_step(draft, step);
    } else {
      place = add_step(
          draft, (FormulaStep){step.kind, .left = places[step.left], .right = places[step.right]});
    }
    places[i] = place;
  }
  return place;
}

// One side of an operation.
typedef struct {
  Term term;
  Tensor *values; // NULL for a number
} Side;

static bool add_side(Draft *draft, Side side, size_t n_reserved, uint16_t *place) {
  if (!side.values) {
    FormulaStep step = {.kind = STEP_NUMBER};
    json_read_real(side.term.number, &step.number);
    *place = add_step(draft, step);
    return true;
  }
  const Arithmetic *arithmetic = fusable(draft, side.values, n_reserved);
  if (arithmetic) {
    *place = add_formula(draft, arithmetic, side.values->derivation->inputs);
    return true;
  }
  Tensor *input = broadcast_to(draft->holder, side.values, draft->shape, draft->error);
  if (!input) return false;
  *place = add_leaf(draft, side.term, input);
  return true;
}

static Arithmetic *keep_draft(const Draft *draft) {
  Arena *arena = &draft->holder->arena;
  Error *error = draft->error;
  Arithmetic *arithmetic = NEW(arena, Arithmetic, 1, error);
  const Dtype **input_dtypes = NEW(arena, const Dtype *, draft->n_inputs, error);
  FormulaStep *steps = arena_copy(arena, draft->steps, draft->n_steps * sizeof *steps, error);
  Term *leaves = arena_copy(arena, draft->leaves, draft->n_inputs * sizeof *leaves, error);
  if (!arithmetic || !input_dtypes || !steps || !leaves) return NULL;
  for (size_t i = 0; i < draft->n_inputs; i++) input_dtypes[i] = draft->inputs[i]->dtype;
  *arithmetic =
      (Arithmetic){{compute}, {draft->dtype, steps, draft->n_steps, input_dtypes}, leaves};
  return arithmetic;
}

static Shape shape_of(Side side) { return side.values ? side.values->shape : (Shape){0}; }

static bool needs_double(Side side) { return side.values && !dtype_fits_float(side.values->dtype); }

// The side that gives the result its name and its variable: the first that has its shape.
static Tensor *choose_namesake(const Side *sides, Shape shape) {
  Tensor *first = sides[0].values, *second = sides[1].values;
  if (!first || !second) return first ? first : second;
  bool first_will_do = shape_equal(first->shape, shape) && tensor_origin(first);
  return !first_will_do && shape_equal(second->shape, shape) ? second : first;
}

static bool open_sides(Checkpoint *holder, const Operand *operands, Side *sides, Error *error) {
  for (size_t i = 0; i < 2; i++) {
    sides[i] = (Side){operands[i].term, NULL};
    if (!sides[i].term.tensor) continue;
    sides[i].values = real_numbers_of(holder, sides[i].term.tensor, error);
    if (!sides[i].values) return false;
  }
  if (sides[0].values || sides[1].values) return true;
  // Every formula has an input.
  sides[0].values = add_number(holder, sides[0].term.number, DTYPE(FLOAT32), error);
  sides[0].term.tensor = sides[0].values;
  return sides[0].values;
}

static Tensor *build(const Operation *operation, StepKind kind, Checkpoint *holder,
                     const Operand *operands, Error *error) {
  Side sides[2];
  if (!open_sides(holder, operands, sides, error)) return NULL;
  Numbers dims;
  if (!broadcast_shapes(shape_of(sides[0]), shape_of(sides[1]), &dims)) {
    assert(sides[0].values && sides[1].values); // a number fits any shape
    misuse(error, "the shapes of tensor_%s don't broadcast: '%s' is %s, and '%s' is %s",
           operation->name, shown(sides[0].values->name).text, shape_shown(shape_of(sides[0])).text,
           shown(sides[1].values->name).text, shape_shown(shape_of(sides[1])).text);
    return NULL;
  }
  bool is_double = needs_double(sides[0]) || needs_double(sides[1]);
  Draft draft = {holder, DTYPE(is_double ? FLOAT64 : FLOAT32), numbers_shape(&dims),
                 .error = error};
  FormulaStep last = {.kind = kind};
  // The operator needs a step, and so does a side that is still to come.
  if (!add_side(&draft, sides[0], 2, &last.left)) return NULL;
  if (!add_side(&draft, sides[1], 1, &last.right)) return NULL;
  draft.steps[draft.n_steps++] = last;

  Tensor *namesake = choose_namesake(sides, draft.shape);
  Derivation derivation = {operation, .n_inputs = draft.n_inputs, .state = keep_draft(&draft),
                           .origin = tensor_origin(namesake)};
  if (!derivation.state) return NULL;
  derivation.inputs =
      arena_copy(&holder->arena, draft.inputs, draft.n_inputs * sizeof(Tensor *), error);
  if (!derivation.inputs) return NULL;
  return add_derived(holder, namesake, draft.dtype, draft.shape, derivation, error);
}

#define DEFINE_OPERATION(word, step_kind) \
  static Tensor *build_##word(Checkpoint *holder, const Operand *operands, Error *error) { \
    return build(&word##_operation, step_kind, holder, operands, error); \
  } \
  const Operation word##_operation = { \
      .name = #word, \
      .signature = {{.kind = PARAMETER_TERM}, {.kind = PARAMETER_TERM}}, \
      .build = build_##word, \
      .read_box = elementwise_read_box, \
      .read_range = elementwise_read_range, \
      .cost = estimate, \
  }

DEFINE_OPERATION(add, STEP_ADD);
DEFINE_OPERATION(sub, STEP_SUBTRACT);
DEFINE_OPERATION(mul, STEP_MULTIPLY);
DEFINE_OPERATION(div, STEP_DIVIDE);
