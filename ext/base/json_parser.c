// Builds values from yajl's events, and makes the checks that yajl leaves out.
#include <locale.h>
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <yajl/yajl_parse.h>

#include "base/bounds.h"
#include "base/json.h"

// Visited members are freed a batch at a time, which stays in the processor's cache.
enum { MEMBER_BATCH_BYTES = 32 * KIB };

typedef struct {
  Arena *arena;         // for the values
  MemberVisitor *visit; // if set, the outermost object is not built: its members go here
  void *context;
  Error *error;

  yajl_handle yajl;
  Arena scratch; // yajl's memory, and `open`
  jmp_buf out_of_memory;

  bool is_in_visited_object;
  Json *root;        // the whole value, or the member to be visited
  size_t n_values;   // within `root`
  LIST(Json *) open; // the arrays and objects that have begun and not ended, outermost first
  Text key;          // of the value that comes next
} Parser;

static bool invalid(const char *cause, size_t offset, Error *error) {
  return malformed(error, "invalid JSON: %s, at byte %zu", cause, offset);
}

static bool invalid_here(const Parser *parser, const char *cause) {
  return invalid(cause, yajl_get_bytes_consumed(parser->yajl), parser->error);
}

// yajl never checks an allocation, so one that fails must not return to it. Each begins with its
// size, for resize_or_jump.
static void *allocate_or_jump(void *context, size_t size) {
  Parser *parser = context;
  size_t *block = arena_array(&parser->scratch, sizeof *block + size, 1, parser->error);
  if (!block) longjmp(parser->out_of_memory, 1);
  *block = size;
  return block + 1;
}

static void *resize_or_jump(void *context, void *old, size_t size) {
  void *resized = allocate_or_jump(context, size);
  if (old) memcpy(resized, old, min_u64(((size_t *)old)[-1], size));
  return resized;
}

static void leave_to_arena(void *context, void *memory) {
  (void)context;
  (void)memory;
}

// Adds a value under the pending key. The caller fills it in where it lies, which is markedly
// quicker than to copy one there.
static Json *begin_value(Parser *parser, JsonKind kind) {
  size_t depth = parser->open.count;
  if (depth == MAX_JSON_NESTING) {
    invalid_here(parser, "it is nested too deeply");
    return NULL;
  }
  parser->n_values = depth ? parser->n_values + 1 : 0;
  if (parser->n_values > MAX_JSON_VALUES) {
    error_set(parser->error, FAULT_LIMIT, "a JSON value has more parts than the limit of %d",
              MAX_JSON_VALUES);
    return NULL;
  }
  Json *value = NEW(parser->arena, Json, 1, parser->error);
  if (!value) return NULL;
  value->kind = kind;
  value->key = parser->key;
  parser->key = (Text){0};
  if (depth == 0)
    parser->root = value;
  else if (!json_adopt(parser->open.items[depth - 1], value, parser->error))
    return NULL;
  return value;
}

static bool end_value(Parser *parser) {
  if (parser->open.count || !parser->visit) return true;
  bool ok = parser->visit(parser->context, parser->root->key, parser->root, parser->error);
  if (parser->arena->size > MEMBER_BATCH_BYTES) arena_free(parser->arena);
  return ok;
}

static int on_null(void *parser) { return begin_value(parser, JSON_NULL) && end_value(parser); }

static int on_boolean(void *parser, int boolean) {
  Json *value = begin_value(parser, JSON_BOOLEAN);
  if (!value) return false;
  value->boolean = boolean;
  return end_value(parser);
}

static int on_string(void *context, const unsigned char *data, size_t size) {
  Parser *parser = context;
  Json *value = begin_value(parser, JSON_STRING);
  if (!value) return false;
  Text string = {(const char *)data, size};
  return arena_text(parser->arena, string, &value->string, parser->error) && end_value(parser);
}

// yajl's own conversion follows the host's locale, whose decimal point may be a comma.
static bool add_real(Parser *parser, Text number) {
  if (!arena_text(parser->arena, number, &number, parser->error)) return false;
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain) return fail_memory(parser->error);
  locale_t hosts = uselocale(plain);
  double real = strtod(number.data, NULL);
  uselocale(hosts);
  freelocale(plain);
  if (isinf(real)) return invalid_here(parser, "a number is too large");
  Json *value = begin_value(parser, JSON_REAL);
  if (!value) return false;
  value->real = real;
  return end_value(parser);
}

static int on_number(void *parser, const char *data, size_t size) {
  enum { MOST_DIGITS = 19 }; // of an int64, and too few to overflow a uint64
  bool is_negative = data[0] == '-';
  uint64_t magnitude = 0;
  for (size_t i = is_negative; i < size; i++) {
    if (!is_digit(data[i])) return add_real(parser, (Text){data, size});
    magnitude = magnitude * 10 + (uint64_t)(data[i] - '0');
  }
  if (size - is_negative > MOST_DIGITS || magnitude > (uint64_t)INT64_MAX + is_negative)
    return invalid_here(parser, "a number is too large");
  Json *value = begin_value(parser, JSON_INTEGER);
  if (!value) return false;
  value->integer = (int64_t)(is_negative ? -magnitude : magnitude);
  return end_value(parser);
}

static bool open_container(Parser *parser, JsonKind kind) {
  Json *value = begin_value(parser, kind);
  if (!value) return false;
  value->children.arena = parser->arena;
  return APPEND(&parser->scratch, parser->open, value, parser->error);
}

static int on_array(void *parser) { return open_container(parser, JSON_ARRAY); }

static int on_object(void *context) {
  Parser *parser = context;
  if (!parser->visit || parser->is_in_visited_object) return open_container(parser, JSON_OBJECT);
  parser->is_in_visited_object = true;
  return true;
}

static int on_key(void *context, const unsigned char *data, size_t size) {
  Parser *parser = context;
  Text key = {(const char *)data, size};
  size_t depth = parser->open.count; // 0 in the visited object
  if (depth && memchr(data, '\0', size)) return invalid_here(parser, "a syntax error");
  if (depth && json_get_at(parser->open.items[depth - 1], key))
    return invalid_here(parser, "a key is repeated");
  return arena_text(parser->arena, key, &parser->key, parser->error);
}

static int on_end(void *context) {
  Parser *parser = context;
  if (parser->open.count == 0) return true; // of the visited object
  parser->open.count--;
  return end_value(parser);
}

static const yajl_callbacks callbacks = {
    .yajl_null = on_null,
    .yajl_boolean = on_boolean,
    .yajl_number = on_number,
    .yajl_string = on_string,
    .yajl_start_map = on_object,
    .yajl_map_key = on_key,
    .yajl_end_map = on_end,
    .yajl_start_array = on_array,
    .yajl_end_array = on_end,
};

enum { UNICODE_ESCAPE_BYTES = 6, PLAIN_RUN_BYTES = 64 };

// Whether `text` starts with \uDXXX, the first X being one of `digits`.
static bool starts_with_surrogate(Text text, const char *digits) {
  if (text.size < UNICODE_ESCAPE_BYTES || !text_starts(text, "\\u")) return false;
  return lower_case(text.data[2]) == 'd' && memchr(digits, lower_case(text.data[3]), 4);
}

// The length of the character or escape that starts `text`, or 0 if yajl would be wrong to take
// it: bad UTF-8, half of a surrogate pair, or the two kinds of space that JSON lacks.
static size_t sound_length(Text text) {
  static const char high[] = "89ab", low[] = "cdef";
  if (text.data[0] == '\v' || text.data[0] == '\f') return 0;
  if (text.data[0] != '\\') return utf8_length(text);
  if (text_starts(text, "\\\\")) return 2;
  if (starts_with_surrogate(text, low)) return 0;
  if (!starts_with_surrogate(text, high)) return 1;
  bool is_paired = starts_with_surrogate(text_from(text, UNICODE_ESCAPE_BYTES), low);
  return is_paired ? 2 * UNICODE_ESCAPE_BYTES : 0;
}

// Without branches, so that it is vectorised.
static bool is_plain_run(const char *run) {
  uint8_t n_odd = 0;
  for (size_t i = 0; i < PLAIN_RUN_BYTES; i++) {
    uint8_t byte = (uint8_t)run[i];
    n_odd += (byte >= 0x80) | (byte == '\\') | (byte == '\v') | (byte == '\f');
  }
  return n_odd == 0;
}

// How much of the text comes before the first thing that sound_length refuses.
static size_t sound_size(Text text) {
  size_t at = 0;
  while (at < text.size) {
    size_t run_end = at + PLAIN_RUN_BYTES;
    if (run_end <= text.size && is_plain_run(text.data + at)) at = run_end;
    while (at < min_u64(run_end, text.size)) {
      size_t length = sound_length(text_from(text, at));
      if (length == 0) return at;
      at += length;
    }
  }
  return at;
}

static bool run_yajl(Parser *parser, Text text) {
  yajl_alloc_funcs memory = {allocate_or_jump, resize_or_jump, leave_to_arena, parser};
  parser->yajl = yajl_alloc(&callbacks, &memory, parser);
  yajl_config(parser->yajl, yajl_dont_validate_strings, 1);
  // It would overlook a string that begins after the value and never ends, so we look ourselves.
  yajl_config(parser->yajl, yajl_allow_trailing_garbage, 1);

  // The sound part is parsed even if more follows, so that the earliest fault is the one reported.
  size_t size = sound_size(text);
  yajl_status status = yajl_parse(parser->yajl, (const unsigned char *)text.data, size);
  if (status == yajl_status_client_canceled) return false;
  if (status == yajl_status_error) return invalid_here(parser, "a syntax error");
  Text rest = text_from(text_head(text, size), yajl_get_bytes_consumed(parser->yajl));
  if (text_trim(rest).size) return invalid_here(parser, "a syntax error");
  if (size < text.size) {
    bool is_ascii = (uint8_t)text.data[size] < 0x80;
    return invalid(is_ascii ? "a syntax error" : "it is not UTF-8", size, parser->error);
  }
  status = yajl_complete_parse(parser->yajl);
  if (status == yajl_status_error) return invalid("it ends early", size, parser->error);
  return status == yajl_status_ok;
}

static bool run_until_out_of_memory(Parser *parser, Text text) {
  if (setjmp(parser->out_of_memory)) return false;
  return run_yajl(parser, text);
}

static bool parse(Parser *parser, Text text) {
  bool ok = run_until_out_of_memory(parser, text);
  arena_free(&parser->scratch);
  return ok;
}

Json *json_parse(Text text, Arena *arena, Error *error) {
  Parser parser = {.arena = arena, .error = error};
  return parse(&parser, text) ? parser.root : NULL;
}

bool json_each_member(Text object, MemberVisitor *visit, void *context, Error *error) {
  if (!text_starts(text_trim(object), "{")) return malformed(error, "a JSON object was expected");
  Arena members = {0};
  Parser parser = {.arena = &members, .visit = visit, .context = context, .error = error};
  bool ok = parse(&parser, object);
  arena_free(&members);
  return ok;
}
