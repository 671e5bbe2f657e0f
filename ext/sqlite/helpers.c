// The small functions. In those on names and shapes, NULL gives NULL, as is usual in SQL.
#include "sqlite/functions.h"

static bool shape_match(const Call *call, Error *error) {
  Numbers dims, pattern;
  if (!call->arguments[0].data || !call->arguments[1].data) return true;
  if (!numbers_parse(call->arguments[0], &dims, error)) return false;
  if (!pattern_parse(call->arguments[1], &pattern, error)) return false;
  return result_count(call->out, pattern_matches(&pattern, numbers_shape(&dims)));
}

// What comes before that many separators; all of the name if it has fewer.
static Text scope_of(Text name, uint64_t depth) {
  if (depth == 0) return text_head(name, 0);
  char separator = text_contains(name, "/") ? '/' : '.';
  uint64_t n_seen = 0;
  for (size_t i = 0; i < name.size; i++) {
    if (name.data[i] == separator) n_seen++;
    if (n_seen == depth) return text_head(name, i);
  }
  return name;
}

static bool tensor_scope(const Call *call, Error *error) {
  if (!call->arguments[0].data || !call->arguments[1].data) return true;
  uint64_t depth;
  if (!parse_whole_number(call->arguments[1], &depth))
    return misuse(error, "the depth of tensor_scope must be a whole number, 0 or more");
  return result_text(call->out, scope_of(call->arguments[0], depth));
}

static bool tensors_version(const Call *call, Error *error) {
  (void)error;
  return result_string(call->out, TENSORS_VERSION);
}

static bool tensors_error(const Call *call, Error *error) {
  if (!call_has_no_nulls(call, error)) return false;
  return misuse(error, "%.*s", (int)call->arguments[0].size, call->arguments[0].data);
}

static bool tensors_restrict(const Call *call, Error *error) {
  Permissions *permissions = &call->connection->storage.permissions;
  if (!call_has_no_nulls(call, error)) return false;
  if (!permissions_narrow(permissions, call->arguments[0], error))
    return fail_within(error, "%s", call->name);
  Buffer now = {0};
  bool ok = permissions_describe(permissions, &now, error);
  if (ok) result_text(call->out, buffer_text(&now));
  buffer_free(&now);
  return ok;
}

const Function helper_functions[] = {
    {"shape_match", 2, 2, .run = shape_match},
    {"tensor_scope", 2, 2, .run = tensor_scope},
    {"tensors_version", 0, 0, .run = tensors_version},
    {"tensors_error", 1, 1, .run = tensors_error},
    {"tensors_restrict", 1, 1, tensors_restrict, .has_effects = true},
    {0},
};
