// The functions that make refs from refs.
#include "source/ref.h"
#include "sqlite/functions.h"

static bool add_node(const Call *call, Text ref, Buffer *out, Error *error) {
  if (!is_ref(ref))
    return misuse(error,
                  "%s takes refs, from the `ref` column of tensors, and was given something else",
                  call->name);
  buffer_add_text(out, text_from(ref, strlen(REF_SCHEME)));
  return true;
}

static bool add_listed_nodes(const Call *call, Arena *scratch, Buffer *out, Error *error) {
  const Json *refs = json_parse(call->arguments[0], scratch, error);
  if (!refs && error->fault != FAULT_MALFORMED) return false;
  if (!json_is(refs, JSON_ARRAY) || refs->count == 0)
    return misuse(error,
                  "%s takes a JSON array of one or more refs, such as json_array(a.ref, b.ref)",
                  call->name);
  for (const Json *ref = json_first(refs); ref; ref = ref->next) {
    if (!add_node(call, json_text(ref), out, error)) return false;
    if (ref->next) buffer_add_byte(out, ',');
  }
  return true;
}

static bool add_nodes(const Call *call, Buffer *out, Error *error) {
  Arena scratch = {0};
  bool ok = add_listed_nodes(call, &scratch, out, error);
  arena_free(&scratch);
  return ok;
}

typedef bool SettingWriter(Text setting, Buffer *out, Error *error);

static bool add_word(Text setting, Buffer *out, Error *error) {
  (void)error;
  ref_add_word(out, setting);
  return true;
}

static bool add_spec(Text setting, Buffer *out, Error *error) {
  buffer_add_byte(out, '[');
  add_word(setting, out, error);
  buffer_add_byte(out, ']');
  return true;
}

static bool add_numbers(Text setting, Buffer *out, Error *error) {
  Numbers numbers;
  if (!numbers_parse(setting, &numbers, error)) return false;
  shape_write(out, numbers_shape(&numbers));
  return true;
}

static bool add_axis(Text setting, Buffer *out, Error *error) {
  int64_t axis;
  setting = text_trim(setting);
  if (!take_integer(&setting, &axis) || setting.size)
    return misuse(error, "the axis of tensor_concat must be a whole number");
  buffer_add_decimal(out, axis);
  return true;
}

// The operation is named as the function is. Building the ref, with no files, checks that it fits.
static bool make_ref(const Call *call, bool takes_list, SettingWriter *add_setting, Error *error) {
  Buffer ref = {0};
  buffer_printf(&ref, REF_SCHEME "%s(", call->name + strlen("tensor_"));
  bool ok =
      call_has_no_nulls(call, error) &&
      (takes_list ? add_nodes(call, &ref, error) : add_node(call, call->arguments[0], &ref, error));
  if (ok && add_setting && call->n_arguments > 1) {
    buffer_add_byte(&ref, ',');
    ok = add_setting(call->arguments[1], &ref, error);
  }
  buffer_add_byte(&ref, ')');
  Snapshot unused = snapshot_new(&call->connection->storage);
  Checkpoint *built =
      ok && buffer_ok(&ref, error) ? ref_open(&unused, NULL, buffer_text(&ref), error) : NULL;
  ok = built && result_text(call->out, buffer_text(&ref));
  checkpoint_release(built);
  buffer_free(&ref);
  return ok;
}

static bool cast(const Call *call, Error *error) { return make_ref(call, false, add_word, error); }
static bool rearrange(const Call *call, Error *error) {
  return make_ref(call, false, add_numbers, error);
}
static bool slice(const Call *call, Error *error) { return make_ref(call, false, add_spec, error); }
static bool concat(const Call *call, Error *error) { return make_ref(call, true, add_axis, error); }
static bool mean(const Call *call, Error *error) { return make_ref(call, true, NULL, error); }

const Function surgery_functions[] = {
    {"tensor_cast", 2, 2, .run = cast},
    {"tensor_transpose", 1, 2, .run = rearrange},
    {"tensor_reshape", 2, 2, .run = rearrange},
    {"tensor_slice", 2, 2, .run = slice},
    {"tensor_concat", 2, 2, .run = concat},
    {"tensor_mean", 1, 1, .run = mean},
    {0},
};
