//   field: a name, an optional ':', a value or [values, ...], an optional ',' or ';'
//   value: a word, quoted strings, {fields} or <fields>
#include "container/prototext.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>

#include "container/prototext_lexer.h"

typedef const ProtobufCFieldDescriptor *Field; // NULL for one that is skipped

typedef struct {
  Lexer lexer;
  Buffer *out;
} Parser;

// The current word, NUL-terminated. Call it once for a token.
static const char *word(Lexer *lexer) {
  buffer_add_byte(&lexer->text, 0);
  return lexer->text.failed ? "" : lexer->text.data;
}

static bool parse_real(const char *text, WireType type, uint64_t *bits) {
  char *end;
  double wide = strtod(text, &end);
  float narrow = (float)wide;
  *bits = type == WIRE_FIXED64 ? load_le(&wide, 8) : load_le(&narrow, 4);
  if (end == text) return false;
  if (lower_case(*end) == 'f') end++; // as in 1.5f
  return *end == '\0';
}

static bool parse_integer(const char *text, uint64_t *value) {
  char *end;
  errno = 0;
  *value = *text == '-' ? (uint64_t)strtoll(text, &end, 0) : strtoull(text, &end, 0);
  return end != text && !*end && !errno;
}

static bool parse_boolean(const char *text, uint64_t *value) {
  static const char *const truths[] = {"true", "True", "t", "1", NULL};
  static const char *const falsehoods[] = {"false", "False", "f", "0", NULL};
  *value = text_is_any(text_of(text), truths);
  return *value || text_is_any(text_of(text), falsehoods);
}

static bool parse_enum(const ProtobufCEnumDescriptor *type, const char *text, uint64_t *value) {
  const ProtobufCEnumValue *named = protobuf_c_enum_descriptor_get_value_by_name(type, text);
  if (!named) return parse_integer(text, value);
  *value = (uint64_t)named->value;
  return true;
}

static bool parse_word(Field field, const char *text, uint64_t *value) {
  switch (field->type) {
  case PROTOBUF_C_TYPE_FLOAT:
  case PROTOBUF_C_TYPE_DOUBLE: return parse_real(text, field_wire_type(field), value);
  case PROTOBUF_C_TYPE_BOOL: return parse_boolean(text, value);
  case PROTOBUF_C_TYPE_ENUM: return parse_enum(field->descriptor, text, value);
  case PROTOBUF_C_TYPE_MESSAGE: return false;
  default: return parse_integer(text, value);
  }
}

static bool write_string(Parser *parser, Field field) {
  Lexer *lexer = &parser->lexer;
  if (lexer->token != TOKEN_STRING) return lexer_expected(lexer, "a quoted string");
  wire_add(parser->out, (WireField){field->id, WIRE_BYTES, lexer->text.size});
  buffer_add_text(parser->out, buffer_text(&lexer->text));
  return true;
}

static bool write_word(Parser *parser, Field field) {
  Lexer *lexer = &parser->lexer;
  WireField value = {.number = field->id, .type = field_wire_type(field)};
  bool is_valid = lexer->token == TOKEN_WORD && parse_word(field, word(lexer), &value.value);
  if (!buffer_ok(&lexer->text, lexer->error)) return false;
  if (!is_valid) return lexer_expected(lexer, "a value of its field's type");
  wire_add(parser->out, value);
  return true;
}

static bool parse_scalar(Parser *parser, Field field) {
  Lexer *lexer = &parser->lexer;
  if (lexer->token != TOKEN_STRING && lexer->token != TOKEN_WORD)
    return lexer_expected(lexer, "a value");
  if (!field) return lexer_advance(lexer);
  bool is_string = field->type == PROTOBUF_C_TYPE_BYTES;
  bool ok = is_string ? write_string(parser, field) : write_word(parser, field);
  return ok && lexer_advance(lexer);
}

// With no `type`, the fields are skipped. It stops at `closer`, and doesn't take it.
static bool parse_fields(Parser *parser, const ProtobufCMessageDescriptor *type, int closer,
                         int depth);

static bool parse_value(Parser *parser, Field field, int depth) {
  Lexer *lexer = &parser->lexer;
  if (lexer->token != '{' && lexer->token != '<') return parse_scalar(parser, field);
  if (field && field->type != PROTOBUF_C_TYPE_MESSAGE)
    return lexer_expected(lexer, "a plain value");
  if (depth == MAX_NESTING)
    return fail(lexer->error, FAULT_LIMIT, "its messages are nested deeper than the limit of %d",
                MAX_NESTING);
  int closer = lexer->token == '{' ? '}' : '>';
  size_t opened = field ? wire_open(parser->out, field->id) : 0;
  if (!lexer_advance(lexer)) return false;
  if (!parse_fields(parser, field ? field->descriptor : NULL, closer, depth + 1)) return false;
  if (field && !wire_close(parser->out, opened, lexer->error)) return false;
  return lexer_advance(lexer);
}

static bool parse_list(Parser *parser, Field field, int depth) {
  Lexer *lexer = &parser->lexer;
  if (!lexer_advance(lexer)) return false;
  while (lexer->token != ']') {
    if (!parse_value(parser, field, depth)) return false;
    if (lexer->token == ']') break;
    if (lexer->token != ',') return lexer_expected(lexer, "']'");
    if (!lexer_advance(lexer)) return false;
  }
  return lexer_advance(lexer);
}

// An extension's name, or an Any's type, is in brackets. No schema here has either.
static bool parse_name(Lexer *lexer, const ProtobufCMessageDescriptor *type, Field *field) {
  bool is_bracketed = lexer->token == '[';
  if (is_bracketed && !lexer_advance(lexer)) return false;
  if (lexer->token != TOKEN_WORD) return lexer_expected(lexer, "a field's name");
  *field = NULL;
  if (type && !is_bracketed)
    *field = protobuf_c_message_descriptor_get_field_by_name(type, word(lexer));
  if (!lexer_advance(lexer)) return false;
  if (!is_bracketed) return true;
  if (lexer->token != ']') return lexer_expected(lexer, "']'");
  return lexer_advance(lexer);
}

static bool parse_fields(Parser *parser, const ProtobufCMessageDescriptor *type, int closer,
                         int depth) {
  Lexer *lexer = &parser->lexer;
  while (lexer->token != closer) {
    Field field = NULL;
    if (!parse_name(lexer, type, &field)) return false;
    if (lexer->token == TOKEN_WORD || lexer->token == TOKEN_STRING)
      return lexer_expected(lexer, "':'");
    if (lexer->token == ':' && !lexer_advance(lexer)) return false;
    bool is_list = lexer->token == '[';
    bool ok = is_list ? parse_list(parser, field, depth) : parse_value(parser, field, depth);
    if (!ok) return false;
    if ((lexer->token == ',' || lexer->token == ';') && !lexer_advance(lexer)) return false;
  }
  return true;
}

bool prototext_to_binary(File *file, const ProtobufCMessageDescriptor *type, Buffer *out,
                         Error *error) {
  if (file->size > MAX_TEXT_GRAPH_BYTES)
    return fail(error, FAULT_LIMIT, "it is over the limit of 2 GiB for protobuf text");
  // The host may use decimal commas.
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain) return fail_memory(error);
  locale_t before = uselocale(plain);
  Extent extent = whole_file(file);
  Parser parser;
  parser.out = out;
  bool ok = lexer_start(&parser.lexer, &extent, error) &&
            parse_fields(&parser, type, TOKEN_END, 0) && buffer_ok(out, error);
  buffer_free(&parser.lexer.text);
  uselocale(before);
  freelocale(plain);
  return ok;
}

static Text without_leading_comments(Text text) {
  text = text_trim(text);
  while (text_starts(text, "#")) {
    const char *end = memchr(text.data, '\n', text.size);
    text = text_trim(text_from(text, end ? (size_t)(end - text.data) : text.size));
  }
  return text;
}

// Takes a field's name off the start of `text`, with any colon and comments after it.
static Text take_name(Text *text, bool *has_colon) {
  size_t size = 0;
  while (size < text->size && (is_letter(text->data[size]) || text->data[size] == '_')) size++;
  Text name = text_head(*text, size);
  *text = without_leading_comments(text_from(*text, size));
  *has_colon = text_take(text, ":");
  *text = without_leading_comments(*text);
  return name;
}

// The oldest graphs start with their version. So do many files of settings, so what follows counts.
static Text without_version(Text text) {
  Text rest = text;
  bool has_colon;
  uint64_t number;
  if (!text_is(take_name(&rest, &has_colon), "version")) return text;
  if (!has_colon || !text_take_number(&rest, &number)) return text;
  if (!text_take(&rest, ",")) text_take(&rest, ";");
  return without_leading_comments(rest);
}

static bool opens_message(Text text) {
  if (text_take(&text, "[")) text = without_leading_comments(text);
  return text_starts(text, "{") || text_starts(text, "<");
}

// `text` starts at a token.
static bool starts_with_field(Text text, const ProtobufCMessageDescriptor *type) {
  bool has_colon;
  text = without_version(text);
  Text name = take_name(&text, &has_colon);
  for (size_t i = 0; i < type->n_fields; i++) {
    if (!text_is(name, type->fields[i].name)) continue;
    return type->fields[i].type == PROTOBUF_C_TYPE_MESSAGE ? opens_message(text) : has_colon;
  }
  return false;
}

// Whether comments may have pushed the first field out of the head.
static bool is_mostly_comments(Text head) {
  enum { ROOM_FOR_FIELD = 256 };
  head = text_trim(text_without_bom(head));
  return text_starts(head, "#") && without_leading_comments(head).size < ROOM_FOR_FIELD;
}

bool prototext_may_start(Text head, const ProtobufCMessageDescriptor *type) {
  return is_mostly_comments(head) ||
         starts_with_field(without_leading_comments(text_without_bom(head)), type);
}

// Moves the stream to the first byte that is in no comment and is no space.
static bool skip_comments(Stream *stream, Error *error) {
  bool is_in_comment = false;
  while (stream_left(stream)) {
    char chunk[1024];
    size_t size = min_u64(sizeof chunk, stream_left(stream));
    if (!stream_read(stream, size, chunk, error)) return false;
    for (size_t i = 0; i < size; i++) {
      if (chunk[i] == '#' || chunk[i] == '\n') is_in_comment = chunk[i] == '#';
      if (is_in_comment || is_space(chunk[i])) continue;
      stream->at -= size - i;
      return true;
    }
  }
  return true;
}

bool prototext_starts(File *file, Text head, const ProtobufCMessageDescriptor *type, bool *starts,
                      Error *error) {
  if (!is_mostly_comments(head)) {
    *starts = prototext_may_start(head, type);
    return true;
  }
  Extent extent = whole_file(file);
  Stream stream;
  stream_init(&stream, &extent, head.size - text_without_bom(head).size, extent.size);
  if (!skip_comments(&stream, error)) return false;
  char later[2048];
  size_t size = min_u64(sizeof later, stream_left(&stream));
  if (!stream_read(&stream, size, later, error)) return false;
  *starts = starts_with_field((Text){later, size}, type);
  return true;
}
