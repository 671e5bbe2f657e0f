#include "source/ref_stored.h"

#include "ops/schemes/whole.h"

enum { FINGERPRINT_DIGITS = 16 };

static bool fingerprint_of(const Tensor *tensor, uint64_t *fingerprint, Error *error) {
  if (tensor_is_whole(tensor)) return assembly_fingerprint(tensor->assembly, fingerprint, error);
  return tensor_fingerprint(tensor, fingerprint, error);
}

// By hand, since printf would be much of the cost of listing refs.
static void add_fingerprint(Buffer *out, uint64_t fingerprint) {
  char digits[FINGERPRINT_DIGITS];
  uint64_t big_endian = __builtin_bswap64(fingerprint);
  hex_write(&big_endian, sizeof big_endian, digits);
  buffer_add_text(out, TEXT(",@"));
  buffer_add(out, digits, sizeof digits);
}

bool ref_add_stored(Buffer *out, const Tensor *tensor, Error *error) {
  uint64_t fingerprint;
  if (!fingerprint_of(tensor, &fingerprint, error)) return blame_tensor(tensor, error);
  Text words[] = {text_of(tensor->owner->name), tensor->name, text_of(tensor->dtype->name)};
  for (size_t i = 0; i < COUNT(words); i++) {
    ref_add_word(out, words[i]);
    buffer_add_byte(out, ',');
  }
  shape_write(out, tensor->shape);
  if (tensor->occurrence) buffer_printf(out, ",%" PRIu32, tensor->occurrence);
  add_fingerprint(out, fingerprint);
  return true;
}

// What the ref says of the tensor.
typedef struct {
  Text file, name, dtype;
  Shape shape;
  uint64_t occurrence, fingerprint;
  bool has_fingerprint, is_whole;
} Recorded;

static bool take_fingerprint(RefParser *parser, uint64_t *fingerprint) {
  Text digits = text_take_until(&parser->rest, ")");
  if (digits.size != FINGERPRINT_DIGITS) return ref_refuse(parser);
  for (size_t i = 0; i < digits.size; i++) {
    int digit = hex_value(digits.data[i]);
    if (digit < 0) return ref_refuse(parser);
    *fingerprint = *fingerprint << 4 | (uint64_t)digit;
  }
  return true;
}

static bool take_field(RefParser *parser, Text *word) {
  return ref_take_word(parser, ",", word) && ref_expect(parser, ",");
}

static bool take_recorded(RefParser *parser, Recorded *recorded) {
  if (!take_field(parser, &recorded->file)) return false;
  if (strlen(recorded->file.data) != recorded->file.size) return ref_refuse(parser);
  if (!take_field(parser, &recorded->name) || !take_field(parser, &recorded->dtype)) return false;
  if (!ref_take_numbers(parser, &recorded->shape)) return false;
  bool has_occurrence = !text_starts(parser->rest, ",@") && text_take(&parser->rest, ",");
  if (has_occurrence && !text_take_number(&parser->rest, &recorded->occurrence))
    return ref_refuse(parser);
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
  return checkpoint_add_tensor(holder, recorded->name, dtype, recorded->shape, error);
}

static bool check_is_as_recorded(const Tensor *tensor, const Recorded *recorded, Error *error) {
  Shape shape = recorded->shape;
  // A type that version 1 didn't know may have a name by now, and its elements another count.
  if (!recorded->has_fingerprint && text_starts(recorded->dtype, "unknown(")) return true;
  if (!text_is(recorded->dtype, tensor->dtype->name) || !shape_equal(shape, tensor->shape))
    return fail(error, FAULT_CHANGED,
                "it has changed: it was %s %s when the ref was made, and is now %s %s",
                shown(recorded->dtype).text, shape_shown(shape).text, tensor->dtype->name,
                shape_shown(tensor->shape).text);
  if (!recorded->has_fingerprint) return true;
  uint64_t fingerprint;
  if (!fingerprint_of(tensor, &fingerprint, error)) return false;
  if (fingerprint == recorded->fingerprint) return true;
  bool is_relative = *tensor->owner->name != '/' && !is_url(text_of(tensor->owner->name));
  return fail(error, FAULT_CHANGED, "it has changed since the ref was made%s; take a new ref",
              is_relative ? ", or the working folder has" : "");
}

// `*tensor` is NULL if there is none.
static bool look_up(Checkpoint *source, const Recorded *recorded, Tensor **tensor, Error *error) {
  if (!checkpoint_index(source, error)) return false;
  if (!recorded->is_whole) {
    *tensor = recorded->has_fingerprint
                  ? checkpoint_find_occurrence(source, recorded->name, recorded->occurrence)
                  : checkpoint_find_former(source, recorded->name, recorded->occurrence);
    return true;
  }
  if (!checkpoint_find_assemblies(source, error)) return false;
  Assembly *assembly = checkpoint_assembly_named(source, recorded->name);
  *tensor = assembly ? assembly_whole(assembly, error) : NULL;
  return !assembly || *tensor;
}

static Tensor *find_stored(RefParser *parser, const Recorded *recorded) {
  Checkpoint *holder = parser->holder;
  Error *error = parser->error;
  Checkpoint *source = catalog_open_named(parser->catalog, recorded->file.data, error);
  if (!source) return NULL;
  if (!APPEND(&holder->arena, holder->borrowed, source, error)) {
    checkpoint_release(source);
    return NULL;
  }
  Tensor *tensor;
  if (!look_up(source, recorded, &tensor, error)) return NULL;
  if (!tensor && checkpoint_is_whole(source, error))
    error_set(error, FAULT_CHANGED, "%s: it has no tensor '%s' any more", source->name,
              shown(recorded->name).text);
  return tensor;
}

Tensor *ref_take_stored(RefParser *parser, bool is_whole, Text *file) {
  Recorded recorded = {.is_whole = is_whole};
  if (!take_recorded(parser, &recorded)) return NULL;
  *file = recorded.file;
  if (!parser->holder->name) parser->holder->name = file->data;
  if (!parser->catalog) return add_stand_in(parser->holder, &recorded, parser->error);
  Tensor *tensor = find_stored(parser, &recorded);
  if (!tensor || check_is_as_recorded(tensor, &recorded, parser->error)) return tensor;
  blame_tensor(tensor, parser->error);
  return NULL;
}
