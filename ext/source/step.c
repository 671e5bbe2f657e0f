#include "source/step.h"

#include <stdlib.h>

#include "format/registry.h"

// A run of digits, and the rest of the name on either side.
typedef struct {
  Text before, digits, after;
} Numeral;

// What a number is worth as a step. The better come later.
typedef enum { NO_STEP, UNLABELLED, LABELLED_EPOCH, LABELLED_STEP } Standing;

static bool is_any_folded(Text word, const char *const *words) {
  for (; *words; words++)
    if (text_equal_folded(word, text_of(*words))) return true;
  return false;
}

static bool starts_with_digit(Text text) { return text.size && is_digit(text.data[0]); }

static bool ends_with_digit(Text text) { return text.size && is_digit(text.data[text.size - 1]); }

static Text last_word(Text text) {
  size_t at = text.size;
  while (at && is_letter(text.data[at - 1])) at--;
  return text_from(text, at);
}

static Text first_word(Text text) {
  size_t size = 0;
  while (size < text.size && is_letter(text.data[size])) size++;
  return text_head(text, size);
}

// Whether one of the marks joins it to other digits, on either side.
static bool is_joined_by(Numeral numeral, const char *const *marks) {
  for (; *marks; marks++) {
    Text before = numeral.before, after = numeral.after;
    if (text_drop(&before, *marks) && ends_with_digit(before)) return true;
    if (text_take(&after, *marks) && starts_with_digit(after)) return true;
  }
  return false;
}

// "0.91", or "1e-05".
static bool is_in_decimal(Numeral numeral) {
  return is_joined_by(numeral, (const char *const[]){".", "e-", "e+", NULL});
}

static bool is_in_shard_count(Numeral numeral) {
  // A set with no index is named by a pattern.
  if (text_ends(numeral.before, "*-of-")) return true;
  return is_joined_by(numeral, (const char *const[]){"-of-", NULL});
}

// "Q4_0" and "Q4_0_8_8" go on after their width.
static bool follows_block_type(Text before) {
  static const char *const kinds[] = {"q", "iq", "tq", NULL};
  while (text_drop(&before, "_") && text_drop_digits(&before).size == 1)
    if (is_any_folded(last_word(before), kinds)) return true;
  return false;
}

// "fp16", "Q4_K", "e4m3", "w4a16" or "8bit".
static bool is_in_dtype(Numeral numeral) {
  static const char *const kinds[] = {"f",   "fp",   "bf",   "tf",    "float", "bfloat",
                                      "int", "uint", "qint", "q",     "iq",    "tq",
                                      "nf",  "mxfp", "nvfp", "quint", NULL};
  static const char *const widths[] = {"1", "2", "3", "4", "5", "6", "8", "16", "32", "64", NULL};
  if (numeral.digits.size == 1 && follows_block_type(numeral.before)) return true;
  if (!text_is_any(numeral.digits, widths)) return false;
  if (is_any_folded(last_word(numeral.before), kinds)) return true;
  if (is_joined_by(numeral, (const char *const[]){"m", "M", "a", "A", NULL})) return true;
  Text after = numeral.after;
  text_take(&after, "-");
  return is_any_folded(first_word(after), (const char *const[]){"bit", "bits", NULL});
}

static bool is_alphanumeric(int c) { return is_letter(c) || is_digit(c); }

// A whole word of hexadecimal digits, as in "resnet50-0676ba61".
static bool is_in_hash(Numeral numeral) {
  enum { SHORTEST_HASH = 7 };
  const char *start = numeral.digits.data, *end = numeral.after.data;
  while (start > numeral.before.data && is_alphanumeric(start[-1])) start--;
  while (end < numeral.after.data + numeral.after.size && is_alphanumeric(*end)) end++;
  for (const char *at = start; at < end; at++)
    if (hex_value(*at) < 0) return false;
  size_t size = (size_t)(end - start);
  return size >= SHORTEST_HASH && size > numeral.digits.size;
}

// As in "model.h5.bak", where another suffix follows a format's own.
static bool is_in_inner_suffix(Numeral numeral) {
  Text so_far = text_head(numeral.before, numeral.before.size + numeral.digits.size);
  return last_word(numeral.before).size > 0 && format_suggested_by(so_far);
}

// The word before it, and before any one separator.
static Text label_of(Numeral numeral) {
  Text before = numeral.before;
  if (before.size && strchr("=_-.: ", before.data[before.size - 1])) before.size--;
  return last_word(before);
}

// "mp_rank_00", "world_size_8", or Megatron's "mp_rank_00_001", which has one for each kind.
static bool is_rank(Numeral numeral) {
  enum { MOST_KINDS = 3 };
  static const char *const labels[] = {"rank", "ranks", NULL};
  if (is_any_folded(label_of(numeral), labels)) return true;
  Text before = numeral.before;
  if (!text_drop(&before, "_")) return false;
  if (text_ends(before, "world_size")) return true;
  for (int kind = 1; kind < MOST_KINDS; kind++) {
    if (text_drop_digits(&before).size == 0 || !text_drop(&before, "_")) return false;
    if (text_ends(before, "mp_rank")) return true;
  }
  return false;
}

// DeepSpeed numbers these by rank, layer and expert: "layer_01-model_00-model_states.pt".
static bool is_deepspeeds(Text name) {
  return text_ends(name, "model_states.pt") || text_ends(name, "optim_states.pt");
}

static bool is_explicit(Numeral numeral, Standing standing) {
  bool is_alone = numeral.before.size == 0 && numeral.after.size == 0;
  return standing > UNLABELLED || is_alone || format_is_usual_name(label_of(numeral));
}

static Standing standing_of(Numeral numeral) {
  static const char *const steps[] = {"step",  "steps",     "globalstep", "iter",
                                      "iters", "iteration", "iterations", NULL};
  static const char *const epochs[] = {"epoch", "epochs", NULL};
  // Lightning writes a step that was logged as a metric as "step=100.0".
  Text after = numeral.after;
  bool is_whole = text_take(&after, ".0") && !starts_with_digit(after);
  bool is_step = is_any_folded(label_of(numeral), steps);
  if (is_step && is_whole) return LABELLED_STEP;
  if (is_in_decimal(numeral)) return NO_STEP;
  if (is_step) return LABELLED_STEP;
  if (is_any_folded(label_of(numeral), epochs)) return LABELLED_EPOCH;
  if (is_in_shard_count(numeral) || is_in_dtype(numeral) || is_in_hash(numeral)) return NO_STEP;
  return is_rank(numeral) || is_in_inner_suffix(numeral) ? NO_STEP : UNLABELLED;
}

// "model.h5" has a suffix, but "model.ckpt-1000", "model.ckpt7" and "loss=0.25" have none.
static bool is_suffix(Text ending) {
  enum { MOST_DIGITS = 1 };
  Text word = first_word(ending);
  Text rest = text_from(ending, word.size);
  if (text_is(word, "ckpt")) return rest.size == 0;
  return word.size && text_drop_digits(&rest).size <= MOST_DIGITS && rest.size == 0;
}

static Text without_suffix(Text name) {
  const char *dot = memrchr(name.data, '.', name.size);
  if (!dot) return name;
  Text stem = text_head(name, (size_t)(dot - name.data));
  Text suffix = text_from(name, stem.size + 1);
  if (!is_suffix(suffix)) return name;
  // Lightning adds "-v1" to a name that is taken.
  Text plain = stem;
  bool has_version = text_drop_digits(&plain).size && text_drop(&plain, "-v");
  return has_version && text_is(suffix, "ckpt") ? plain : stem;
}

// Moves on to the next run of digits in the name. Start from {.after = name}.
static bool next_numeral(Text name, Numeral *numeral) {
  size_t start = name.size - numeral->after.size;
  while (start < name.size && !is_digit(name.data[start])) start++;
  size_t end = start;
  while (end < name.size && is_digit(name.data[end])) end++;
  *numeral =
      (Numeral){text_head(name, start), {name.data + start, end - start}, text_from(name, end)};
  return end > start;
}

Step step_in_name(Text name) {
  Text stem = without_suffix(name);
  Step best = {0};
  Standing best_standing = NO_STEP;
  for (Numeral numeral = {.after = stem}; next_numeral(stem, &numeral);) {
    // Of labelled numbers the first counts, since metrics follow it. Of the others, the last.
    Standing standing = standing_of(numeral);
    if (standing == UNLABELLED && is_deepspeeds(name)) continue;
    bool is_better =
        standing > best_standing || (standing == UNLABELLED && best_standing == UNLABELLED);
    Text digits = numeral.digits;
    uint64_t number;
    if (!is_better || !text_take_number(&digits, &number)) continue;
    best = (Step){numeral.digits, number, is_explicit(numeral, standing)};
    best_standing = standing;
  }
  return best;
}

// Whether it names one rank's file or folder in a save.
static bool is_of_rank(Text name) {
  for (Numeral numeral = {.after = name}; next_numeral(name, &numeral);)
    if (is_rank(numeral)) return true;
  return is_deepspeeds(name);
}

static bool has_step(Text path) { return step_is_known(step_in_name(path_base(path))); }

// The path whose last part has the step: the checkpoint's own, or that of its save's folder.
static Text numbered_path(const Location *location) {
  Text path = text_of(location->name);
  if (has_step(path)) return path;
  Text folder = path_folder(path);
  if (!has_step(folder) && is_of_rank(path_base(folder)))
    return has_step(path_folder(folder)) ? path_folder(folder) : path;
  bool is_item = location->format && location->format->is_item;
  bool is_in_every_save = format_is_usual_name(path_base(path)) || is_of_rank(path_base(path));
  return (is_item || is_in_every_save) && has_step(folder) ? folder : path;
}

Step step_of_location(const Location *location) {
  return step_in_name(path_base(numbered_path(location)));
}

typedef struct {
  Location location;
  Text numbered, run;
  Step step;
} Ranked;

static int compare_ranked(const void *first, const void *second) {
  const Ranked *a = first, *b = second;
  int by_run = text_compare_natural(a->run, b->run);
  if (by_run) return by_run;
  if (step_is_known(a->step) != step_is_known(b->step)) return step_is_known(a->step) ? -1 : 1;
  if (a->step.number != b->step.number) return a->step.number < b->step.number ? -1 : 1;
  return text_compare_natural(text_of(a->location.name), text_of(b->location.name));
}

// The number in a run's own name, as in "bert-2024", is no step of the model that it ends with.
static bool forget_numbers_of_runs(Arena *arena, Ranked *ranked, size_t count, Error *error) {
  NameIndex runs = {0};
  for (size_t i = 0; i < count; i++) {
    if (!ranked[i].step.is_explicit || name_index_find(&runs, ranked[i].run)) continue;
    if (!name_index_add(&runs, arena, ranked[i].run, 0, error)) return false;
  }
  for (size_t i = 0; i < count; i++) {
    if (ranked[i].step.is_explicit || !name_index_find(&runs, ranked[i].numbered)) continue;
    ranked[i].run = ranked[i].numbered;
    ranked[i].step = (Step){0};
  }
  return true;
}

Step *steps_sort(Arena *arena, Locations *locations, Error *error) {
  size_t count = locations->count;
  Ranked *ranked = NEW(arena, Ranked, count, error);
  Step *steps = ranked ? NEW(arena, Step, count, error) : NULL;
  if (!steps) return NULL;
  for (size_t i = 0; i < count; i++) {
    Text numbered = numbered_path(&locations->items[i]);
    ranked[i] = (Ranked){locations->items[i], numbered, path_folder(numbered),
                         step_in_name(path_base(numbered))};
  }
  if (!forget_numbers_of_runs(arena, ranked, count, error)) return NULL;
  qsort(ranked, count, sizeof *ranked, compare_ranked);
  for (size_t i = 0; i < count; i++) {
    locations->items[i] = ranked[i].location;
    steps[i] = ranked[i].step;
  }
  return steps;
}
