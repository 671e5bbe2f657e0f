// tensor_diff(a, b, pairing, constants): a row for each tensor of either.
#include "analysis/constants.h"
#include "analysis/difference.h"
#include "analysis/pairing.h"
#include "analysis/sameness.h"
#include "analysis/wholes.h"
#include "ops/schemes/assembly.h"
#include "read/read.h"
#include "read/read_ahead.h"
#include "sqlite/columns.h"

typedef struct {
  Contents sides[2];
  Pairs pairs;
  ReadAhead ahead;
} State;

static bool parse_pairing(Text word, Pairing *pairing, Error *error) {
  *pairing = text_is(word, "path") ? PAIR_AS_RESTORED : PAIR_BY_VARIABLE;
  if (!word.data || *pairing == PAIR_AS_RESTORED || text_is(word, "variable")) return true;
  return misuse(error, "tensor_diff pairs by 'variable' or by 'path', not by '%s'",
                shown(word).text);
}

// No rows would say that they are the same, though their other values were never compared.
static bool check_has_compared(const State *state, Error *error) {
  if (state->pairs.count > 0) return true;
  for (int side = 0; side < 2; side++) {
    const Contents *contents = &state->sides[side];
    if (!contents->stored->format->may_hold_settings) continue;
    return misuse(error, "%s: it holds no tensors to compare. Its plain values are in `metadata`",
                  contents->file ? contents->file : "the BLOB");
  }
  return true;
}

static bool add_constants_if_asked(Scan *scan, Error *error) {
  State *state = scan->state;
  Text flag = scan->arguments[3].text;
  if (!flag.data || text_is(flag, "0")) return true;
  if (!text_is(flag, "1"))
    return misuse(error, "the fourth argument of tensor_diff, `constants`, must be true or false");
  return pair_differing_constants(&state->sides[0], &state->sides[1], &scan->arena, &state->pairs,
                                  error);
}

static bool enter(Scan *scan, Error *error) {
  State *state = scan->state;
  Pairing pairing;
  if (!parse_pairing(scan->arguments[2].text, &pairing, error)) return false;
  for (int side = 0; side < 2; side++) {
    const Argument *source = &scan->arguments[side];
    if (!source_open_one(&scan->statement->catalog, source->text, source->is_blob,
                         &state->sides[side], error))
      return false;
  }
  if (!pair_tensors(&state->sides[0], &state->sides[1], pairing, &scan->arena, &state->pairs,
                    error))
    return false;
  if (!join_pairs(&state->sides[0], &state->sides[1], &scan->arena, &state->pairs, error))
    return false;
  if (!add_constants_if_asked(scan, error)) return false;
  scan->n_rows = state->pairs.count;
  return check_has_compared(state, error);
}

static void leave(Scan *scan) {
  State *state = scan->state;
  read_ahead_free(&state->ahead);
  contents_release(&state->sides[0]);
  contents_release(&state->sides[1]);
}

static Pair row_pair(const Scan *scan) {
  return ((const State *)scan->state)->pairs.items[scan->row];
}
static Tensor *either(Pair pair) { return pair.a ? pair.a : pair.b; }

// A weight that is stored as several tensors, in a scheme that we recognise and can't decode.
static bool is_unexamined(const Tensor *tensor) {
  return tensor_is_whole(tensor) && tensor->flaw && tensor->flaw->fault == FAULT_UNEXAMINED;
}

static bool has_shape(const Tensor *tensor) {
  return !tensor_is_whole(tensor) || tensor->assembly->has_shape;
}

// NULL unless that side is a checkpoint's weight of several tensors. A ref to one is just its
// values.
static const Assembly *row_assembly(const Scan *scan, const Tensor *tensor, int side) {
  bool is_ref = ((const State *)scan->state)->sides[side].ref;
  return !is_ref && tensor_is_whole(tensor) ? tensor->assembly : NULL;
}

static const Dtype *row_dtype(const Scan *scan, const Tensor *tensor, int side) {
  return row_assembly(scan, tensor, side) ? tensor_as_stored(tensor)->dtype : tensor->dtype;
}

static bool are_numbers(Pair pair) {
  return pair.a && pair.b && tensor_is_decoded(pair.a) && tensor_is_decoded(pair.b);
}

static bool are_comparable(Pair pair) {
  if (!pair.a || !pair.b || !shape_equal(pair.a->shape, pair.b->shape)) return false;
  if (is_unexamined(pair.a) || is_unexamined(pair.b)) return false;
  if (are_numbers(pair)) return true;
  return pair.a->dtype == pair.b->dtype && tensor_has_values(pair.a) && tensor_has_values(pair.b);
}

static void plan(void *state, size_t row, Job *job) {
  Pair pair = ((const State *)state)->pairs.items[row];
  if (!are_comparable(pair)) return;
  job->tensors[0] = tensor_real(pair.a);
  job->tensors[1] = tensor_real(pair.b);
}

// NULL if the values can't be compared.
static bool row_difference(Scan *scan, const Difference **difference, Error *error) {
  State *state = scan->state;
  *difference = NULL;
  if (!are_comparable(row_pair(scan))) return true;
  *difference = read_ahead(&state->ahead, &difference_reducer, scan->row, scan_horizon(scan), plan,
                           state, error);
  return *difference;
}

// For a pair with both sides.
static bool has_share(Pair pair) { return pair.a->is_share || pair.b->is_share; }

// NULL also if it is only that of one rank's share, and so no measure of the tensor.
static bool row_measures(Scan *scan, const Difference **difference, Error *error) {
  if (!row_difference(scan, difference, error)) return false;
  if (*difference && has_share(row_pair(scan))) *difference = NULL;
  return true;
}

static bool key_name(Scan *scan, Text *name, Error *error) {
  (void)error;
  *name = either(row_pair(scan))->name;
  return true;
}

static bool key_name_b(Scan *scan, Text *name, Error *error) {
  (void)error;
  if (row_pair(scan).b) *name = row_pair(scan).b->name;
  return true;
}

// For a pair of one dtype, scheme and shape.
static bool row_sameness(Scan *scan, Sameness *sameness, Error *error) {
  Pair pair = row_pair(scan);
  const Difference *difference;
  if (!row_difference(scan, &difference, error)) return false;
  *sameness = SAMENESS_CHANGED;
  if (difference && difference->bits_differ) return true;
  if (row_assembly(scan, pair.a, 0)) return compare_wholes(pair.a, pair.b, sameness, error);
  if (!difference) return compare_undecoded(pair.a, pair.b, sameness, error);
  *sameness = SAMENESS_SAME;
  if (!pair.a->quantization || !pair.b->quantization) return true;
  return compare_quantized(pair.a, pair.b, sameness, error);
}

static bool are_typed_alike(const Scan *scan, Pair pair) {
  if (!dtype_equal(row_dtype(scan, pair.a, 0), row_dtype(scan, pair.b, 1))) return false;
  const Assembly *a = row_assembly(scan, pair.a, 0), *b = row_assembly(scan, pair.b, 1);
  return a && b ? a->scheme == b->scheme : a == b;
}

// Where a weight's shape is not known, only its parts can be compared, with others like them.
static bool check_or_doubt_shapes(const Scan *scan, Pair pair, bool *is_in_doubt, Error *error) {
  *is_in_doubt = false;
  for (int side = 0; side < 2; side++) {
    Tensor *tensor = side ? pair.b : pair.a;
    if (has_shape(tensor)) continue;
    if (!is_unexamined(tensor)) return tensor_prepare(tensor, error);
    *is_in_doubt = !are_typed_alike(scan, pair) || !shape_equal(pair.a->shape, pair.b->shape);
  }
  return true;
}

static bool read_status(Scan *scan, sqlite3_context *out, Error *error) {
  Pair pair = row_pair(scan);
  if (!pair.a || !pair.b) return result_string(out, pair.a ? "removed" : "added");
  bool is_in_doubt;
  if (!check_or_doubt_shapes(scan, pair, &is_in_doubt, error)) return false;
  if (is_in_doubt) return result_string(out, "unknown");
  if (!shape_equal(pair.a->shape, pair.b->shape)) return result_string(out, "reshaped");
  if (!are_typed_alike(scan, pair)) return result_string(out, "retyped");
  static const char *const statuses[] = {
      [SAMENESS_UNKNOWN] = "unknown", [SAMENESS_SAME] = "same", [SAMENESS_CHANGED] = "changed"};
  Sameness sameness;
  if (!row_sameness(scan, &sameness, error)) return false;
  if (sameness == SAMENESS_SAME && has_share(pair)) sameness = SAMENESS_UNKNOWN;
  return result_string(out, statuses[sameness]);
}

#define DESCRIPTION(side, number) \
  static bool read_dtype_##side(Scan *scan, sqlite3_context *out, Error *error) { \
    (void)error; \
    const Tensor *tensor = row_pair(scan).side; \
    if (!tensor) return true; \
    return result_string(out, row_dtype(scan, tensor, number)->name); \
  } \
  static bool read_shape_##side(Scan *scan, sqlite3_context *out, Error *error) { \
    const Tensor *tensor = row_pair(scan).side; \
    if (!tensor || !has_shape(tensor)) return true; \
    return result_shape(out, tensor->shape, error); \
  }

DESCRIPTION(a, 0)
DESCRIPTION(b, 1)

static bool read_differing(Scan *scan, sqlite3_context *out, Error *error) {
  const Difference *difference;
  if (!row_measures(scan, &difference, error)) return false;
  if (!difference) return true;
  // Where elements can't be decoded, differing bytes don't tell how many of them differ.
  if (difference->bits_differ && !tensor_has_elements(row_pair(scan).a)) return true;
  return result_count(out, difference->differing);
}

#define MEASURE(name, value) \
  static bool read_##name(Scan *scan, sqlite3_context *out, Error *error) { \
    const Difference *difference; \
    if (!are_numbers(row_pair(scan))) return true; \
    if (!row_measures(scan, &difference, error)) return false; \
    if (!difference) return true; \
    return result_real(out, value); \
  }

MEASURE(max_abs, difference->max_abs)
MEASURE(l2, difference_l2(difference))
MEASURE(relative, difference_relative(difference))
MEASURE(cosine, difference_cosine(difference))

static bool key_variable(Scan *scan, Text *name, Error *error) {
  return tensor_variable_label(either(row_pair(scan)), name, error);
}

static bool read_role(Scan *scan, sqlite3_context *out, Error *error) {
  return result_role(out, either(row_pair(scan)), error);
}

static const Column columns[] = {
    {"name", "TEXT", .key = key_name},
    {"name_b", "TEXT", .key = key_name_b},
    {"status", "TEXT", .read = read_status},
    {"dtype_a", "TEXT", read_dtype_a, .check = check_dtype_literal},
    {"dtype_b", "TEXT", read_dtype_b, .check = check_dtype_literal},
    {"shape_a", "TEXT", read_shape_a, .check = check_shape_literal},
    {"shape_b", "TEXT", read_shape_b, .check = check_shape_literal},
    {"differing", "INTEGER", .read = read_differing},
    {"max_abs", "REAL", .read = read_max_abs},
    {"l2", "REAL", .read = read_l2},
    {"relative", "REAL", .read = read_relative},
    {"cosine", "REAL", .read = read_cosine},
    {"variable", "TEXT", .key = key_variable, .is_hidden = true},
    {"role", "TEXT", read_role, .is_hidden = true},
    {0},
};

const Table diff_table = {
    .name = "tensor_diff",
    .arguments = {"a", "b", "pairing", "constants"},
    .n_required = 2,
    .columns = {columns},
    .state_size = sizeof(State),
    .reads_own_arguments = true,
    .enter = enter,
    .leave = leave,
};
