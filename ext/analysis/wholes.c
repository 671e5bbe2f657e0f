#include "analysis/wholes.h"

#include <float.h>
#include <math.h>

#include "analysis/stats.h"
#include "model/config.h"
#include "model/variable.h"
#include "ops/scaling.h"
#include "ops/schemes/settings.h"
#include "ops/schemes/whole.h"
#include "read/hash.h"
#include "read/read.h"

// What stands for a checkpoint's tensor: itself, or its whole for the first part, or else nothing.
static bool stand_for(Tensor *tensor, Tensor **weight, Error *error) {
  *weight = tensor;
  if (!tensor || !tensor_is_part(tensor)) return true;
  *weight = NULL;
  if (tensor != tensor->assembly->parts.items[0]) return true;
  *weight = assembly_whole(tensor->assembly, error);
  return *weight;
}

bool join_variables(const Contents *contents, Arena *arena, Variables *variables, Error *error) {
  if (variables->count == 0) return true;
  Checkpoint *owner = variables->items[0]->owner;
  if (!checkpoint_find_assemblies(owner, error)) return false;
  if (owner->assemblies.count == 0) return true;
  Variables joined = {0};
  for (size_t i = 0; i < variables->count; i++) {
    Variable *variable = variables->items[i];
    Tensor *tensor = variable->tensor, *weight;
    if (tensor && tensor_is_part(tensor)) {
      if (contents->ref) tensor = tensor->assembly->parts.items[0];
      if (!stand_for(tensor, &weight, error)) return false;
      variable = weight ? weight->variable : NULL;
    }
    if (variable && !APPEND(arena, joined, variable, error)) return false;
  }
  *variables = joined;
  return true;
}

// `*partner` starts as what the weight, or its first part, was paired with.
static bool find_partner(const Tensor *weight, const Contents *other, Tensor **partner,
                         Error *error) {
  if (weight->occurrence > 0) return true;
  Assembly *assembly =
      other->ref ? NULL : checkpoint_assembly_named(other->checkpoint, weight->name);
  if (assembly) {
    *partner = assembly_whole(assembly, error);
    return *partner;
  }
  if (tensor_is_whole(weight) && !contents_find(other, weight->name, 0, partner, error))
    return false;
  if (*partner && tensor_is_part(*partner)) *partner = NULL;
  return true;
}

// Leaves `*weight` NULL if the pair gives no row for that side.
static bool pair_again(Tensor **weight, const Contents *other, Tensor **partner, Error *error) {
  if (!stand_for(*weight, weight, error)) return false;
  return !*weight || find_partner(*weight, other, partner, error);
}

// A ref to a part is compared with the other side's part.
static bool needs_joining(const Contents *const sides[2], bool *is_needed, Error *error) {
  bool has_wholes = false, has_lone_part = false;
  for (int side = 0; side < 2; side++) {
    const Ref *ref = sides[side]->ref;
    Tensor *origin = ref ? tensor_origin(ref->tensor) : NULL;
    Checkpoint *owner = origin ? origin->owner : sides[side]->checkpoint;
    if (owner && !checkpoint_find_assemblies(owner, error)) return false;
    has_wholes |= !ref && owner && owner->assemblies.count > 0;
    has_lone_part |= origin && tensor_is_part(origin);
  }
  *is_needed = has_wholes && !has_lone_part;
  return true;
}

bool join_pairs(const Contents *a, const Contents *b, Arena *arena, Pairs *pairs, Error *error) {
  bool is_needed;
  if (!needs_joining((const Contents *const[]){a, b}, &is_needed, error)) return false;
  if (!is_needed) return true;
  Pairs joined = {0};
  for (size_t i = 0; i < pairs->count; i++) {
    Pair pair = pairs->items[i];
    if (!pair_again(&pair.a, b, &pair.b, error)) return false;
    if (pair.a && !APPEND(arena, joined, pair, error)) return false;
  }
  for (size_t i = 0; i < pairs->count; i++) {
    Pair pair = pairs->items[i];
    if (!pair_again(&pair.b, a, &pair.a, error)) return false;
    if (pair.b && !pair.a && !APPEND(arena, joined, pair, error)) return false;
  }
  *pairs = joined;
  return true;
}

static bool compare_parts(Tensor *a, Tensor *b, bool *are_equal, Error *error) {
  *are_equal = text_equal(a->name, b->name) && dtype_equal(a->dtype, b->dtype) &&
               shape_equal(a->shape, b->shape);
  if (!*are_equal) return true;
  return compare_hashes(a, b, are_equal, error);
}

static bool compare_settings(Tensor *const wholes[2], bool *are_equal, Error *error) {
  Buffer texts[2] = {0};
  bool ok = true, are_known = true;
  for (int side = 0; ok && side < 2; side++) {
    const Json *settings;
    ok = checkpoint_quantization_settings(wholes[side]->owner, &settings, error);
    if (ok && settings) json_write(&texts[side], settings);
    if (ok && !settings && !checkpoint_config_is_certain(wholes[side]->owner, error)) {
      are_known = false;
      ok = !error_is_fatal(error);
    }
    ok = ok && buffer_ok(&texts[side], error);
  }
  *are_equal = ok && are_known && text_equal(buffer_text(&texts[0]), buffer_text(&texts[1]));
  buffer_free(&texts[0]);
  buffer_free(&texts[1]);
  return ok;
}

bool compare_wholes(Tensor *a, Tensor *b, Sameness *sameness, Error *error) {
  TensorList parts_a = a->assembly->parts, parts_b = b->assembly->parts;
  bool are_equal = parts_a.count == parts_b.count;
  for (size_t i = 0; are_equal && i < parts_a.count; i++)
    if (!compare_parts(parts_a.items[i], parts_b.items[i], &are_equal, error)) return false;
  *sameness = are_equal ? SAMENESS_SAME : SAMENESS_CHANGED;
  if (!are_equal || (!a->flaw && !b->flaw)) return true;
  if (!compare_settings((Tensor *const[]){a, b}, &are_equal, error)) return false;
  if (!are_equal) *sameness = SAMENESS_UNKNOWN;
  return true;
}

static bool measure(const Survey *survey, Tensor *tensor, Stats *stats, Error *error) {
  const Stats *known = survey_stats_of_part(survey, tensor);
  if (!known) return job_run(&(Job){&stats_reducer, {tensor}, .result = stats}, error);
  *stats = *known;
  return true;
}

// Infinite unless the survey has measured it, and found only finite values.
static double largest_magnitude(const Survey *survey, const Tensor *part) {
  const Stats *stats = part ? survey_stats_of_part(survey, part) : NULL;
  if (!stats || stats->nans + stats->infs > 0) return INFINITY;
  return fmax(fabs(stats->min.real), fabs(stats->max.real));
}

// Whether what is known of the parts that a coefficient is computed from spares reading them again.
static bool is_surely_finite(const Survey *survey, const Tensor *coefficient) {
  enum { E8M0_NAN = 0xff };
  if (dtype_is_integer(coefficient->dtype)) return true;
  if (!coefficient->derivation) return false;
  const Tensor *codes = coefficient->derivation->inputs[0];
  if (coefficient->dtype == DTYPE(FLOAT8_E8M0FNU))
    return codes->dtype == DTYPE(UINT8) && largest_magnitude(survey, codes) < E8M0_NAN;
  if (!tensor_is_scaled(coefficient)) return false;
  const Quantization *nested = scaling_behind(coefficient);
  double largest_entry = largest_magnitude(survey, nested->codebook);
  return largest_entry * largest_magnitude(survey, nested->scale.vector) < FLT_MAX;
}

static bool check_finite(const Survey *survey, Tensor *tensor, const char *what, Error *error) {
  if (!tensor || is_surely_finite(survey, tensor)) return true;
  Stats stats;
  if (!measure(survey, tensor, &stats, error)) return false;
  if (stats.nans + stats.infs == 0) return true;
  return malformed(error, "%" PRIu64 " of its %s, from '%s', are NaN or infinite",
                   stats.nans + stats.infs, what, shown(tensor->name).text);
}

static bool check_divisor(const Survey *survey, Tensor *divisor, Error *error) {
  if (!divisor) return true;
  Stats stats;
  if (!check_finite(survey, divisor, "global scales", error)) return false;
  if (!measure(survey, divisor, &stats, error)) return false;
  return !stats.zeros || malformed(error, "its global scale, which divides the others, is 0");
}

static bool check_coefficients(const Survey *survey, const Quantization *quantization,
                               Error *error) {
  if (!check_finite(survey, quantization->scale.vector, "scales", error)) return false;
  if (!check_finite(survey, quantization->zero_point.vector, "zero points", error)) return false;
  if (!check_finite(survey, quantization->codebook, "codebook's entries", error)) return false;
  if (!check_divisor(survey, quantization->divisor.vector, error)) return false;
  Tensor *index = quantization->group_index;
  if (!index || index->elements == 0) return true;
  uint64_t n_groups = (uint64_t)quantization->scale.vector->shape.dims[quantization->axis];
  Stats stats;
  if (!measure(survey, index, &stats, error)) return false;
  return check_group_index(stats.min.real, n_groups, error) &&
         check_group_index(stats.max.real, n_groups, error);
}

static bool check_whole(const Survey *survey, Assembly *assembly, Error *error) {
  Tensor *whole = assembly_whole(assembly, error);
  if (!whole || !tensor_prepare(whole, error)) return false;
  return check_coefficients(survey, scaling_behind(whole), error) || blame_tensor(whole, error);
}

bool check_wholes(Checkpoint *checkpoint, const Survey *survey, Arena *arena, Problems *problems,
                  Error *error) {
  if (!checkpoint_find_assemblies(checkpoint, error)) return false;
  for (size_t i = 0; i < checkpoint->assemblies.count; i++) {
    Assembly *assembly = checkpoint->assemblies.items[i];
    if (check_whole(survey, assembly, error)) continue;
    if (!problems_add(problems, arena, assembly->name, error)) return false;
  }
  return true;
}
