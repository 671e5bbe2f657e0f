#include "analysis/sameness.h"

#include "analysis/scales.h"
#include "read/hash.h"
#include "read/read.h"

static bool compare_bytes(Tensor *a, Tensor *b, Sameness *sameness, Error *error) {
  bool are_equal;
  if (!compare_hashes(a, b, &are_equal, error)) return false;
  *sameness = are_equal ? SAMENESS_SAME : SAMENESS_CHANGED;
  return true;
}

bool compare_quantized(Tensor *a, Tensor *b, Sameness *sameness, Error *error) {
  bool have_same_scales = true;
  bool are_regular = !a->quantization->is_irregular && !b->quantization->is_irregular;
  if (are_regular && !compare_scales(a, b, &have_same_scales, error)) return false;
  *sameness = SAMENESS_CHANGED;
  return !have_same_scales || compare_bytes(a, b, sameness, error);
}

bool compare_undecoded(Tensor *a, Tensor *b, Sameness *sameness, Error *error) {
  if (!tensor_prepare(a, error) || !tensor_prepare(b, error)) return false;
  *sameness = SAMENESS_UNKNOWN;
  if (!a->stored_form || !b->stored_form) return true;
  return strcmp(a->stored_form, b->stored_form) != 0 || compare_bytes(a, b, sameness, error);
}
