#include "source/ref.h"

#include <assert.h>
#include <stdlib.h>

#include "base/json.h"
#include "model/format.h"
#include "model/variable.h"
#include "ops/operations.h"
#include "ops/schemes/assembly.h"
#include "source/ref_stored.h"

#define REF_SCHEME "tensor:"
#define STORED_NODE "at"
#define WHOLE_NODE "whole"

bool is_ref(Text text) { return text_starts(text, REF_SCHEME) && text_ends(text, ")"); }

static bool add_stored_node(Buffer *out, const Tensor *tensor, Error *error) {
  buffer_add_text(out, tensor_is_whole(tensor) ? TEXT(WHOLE_NODE "(") : TEXT(STORED_NODE "("));
  if (!ref_add_stored(out, tensor, error)) return false;
  buffer_add_byte(out, ')');
  return true;
}

bool ref_write(Buffer *out, const Tensor *tensor, Error *error) {
  buffer_add_text(out, TEXT(REF_SCHEME));
  return add_stored_node(out, tensor, error);
}

static bool add_real_values(Buffer *out, const Tensor *tensor, Error *error) {
  bool needs_cast = tensor->quantization || dtype_has_scaled_blocks(tensor->dtype);
  if (needs_cast) buffer_add_text(out, TEXT("cast("));
  if (!add_stored_node(out, tensor, error)) return false;
  if (needs_cast) buffer_add_text(out, TEXT(",float32)"));
  return true;
}

bool ref_write_variable(Buffer *out, const Variable *variable, Error *error) {
  const int64_t *start = variable->start;
  buffer_add_text(out, start ? TEXT(REF_SCHEME "slice(") : TEXT(REF_SCHEME));
  if (!add_real_values(out, variable->tensor, error)) return false;
  if (!start) return true;
  // Within a word, a comma is escaped.
  for (int axis = 0; axis < variable->shape.rank; axis++)
    buffer_printf(out, "%s%" PRId64 ":%" PRIu64, axis ? "%2C" : ",[", start[axis],
                  (uint64_t)start[axis] + (uint64_t)variable->shape.dims[axis]);
  buffer_add_text(out, TEXT("])"));
  return true;
}

// Each kind of parameter has two functions. One spells an argument of the SQL function, as a part
// of a ref, and the other parses that part.

typedef struct {
  const Operation *operation;
  Buffer *out;
  Error *error;
} Speller;

// An operation's result, or a stored tensor.
typedef struct {
  Tensor *tensor;
  Text file;    // of the first stored tensor in it
  size_t place; // among its siblings
} Node;

static bool parse_node(RefParser *parser, Node *node);

static bool spell_ref(const Speller *speller, Text given) {
  if (!is_ref(given))
    return misuse(speller->error,
                  "tensor_%s takes refs, from the `ref` column of tensors, and was given something "
                  "else",
                  speller->operation->name);
  buffer_add_text(speller->out, text_from(given, strlen(REF_SCHEME)));
  return true;
}

static bool parse_input(RefParser *parser, Node *parent, Node *input) {
  if (!parse_node(parser, input)) return false;
  if (!parent->file.data) parent->file = input->file;
  return true;
}

static bool parse_ref(RefParser *parser, Node *parent, Operand *operand) {
  Node input;
  if (!parse_input(parser, parent, &input)) return false;
  operand->tensor = input.tensor;
  return true;
}

static bool spell_items(const Speller *speller, Text given, Arena *scratch) {
  const Json *refs = json_parse(given, scratch, speller->error);
  if (!refs && speller->error->fault != FAULT_MALFORMED) return false;
  if (!json_is(refs, JSON_ARRAY) || refs->count == 0)
    return misuse(
        speller->error,
        "tensor_%s takes a JSON array of one or more refs, such as json_array(a.ref, b.ref)",
        speller->operation->name);
  for (const Json *ref = json_first(refs); ref; ref = ref->next) {
    if (!spell_ref(speller, json_text(ref))) return false;
    if (ref->next) buffer_add_byte(speller->out, ',');
  }
  return true;
}

static bool spell_refs(const Speller *speller, Text given) {
  Arena scratch = {0};
  bool ok = spell_items(speller, given, &scratch);
  arena_free(&scratch);
  return ok;
}

// A list has no brackets. It goes on while a comma is followed by a node, which starts with a name.
static bool take_comma_before_node(RefParser *parser) {
  bool is_name_next = parser->rest.size > 1 && is_letter(parser->rest.data[1]);
  return is_name_next && text_take(&parser->rest, ",");
}

static int compare_files(const void *first, const void *second) {
  const Node *a = first, *b = second;
  int order = text_compare_natural(a->file, b->file);
  if (order) return order;
  return a->place < b->place ? -1 : 1;
}

static bool parse_inputs(RefParser *parser, Node *parent, bool sorts, TensorList *inputs) {
  Arena *arena = &parser->holder->arena;
  LIST(Node) nodes = {0};
  do {
    Node input;
    if (!parse_input(parser, parent, &input)) return false;
    input.place = nodes.count;
    if (!APPEND(arena, nodes, input, parser->error)) return false;
  } while (take_comma_before_node(parser));
  if (sorts) qsort(nodes.items, nodes.count, sizeof *nodes.items, compare_files);
  *inputs = (TensorList){NEW(arena, Tensor *, nodes.count, parser->error), nodes.count};
  if (!inputs->items) return false;
  for (size_t i = 0; i < nodes.count; i++) inputs->items[i] = nodes.items[i].tensor;
  return true;
}

static bool parse_ref_list(RefParser *parser, Node *parent, Operand *operand) {
  return parse_inputs(parser, parent, false, &operand->tensors);
}

static bool parse_ref_set(RefParser *parser, Node *parent, Operand *operand) {
  return parse_inputs(parser, parent, true, &operand->tensors);
}

static bool spell_dtype(const Speller *speller, Text given) {
  ref_add_word(speller->out, given);
  return true;
}

static bool parse_dtype(RefParser *parser, Node *parent, Operand *operand) {
  (void)parent;
  Text word;
  if (!ref_take_word(parser, ",)", &word)) return false;
  operand->dtype = dtype_parse(word, parser->error);
  return operand->dtype;
}

static bool spell_numbers(const Speller *speller, Text given) {
  Numbers numbers;
  if (!numbers_parse(given, &numbers, speller->error)) return false;
  shape_write(speller->out, numbers_shape(&numbers));
  return true;
}

static bool parse_numbers(RefParser *parser, Node *parent, Operand *operand) {
  (void)parent;
  return ref_take_numbers(parser, &operand->numbers);
}

static bool spell_slice(const Speller *speller, Text given) {
  buffer_add_byte(speller->out, '[');
  ref_add_word(speller->out, given);
  buffer_add_byte(speller->out, ']');
  return true;
}

static bool parse_slice(RefParser *parser, Node *parent, Operand *operand) {
  (void)parent;
  if (!ref_expect(parser, "[")) return false;
  return ref_take_word(parser, "]", &operand->slice) && ref_expect(parser, "]");
}

static bool spell_axis(const Speller *speller, Text given) {
  int64_t axis;
  given = text_trim(given);
  if (!take_integer(&given, &axis) || given.size)
    return misuse(speller->error, "the axis of tensor_%s must be a whole number",
                  speller->operation->name);
  buffer_add_decimal(speller->out, axis);
  return true;
}

static bool parse_axis(RefParser *parser, Node *parent, Operand *operand) {
  (void)parent;
  return take_integer(&parser->rest, &operand->axis) || ref_refuse(parser);
}

// NULL with FAULT_MALFORMED if the text is no number.
static const Json *read_number(Text text, Arena *arena, Error *error) {
  Json special = json_string(text);
  double real;
  if (json_read_real(&special, &real)) return json_new(arena, special, error);
  const Json *number = json_parse(text, arena, error);
  if (!number || number->kind == JSON_INTEGER || number->kind == JSON_REAL) return number;
  malformed(error, "it is no number");
  return NULL;
}

static bool spell_number_or_refuse(const Speller *speller, Text given, const char *wanted) {
  Arena scratch = {0};
  given = text_trim(given);
  bool is_number = read_number(given, &scratch, speller->error);
  arena_free(&scratch);
  if (!is_number && speller->error->fault != FAULT_MALFORMED) return false;
  if (!is_number)
    return misuse(speller->error, "tensor_%s takes %s, and was given something else",
                  speller->operation->name, wanted);
  buffer_add_text(speller->out, given);
  return true;
}

static bool spell_number(const Speller *speller, Text given) {
  return spell_number_or_refuse(speller, given, "a number as its value");
}

static bool take_number(RefParser *parser, const Json **number) {
  *number =
      read_number(text_take_until(&parser->rest, ",)"), &parser->holder->arena, parser->error);
  if (*number) return true;
  return parser->error->fault == FAULT_MALFORMED && ref_refuse(parser);
}

static bool parse_number(RefParser *parser, Node *parent, Operand *operand) {
  (void)parent;
  return take_number(parser, &operand->json);
}

static bool spell_term(const Speller *speller, Text given) {
  if (is_ref(given)) return spell_ref(speller, given);
  return spell_number_or_refuse(speller, given,
                                "numbers, or refs from the `ref` column of tensors");
}

static bool is_node_next(RefParser parser) {
  text_take_until(&parser.rest, "(,)");
  return text_starts(parser.rest, "(");
}

static bool parse_term(RefParser *parser, Node *parent, Operand *operand) {
  operand->term = (Term){0};
  if (!is_node_next(*parser)) return take_number(parser, &operand->term.number);
  Text start = parser->rest;
  size_t n_earlier = parser->n_nodes;
  Node input;
  if (!parse_input(parser, parent, &input)) return false;
  operand->term.tensor = input.tensor;
  Text spelling = text_head(start, start.size - parser->rest.size);
  operand->term.spelling = spelling;
  // A ref that is used twice at each step doubles in length, and must be stopped early.
  if (parser->n_nodes - n_earlier <= MAX_TERM_NODES) return true;
  return fail(parser->error, FAULT_LIMIT,
              "one side of the arithmetic has more tensors and operations than the limit of %d",
              MAX_TERM_NODES);
}

static bool spell_json(const Speller *speller, Text given) {
  buffer_add_byte(speller->out, '(');
  ref_add_json(speller->out, given);
  buffer_add_byte(speller->out, ')');
  return true;
}

static bool parse_json(RefParser *parser, Node *parent, Operand *operand) {
  (void)parent;
  Text text;
  if (!ref_expect(parser, "(") || !ref_take_word(parser, ")", &text)) return false;
  operand->json = json_parse(text, &parser->holder->arena, parser->error);
  if (!operand->json) return fail_within(parser->error, "the JSON argument");
  return ref_expect(parser, ")");
}

static const struct {
  bool (*spell)(const Speller *speller, Text given);
  bool (*parse)(RefParser *parser, Node *parent, Operand *operand);
} kinds[] = {
    [PARAMETER_REF] = {spell_ref, parse_ref},
    [PARAMETER_REF_LIST] = {spell_refs, parse_ref_list},
    [PARAMETER_REF_SET] = {spell_refs, parse_ref_set},
    [PARAMETER_DTYPE] = {spell_dtype, parse_dtype},
    [PARAMETER_NUMBERS] = {spell_numbers, parse_numbers},
    [PARAMETER_SLICE] = {spell_slice, parse_slice},
    [PARAMETER_AXIS] = {spell_axis, parse_axis},
    [PARAMETER_TERM] = {spell_term, parse_term},
    [PARAMETER_NUMBER] = {spell_number, parse_number},
    [PARAMETER_JSON] = {spell_json, parse_json},
};

bool ref_compose(Buffer *out, const Operation *operation, const Text *arguments, int count,
                 Error *error) {
  assert(count >= operation_least_arity(operation) && count <= operation_arity(operation));
  Speller speller = {operation, out, error};
  buffer_printf(out, REF_SCHEME "%s(", operation->name);
  for (int i = 0; i < count; i++) {
    if (i > 0) buffer_add_byte(out, ',');
    if (!kinds[operation->signature[i].kind].spell(&speller, arguments[i])) return false;
  }
  buffer_add_byte(out, ')');
  return buffer_ok(out, error);
}

static bool parse_operands(RefParser *parser, const Operation *operation, Node *node,
                           Operand *operands) {
  for (int i = 0; i < operation_arity(operation); i++) {
    Parameter parameter = operation->signature[i];
    if (parameter.is_optional && text_starts(parser->rest, ")")) break;
    if (i > 0 && !ref_expect(parser, ",")) return false;
    if (!kinds[parameter.kind].parse(parser, node, &operands[i])) return false;
    operands[i].is_given = true;
  }
  return true;
}

static Tensor *parse_operation(RefParser *parser, Text name, Node *node) {
  const Operation *operation = operation_named(name);
  if (!operation) {
    ref_refuse(parser);
    return NULL;
  }
  Operand operands[MAX_PARAMETERS] = {0};
  parser->depth++;
  bool ok = parse_operands(parser, operation, node, operands);
  parser->depth--;
  return ok ? operation->build(parser->holder, operands, parser->error) : NULL;
}

static bool parse_node(RefParser *parser, Node *node) {
  if (parser->depth > MAX_REF_DEPTH)
    return fail(parser->error, FAULT_LIMIT, "the ref is nested deeper than the limit of %d",
                MAX_REF_DEPTH);
  if (!workers_proceed(parser->holder->workers, parser->error)) return false;
  Text name = text_take_until(&parser->rest, "(");
  if (!ref_expect(parser, "(")) return false;
  *node = (Node){0};
  parser->n_nodes++;
  if (text_is(name, STORED_NODE) || text_is(name, WHOLE_NODE))
    node->tensor = ref_take_stored(parser, text_is(name, WHOLE_NODE), &node->file);
  else
    node->tensor = parse_operation(parser, name, node);
  return node->tensor && ref_expect(parser, ")");
}

Tensor *ref_build(Checkpoint *holder, Catalog *catalog, Text ref, Error *error) {
  RefParser parser = {holder, catalog, ref, .error = error};
  Node node;
  if (!ref_expect(&parser, REF_SCHEME) || !parse_node(&parser, &node)) return NULL;
  if (parser.rest.size == 0) return node.tensor;
  ref_refuse(&parser);
  return NULL;
}

// A ref that points into no file stands for a checkpoint of its own.
static void name_literal_holder(Checkpoint *holder) {
  static const Format no_file = {.name = "literal"};
  holder->name = no_file.name;
  holder->format = &no_file;
}

static Ref *build_in(Checkpoint *holder, Catalog *catalog, Text text, Error *error) {
  Ref *ref = NEW(&holder->arena, Ref, 1, error);
  if (!ref || !arena_text(&holder->arena, text, &ref->text, error)) return NULL;
  ref->holder = holder;
  ref->tensor = ref_build(holder, catalog, text, error);
  if (ref->tensor && !holder->name) name_literal_holder(holder);
  if (ref->tensor) return ref;
  if (holder->name && error->fault == FAULT_USAGE) error_blame(error, holder->name, (Text){0});
  return NULL;
}

Ref *ref_open(Catalog *catalog, Text text, Error *error) {
  Checkpoint *holder = checkpoint_new(catalog->snapshot, NULL, error);
  if (!holder) return NULL;
  Ref *ref = build_in(holder, catalog, text, error);
  if (!ref) checkpoint_release(holder);
  return ref;
}

bool ref_check(Storage *storage, Text text, Error *error) {
  Snapshot unused = snapshot_new(storage);
  Checkpoint *holder = checkpoint_new(&unused, NULL, error);
  if (!holder) return false;
  bool fits = build_in(holder, NULL, text, error);
  checkpoint_release(holder);
  return fits;
}
