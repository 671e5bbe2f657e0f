#include "source/ref.h"

#include <stdlib.h>

#include "ops/derive.h"

bool is_ref(Text text) { return text_starts(text, REF_SCHEME) && text_ends(text, ")"); }

void ref_add_word(Buffer *out, Text word) {
  for (size_t size; word.size; word = text_from(word, size)) {
    uint8_t byte = (uint8_t)*word.data;
    size = utf8_length(word);
    if (size && byte >= ' ' && !strchr("%,()[]\"'\\\x7f", byte)) {
      buffer_add(out, word.data, size);
    } else {
      buffer_printf(out, "%%%02X", byte);
      size = 1;
    }
  }
}

enum { FINGERPRINT_DIGITS = 16 };

// By hand, since printf would be much of the cost of listing refs.
static void add_fingerprint(Buffer *out, uint64_t fingerprint) {
  char digits[FINGERPRINT_DIGITS];
  for (size_t i = sizeof digits; i--; fingerprint >>= 4)
    digits[i] = "0123456789abcdef"[fingerprint & 15];
  buffer_add_text(out, TEXT(",@"));
  buffer_add(out, digits, sizeof digits);
}

bool ref_write(Buffer *out, const Tensor *tensor, Error *error) {
  uint64_t fingerprint;
  if (!tensor_fingerprint(tensor, &fingerprint, error)) return blame_tensor(tensor, error);
  buffer_add_text(out, TEXT(REF_SCHEME "at("));
  Text words[] = {text_of(tensor->owner->name), tensor->name, text_of(tensor->dtype->name)};
  for (size_t i = 0; i < COUNT(words); i++) {
    ref_add_word(out, words[i]);
    buffer_add_byte(out, ',');
  }
  shape_write(out, tensor->shape);
  if (tensor->occurrence) buffer_printf(out, ",%" PRIu32, tensor->occurrence);
  add_fingerprint(out, fingerprint);
  buffer_add_byte(out, ')');
  return true;
}

typedef struct {
  Checkpoint *holder;
  Catalog *catalog;
  Text rest;
  Error *error;
} Parser;

typedef struct {
  Tensor *tensor;
  Text file;    // of the first stored tensor in it
  size_t place; // among its siblings
} Node;

static bool invalid(Parser *parser) {
  return misuse(parser->error,
                "this is not a well-formed ref; take refs from the `ref` column, unchanged");
}

static bool expect(Parser *parser, const char *mark) {
  return text_take(&parser->rest, mark) || invalid(parser);
}

static Text take_until(Parser *parser, const char *marks) {
  size_t size = 0;
  while (size < parser->rest.size && !strchr(marks, parser->rest.data[size])) size++;
  Text taken = text_head(parser->rest, size);
  parser->rest = text_from(parser->rest, size);
  return taken;
}

static bool take_word(Parser *parser, const char *ends, Text *word) {
  Text encoded = take_until(parser, ends);
  char *decoded = NEW(&parser->holder->arena, char, encoded.size + 1, parser->error);
  if (!decoded) return false;
  *word = (Text){decoded, 0};
  for (const char *at = encoded.data, *end = at + encoded.size; at < end;
       at += *at == '%' ? 3 : 1) {
    if (*at == '%' && (end - at < 3 || hex_value(at[1]) < 0 || hex_value(at[2]) < 0))
      return invalid(parser);
    decoded[word->size++] = (char)(*at == '%' ? hex_value(at[1]) * 16 + hex_value(at[2]) : *at);
  }
  return true;
}

static bool take_numbers(Parser *parser, Numbers *numbers) {
  if (!expect(parser, ",[")) return false;
  Text list = take_until(parser, "]");
  numbers->count = 0;
  return expect(parser, "]") && (list.size == 0 || numbers_parse(list, numbers, parser->error));
}

static Tensor *find_stored(Parser *parser, Text file, Text name, uint64_t occurrence) {
  Checkpoint *holder = parser->holder,
             *source = catalog_open_named(parser->catalog, file.data, parser->error);
  if (!source) return NULL;
  if (!APPEND(&holder->arena, holder->borrowed, source, parser->error))
    return checkpoint_release(source), NULL;
  if (!checkpoint_index(source, parser->error)) return NULL;
  Tensor *tensor = checkpoint_find_occurrence(source, name, occurrence);
  if (!tensor && checkpoint_is_whole(source, parser->error))
    fail(parser->error, FAULT_CHANGED, "%s: it has no tensor '%s' any more", source->name,
         shown(name).text);
  return tensor;
}

// What `at` says of a stored tensor.
typedef struct {
  Text name, dtype;
  Numbers dims;
  uint64_t occurrence, fingerprint;
  bool has_fingerprint;
} Recorded;

static bool take_fingerprint(Parser *parser, uint64_t *fingerprint) {
  Text digits = take_until(parser, ")");
  if (digits.size != FINGERPRINT_DIGITS) return invalid(parser);
  for (size_t i = 0; i < digits.size; i++) {
    int digit = hex_value(digits.data[i]);
    if (digit < 0) return invalid(parser);
    *fingerprint = *fingerprint << 4 | (uint64_t)digit;
  }
  return true;
}

static bool take_recorded(Parser *parser, Text *file, Recorded *recorded) {
  if (!take_word(parser, ",", file) || !expect(parser, ",")) return false;
  if (strlen(file->data) != file->size) return invalid(parser);
  if (!take_word(parser, ",", &recorded->name) || !expect(parser, ",")) return false;
  if (!take_word(parser, ",", &recorded->dtype) || !take_numbers(parser, &recorded->dims))
    return false;
  bool has_occurrence = !text_starts(parser->rest, ",@") && text_take(&parser->rest, ",");
  if (has_occurrence && !text_take_number(&parser->rest, &recorded->occurrence))
    return invalid(parser);
  recorded->has_fingerprint = text_take(&parser->rest, ",@");
  return !recorded->has_fingerprint || take_fingerprint(parser, &recorded->fingerprint);
}

// A tensor with no values, which only shows whether dtypes and shapes fit.
static Tensor *add_stand_in(Checkpoint *holder, const Recorded *recorded, Error *error) {
  const Dtype *dtype = dtype_named(recorded->dtype);
  if (!dtype) {
    Text label = recorded->dtype;
    if (text_take(&label, "unknown(")) text_drop(&label, ")");
    dtype = dtype_unknown(&holder->arena, label, error);
    if (!dtype) return NULL;
  }
  return checkpoint_add_tensor(holder, recorded->name, dtype, numbers_shape(&recorded->dims),
                               error);
}

static bool check_is_as_recorded(const Tensor *tensor, const Recorded *recorded, Error *error) {
  Shape shape = numbers_shape(&recorded->dims);
  if (!text_is(recorded->dtype, tensor->dtype->name) || !shape_equal(shape, tensor->shape))
    return fail(error, FAULT_CHANGED,
                "it has changed: it was %s %s when the ref was made, and is now %s %s",
                shown(recorded->dtype).text, shape_shown(shape).text, tensor->dtype->name,
                shape_shown(tensor->shape).text);
  if (!recorded->has_fingerprint) return true;
  uint64_t fingerprint;
  if (!tensor_fingerprint(tensor, &fingerprint, error)) return false;
  if (fingerprint == recorded->fingerprint) return true;
  bool is_relative = *tensor->owner->name != '/';
  return fail(error, FAULT_CHANGED, "it has changed since the ref was made%s; take a new ref",
              is_relative ? ", or the working folder has" : "");
}

static bool parse_stored(Parser *parser, Node *node) {
  Recorded recorded = {0};
  if (!take_recorded(parser, &node->file, &recorded)) return false;
  if (!parser->holder->name) parser->holder->name = node->file.data;
  if (!parser->catalog) {
    node->tensor = add_stand_in(parser->holder, &recorded, parser->error);
    return node->tensor;
  }
  node->tensor = find_stored(parser, node->file, recorded.name, recorded.occurrence);
  if (!node->tensor) return false;
  return check_is_as_recorded(node->tensor, &recorded, parser->error) ||
         blame_tensor(node->tensor, parser->error);
}

static bool parse_node(Parser *parser, int depth, Node *node);

static Tensor *parse_unary(Parser *parser, Text operation, Tensor *input) {
  Checkpoint *holder = parser->holder;
  Error *error = parser->error;
  Numbers numbers;
  Text word;
  if (text_is(operation, "cast")) {
    const Dtype *dtype =
        expect(parser, ",") && take_word(parser, ")", &word) ? dtype_parse(word, error) : NULL;
    return dtype ? derive_cast(holder, input, dtype, error) : NULL;
  }
  if (text_is(operation, "slice"))
    return expect(parser, ",[") && take_word(parser, "]", &word) && expect(parser, "]")
               ? derive_slice(holder, input, word, error)
               : NULL;
  if (text_is(operation, "reshape"))
    return take_numbers(parser, &numbers) ? derive_reshape(holder, input, &numbers, error) : NULL;
  if (!text_is(operation, "transpose")) return invalid(parser), NULL;
  if (text_starts(parser->rest, ")")) return derive_transpose(holder, input, NULL, error);
  return take_numbers(parser, &numbers) ? derive_transpose(holder, input, &numbers, error) : NULL;
}

static int compare_files(const void *first, const void *second) {
  const Node *a = first, *b = second;
  int order = text_compare_natural(a->file, b->file);
  return order ? order : a->place < b->place ? -1 : 1;
}

// A mean's inputs are sorted, since an aggregate gives them in no promised order.
static Tensor *parse_list(Parser *parser, bool is_mean, int depth, Node node) {
  Arena *arena = &parser->holder->arena;
  LIST(Node) nodes = {0};
  int64_t axis = 0;
  bool has_axis = false;
  for (; APPEND(arena, nodes, node, parser->error); node.place = nodes.count) {
    if (!text_take(&parser->rest, ",") || (has_axis = take_integer(&parser->rest, &axis))) {
      Tensor **inputs = has_axis == is_mean ? (invalid(parser), NULL)
                                            : NEW(arena, Tensor *, nodes.count, parser->error);
      if (!inputs) return NULL;
      if (is_mean) qsort(nodes.items, nodes.count, sizeof node, compare_files);
      for (size_t i = 0; i < nodes.count; i++) inputs[i] = nodes.items[i].tensor;
      return is_mean ? derive_mean(parser->holder, inputs, nodes.count, parser->error)
                     : derive_concat(parser->holder, inputs, nodes.count, axis, parser->error);
    }
    if (!parse_node(parser, depth + 1, &node)) break;
  }
  return NULL;
}

static bool parse_node(Parser *parser, int depth, Node *node) {
  if (depth > MAX_REF_DEPTH)
    return fail(parser->error, FAULT_LIMIT, "the ref is nested deeper than the limit of %d",
                MAX_REF_DEPTH);
  Text operation = take_until(parser, "(");
  *node = (Node){0};
  if (!expect(parser, "(") || !workers_proceed(parser->holder->workers, parser->error))
    return false;
  if (text_is(operation, "at")) return parse_stored(parser, node) && expect(parser, ")");
  if (!parse_node(parser, depth + 1, node)) return false;
  bool is_mean = text_is(operation, "mean");
  node->tensor = is_mean || text_is(operation, "concat")
                     ? parse_list(parser, is_mean, depth, *node)
                     : parse_unary(parser, operation, node->tensor);
  return node->tensor && expect(parser, ")");
}

Tensor *ref_build(Checkpoint *holder, Catalog *catalog, Text ref, Error *error) {
  Parser parser = {holder, catalog, ref, error};
  Node node;
  return expect(&parser, REF_SCHEME) && parse_node(&parser, 0, &node) &&
                 (parser.rest.size == 0 || invalid(&parser))
             ? node.tensor
             : NULL;
}

Checkpoint *ref_open(Snapshot *snapshot, Catalog *catalog, Text ref, Error *error) {
  Checkpoint *holder = checkpoint_new(snapshot, NULL, error);
  if (!holder) return NULL;
  holder->only = ref_build(holder, catalog, ref, error);
  checkpoint_keep_tensors(holder, 0);
  if (holder->only && arena_text(&holder->arena, ref, &holder->ref, error) &&
      APPEND(&holder->arena, holder->tensors, holder->only, error))
    return holder;
  if (holder->name && error->fault == FAULT_USAGE) error_blame(error, holder->name, (Text){0});
  checkpoint_release(holder);
  return NULL;
}
