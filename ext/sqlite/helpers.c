// The functions on names and shapes. As is usual in SQL, NULL gives NULL.
#include "sqlite/functions.h"

static bool shape_match(const Call *call, Error *error) {
  Numbers dims, pattern;
  if (!call->arguments[0].data || !call->arguments[1].data) return true;
  return numbers_parse(call->arguments[0], &dims, error) &&
         pattern_parse(call->arguments[1], &pattern, error) &&
         result_count(call->out, pattern_matches(&pattern, numbers_shape(&dims)));
}

static bool tensor_scope(const Call *call, Error *error) {
  Text name = call->arguments[0], given = text_trim(call->arguments[1]);
  uint64_t depth;
  if (!name.data || !given.data) return true;
  text_drop(&given, ".0");
  if (!text_take_number(&given, &depth) || given.size)
    return misuse(error, "the depth of tensor_scope must be a whole number, 0 or more");
  char separator = text_contains(name, "/") ? '/' : '.';
  size_t size = 0;
  while (depth && size < name.size && (name.data[size] != separator || --depth)) size++;
  return result_text(call->out, text_head(name, size));
}

static bool tensors_version(const Call *call, Error *error) {
  (void)error;
  return result_string(call->out, TENSORS_VERSION);
}

const Function helper_functions[] = {
    {"shape_match", 2, 2, .run = shape_match},
    {"tensor_scope", 2, 2, .run = tensor_scope},
    {"tensors_version", 0, 0, .run = tensors_version},
    {0},
};
