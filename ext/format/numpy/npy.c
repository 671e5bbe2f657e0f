#include "format/numpy/npy.h"

#include "io/stream.h"

enum { MAGIC_BYTES = sizeof NPY_MAGIC - 1, NPY_VERSION_BYTES = 2 };
enum { LARGEST_HEADER = MIB, HEADER_ALIGNMENT = 64 };

typedef struct {
  Text descr, fortran_order, shape;
} Header;

static bool is_quote(char c) { return c == '\'' || c == '"'; }

// Where the string that opens at `at` closes; past the end of the text if it never does.
static size_t closing_quote(Text text, size_t at) {
  char quote = text.data[at++];
  while (at < text.size && text.data[at] != quote) at += text.data[at] == '\\' ? 2 : 1;
  return at;
}

// Takes one Python literal, which is only delimited and never evaluated, and the mark after it.
static Text take_literal(Text *text) {
  size_t depth = 0, at = 0;
  for (; at < text->size; at++) {
    char c = text->data[at];
    if (is_quote(c))
      at = closing_quote(*text, at);
    else if (c == '(' || c == '[' || c == '{')
      depth++;
    else if (depth && (c == ')' || c == ']' || c == '}'))
      depth--;
    else if (!depth && (c == ',' || c == ':'))
      break;
  }
  Text literal = text_trim(text_head(*text, min_u64(at, text->size)));
  *text = text_trim(text_from(*text, min_u64(at + 1, text->size)));
  return literal;
}

static Text unquoted(Text text) {
  bool is_quoted = text.size >= 2 && is_quote(*text.data) && text.data[text.size - 1] == *text.data;
  return is_quoted ? (Text){text.data + 1, text.size - 2} : text;
}

static bool parse_header(Text text, Header *header, Error *error) {
  *header = (Header){0};
  text = text_trim(text);
  if (!text_take(&text, "{") || !text_drop(&text, "}"))
    return malformed(error, "its header is not a dict");
  while (text.size) {
    Text key = unquoted(take_literal(&text));
    Text value = take_literal(&text);
    if (text_is(key, "descr"))
      header->descr = unquoted(value);
    else if (text_is(key, "fortran_order"))
      header->fortran_order = value;
    else if (text_is(key, "shape"))
      header->shape = value;
    else
      return malformed(error, "its header has an unknown key");
  }
  bool has_order =
      text_is(header->fortran_order, "True") || text_is(header->fortran_order, "False");
  if (header->descr.size && has_order) return true;
  return malformed(error, "its header lacks the dtype or the order");
}

static bool bad_shape(Error *error) {
  return malformed(error, "its shape is not a tuple of whole numbers");
}

static bool parse_shape(Text text, Numbers *dims, Error *error) {
  if (!text_take(&text, "(") || !text_drop(&text, ")")) return bad_shape(error);
  text = text_trim(text);
  for (dims->count = 0; text.size; dims->count++) {
    Text number = take_literal(&text);
    text_drop(&number, "L"); // Python 2
    if (!rank_allowed((uint64_t)dims->count + 1, error)) return false;
    if (!take_integer(&number, &dims->items[dims->count]) || number.size) return bad_shape(error);
  }
  return true;
}

const Dtype *npy_known_dtype(Text code) {
  for (size_t i = 0; i < N_DTYPES; i++)
    if (dtypes[i].npy && text_is(code, dtypes[i].npy + 1)) return &dtypes[i];
  return NULL;
}

// The first character of a code such as "<f4" is its byte order, which is no part of the dtype.
const Dtype *npy_dtype(Arena *arena, Text descr, Error *error) {
  const Dtype *known = npy_known_dtype(strchr("<>|=", *descr.data) ? text_from(descr, 1) : descr);
  if (known) return known;
  return dtype_unknown(arena, *descr.data == '[' ? TEXT("record") : descr, error);
}

AxisOrder npy_fortran_order(int rank) {
  AxisOrder order = {0};
  for (int place = 0; place < rank; place++) order.axes[place] = (uint8_t)(rank - 1 - place);
  return order;
}

bool npy_use_order(Tensor *tensor, Piece *piece, const AxisOrder *order, Error *error) {
  if (tensor->elements == 0 || tensor->shape.rank < 2) return true;
  int64_t *strides = NEW(&tensor->owner->arena, int64_t, (size_t)tensor->shape.rank, error);
  if (!strides) return false;
  packed_strides(tensor->shape, order, strides);
  piece->encoding.strides = strides;
  return true;
}

void npy_withhold_objects(Tensor *tensor) {
  tensor->withheld = "it holds pickled Python objects, which are never loaded";
}

static bool check_size(Tensor *tensor, Piece *piece, Error *error) {
  if (tensor->bytes > piece->size) {
    fail_truncated(error, add_capped(piece->offset, tensor->bytes), piece->extent->size);
    return tensor_defer(tensor, error);
  }
  uint64_t surplus = piece->size - tensor->bytes;
  piece->size = tensor->bytes;
  if (surplus == 0) return true;
  error_set(error, FAULT_TRAILING_BYTES,
            "the %" PRIu64 " bytes after its values belong to no tensor", surplus);
  return checkpoint_defer(tensor->owner, tensor->name, false, error);
}

static bool add_array(Checkpoint *checkpoint, Text name, const Header *header, const Stream *values,
                      Error *error) {
  Numbers dims;
  if (!parse_shape(header->shape, &dims, error)) return false;
  const Dtype *dtype = npy_dtype(&checkpoint->arena, header->descr, error);
  if (!dtype) return false;
  Tensor *tensor = checkpoint_add_tensor(checkpoint, name, dtype, numbers_shape(&dims), error);
  if (!tensor) return false;
  Piece *piece = tensor_add_piece(tensor, values->extent, error);
  if (!piece) return false;
  piece->offset = values->at;
  piece->size = stream_left(values);
  piece->encoding.is_big_endian = *header->descr.data == '>';
  piece->crc = values->extent->expected;
  piece->has_crc = values->extent->checksum != CHECKSUM_NONE;
  if (!tensor_has_values(tensor)) {
    tensor->bytes = piece->size;
    if (text_contains(header->descr, "|O")) npy_withhold_objects(tensor);
    tensor->stored_form = arena_printf(&checkpoint->arena, error, "%.*s %.*s",
                                       (int)header->descr.size, header->descr.data,
                                       (int)header->fortran_order.size, header->fortran_order.data);
    return tensor->stored_form != NULL;
  }
  if (text_is(header->fortran_order, "True")) {
    AxisOrder order = npy_fortran_order(dims.count);
    if (!npy_use_order(tensor, piece, &order, error)) return false;
  }
  return check_size(tensor, piece, error);
}

static bool read_header(Stream *stream, Buffer *text, Error *error) {
  char start[MAGIC_BYTES + NPY_VERSION_BYTES];
  uint64_t size;
  if (!stream_read(stream, sizeof start, start, error)) return false;
  if (memcmp(start, NPY_MAGIC, MAGIC_BYTES) != 0)
    return malformed(error, "it lacks the magic number of a .npy file");
  char version = start[MAGIC_BYTES];
  if (version < 1 || version > 3)
    return fail(error, FAULT_UNSUPPORTED, "it is in a newer version of .npy than can be read");
  if (!stream_le(stream, version == 1 ? 2 : 4, &size, error) || !stream_has(stream, size, error))
    return false;
  if (size > LARGEST_HEADER)
    return fail(error, FAULT_LIMIT, "its header is over the limit of 1 MiB");
  return stream_append(stream, size, text, error);
}

bool npy_add_tensor(Checkpoint *checkpoint, Text name, Extent *extent, Error *error) {
  Stream stream;
  Buffer text = {0};
  Header header;
  stream_init(&stream, extent, 0, extent->size);
  bool ok = read_header(&stream, &text, error) &&
            parse_header(buffer_text(&text), &header, error) &&
            add_array(checkpoint, name, &header, &stream, error);
  if (!ok && error->fault == FAULT_MALFORMED) extent_explain(extent, error);
  extent_release(extent);
  buffer_free(&text);
  return ok;
}

void npy_add_header(Buffer *out, const char *code, Shape shape) {
  size_t start = out->size;
  uint16_t dict_size = 0; // filled in last
  buffer_add_text(out, TEXT(NPY_MAGIC "\1\0"));
  buffer_add(out, &dict_size, sizeof dict_size);
  size_t dict = out->size;
  buffer_printf(out, "{'descr': '%s', 'fortran_order': False, 'shape': (", code);
  for (int axis = 0; axis < shape.rank; axis++)
    buffer_printf(out, axis ? ", %" PRId64 : "%" PRId64, shape.dims[axis]);
  buffer_printf(out, "%s), }", shape.rank == 1 ? "," : "");
  while (!out->failed && (out->size + 1 - start) % HEADER_ALIGNMENT) buffer_add_byte(out, ' ');
  buffer_add_byte(out, '\n');
  if (out->failed) return;
  dict_size = (uint16_t)(out->size - dict);
  memcpy(out->data + dict - sizeof dict_size, &dict_size, sizeof dict_size);
}
