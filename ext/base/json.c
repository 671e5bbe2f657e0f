#include "base/json.h"

#include <errno.h>
#include <math.h>

#include "base/bounds.h"

typedef struct {
  Text rest;
  size_t n_values;
} Feed;

// Feeds the parser in small steps, and stops before a flood of tiny values can exhaust memory.
static size_t feed_parser(void *buffer, size_t capacity, void *context) {
  Feed *feed = context;
  size_t size = min_u64(min_u64(capacity, 64), feed->rest.size);
  for (size_t i = 0; i < size; i++) {
    char c = feed->rest.data[i];
    feed->n_values += c == ',' || c == '[' || c == '{';
  }
  if (feed->n_values > MAX_JSON_VALUES) return (size_t)-1;
  memcpy(buffer, feed->rest.data, size);
  feed->rest = text_from(feed->rest, size);
  return size;
}

// jansson's own message quotes the input, which errors must not.
static const char *describe(enum json_error_code code) {
  switch (code) {
  case json_error_duplicate_key: return "a key is repeated";
  case json_error_stack_overflow: return "it is nested too deeply";
  case json_error_invalid_utf8: return "it is not UTF-8";
  case json_error_premature_end_of_input: return "it ends early";
  case json_error_numeric_overflow: return "a number is too large";
  default: return "a syntax error";
  }
}

static bool invalid(const char *cause, size_t offset, Error *error) {
  return malformed(error, "invalid JSON: %s, at byte %zu", cause, offset);
}

static json_t *take_value(Text whole, Text *rest, Error *error) {
  Feed feed = {.rest = *rest};
  json_error_t problem;
  size_t flags = JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL;
  errno = 0;
  json_t *value = json_load_callback(feed_parser, &feed, flags, &problem);
  // Short of memory, jansson can drop characters and carry on; only errno tells.
  if (errno == ENOMEM) {
    json_decref(value);
    return fail_memory(error), NULL;
  }
  if (value)
    *rest = text_trim(text_from(*rest, (size_t)problem.position));
  else if (feed.n_values > MAX_JSON_VALUES)
    error_set(error, FAULT_LIMIT, "a JSON value has more parts than the limit of %d",
              MAX_JSON_VALUES);
  else
    invalid(describe(json_error_code(&problem)),
            (size_t)(rest->data - whole.data) + (size_t)problem.position, error);
  return value;
}

static bool stray_text(Text whole, Text rest, Error *error) {
  return invalid(rest.size ? "a syntax error" : "it ends early", (size_t)(rest.data - whole.data),
                 error);
}

json_t *json_parse(Text text, Error *error) {
  Text rest = text;
  json_t *value = take_value(text, &rest, error);
  if (!value || rest.size == 0) return value;
  json_decref(value);
  return stray_text(text, rest, error), NULL;
}

static bool visit_member(Text whole, Text *rest, MemberVisitor *visit, void *context,
                         Error *error) {
  json_t *key = take_value(whole, rest, error), *value = NULL;
  bool ok =
      key && ((json_is_string(key) && text_take(rest, ":")) || stray_text(whole, *rest, error)) &&
      (value = take_value(whole, rest, error)) && visit(context, json_text(key), value, error);
  json_decref(key);
  json_decref(value);
  return ok;
}

bool json_each_member(Text object, MemberVisitor *visit, void *context, Error *error) {
  Text rest = text_trim(object);
  if (!text_take(&rest, "{")) return malformed(error, "a JSON object was expected");
  rest = text_trim(rest);
  if (!text_starts(rest, "}")) {
    do {
      if (!visit_member(object, &rest, visit, context, error)) return false;
    } while (text_take(&rest, ","));
  }
  return text_is(rest, "}") || stray_text(object, rest, error);
}

bool json_read_flag(const json_t *value, bool *flag) {
  json_int_t number = json_integer_value(value);
  *flag = json_is_true(value) || number == 1;
  return json_is_boolean(value) || (json_is_integer(value) && (number == 0 || number == 1));
}

json_t *json_of_text(Text text) {
  if (is_utf8(text)) return json_stringn_nocheck(text.size ? text.data : "", text.size);
  Buffer escaped = {0};
  char *space = buffer_extend(&escaped, text.size * 4 + 5);
  if (space) text_escape(text, space, escaped.size);
  json_t *string = space ? json_string_nocheck(space) : NULL;
  buffer_free(&escaped);
  return string;
}

json_t *json_of_double(double value) {
  if (isfinite(value)) return json_real(value);
  return json_string(isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
}

bool json_put(json_t *object, const char *key, json_t *value, Error *error) {
  return json_object_set_new_nocheck(object, key, value) == 0 || fail_memory(error);
}

bool json_put_at(json_t *object, Text key, json_t *value, Error *error) {
  json_t *name = json_of_text(key);
  Text clean = json_text(name);
  int status = json_object_setn_new_nocheck(object, clean.data, clean.size, value);
  json_decref(name);
  return status == 0 || fail_memory(error);
}

bool json_push(json_t *array, json_t *value, Error *error) {
  return json_array_append_new(array, value) == 0 || fail_memory(error);
}

json_t *json_child(json_t *object, const char *key, json_t *value, Error *error) {
  return json_put(object, key, value, error) ? value : NULL;
}

static int append_output(const char *bytes, size_t size, void *buffer) {
  buffer_add(buffer, bytes, size);
  return 0;
}

bool json_write(Buffer *out, json_t *value, Error *error) {
  bool ok = value && !json_dump_callback(value, append_output, out, JSON_COMPACT | JSON_ENCODE_ANY);
  json_decref(value);
  return ok ? buffer_ok(out, error) : fail_memory(error);
}
