#include "container/prototext_lexer.h"

enum { END_OF_TEXT = -1 };
enum { HIGH_SURROGATES = 0xd800, LOW_SURROGATES = 0xdc00 };

// A failed read looks like the end of the file until lexer_advance reports it.
static int take(Lexer *lexer) {
  int taken = lexer->next;
  lexer->line += taken == '\n';
  if (lexer->at == lexer->size && !lexer->failed) {
    lexer->size = min_u64(sizeof lexer->chunk, stream_left(&lexer->stream));
    lexer->at = 0;
    lexer->failed = !stream_read(&lexer->stream, lexer->size, lexer->chunk, lexer->error);
  }
  bool has_next = lexer->at < lexer->size && !lexer->failed;
  lexer->next = has_next ? (uint8_t)lexer->chunk[lexer->at++] : END_OF_TEXT;
  return taken;
}

bool lexer_expected(Lexer *lexer, const char *what) {
  if (lexer->failed) return false;
  if (lexer->token == TOKEN_END)
    return fail(lexer->error, FAULT_TRUNCATED, "truncated: the text ends where %s was expected",
                what);
  return malformed(lexer->error, "line %" PRIu64 ": %s was expected", lexer->line, what);
}

static void skip_line(Lexer *lexer) {
  while (lexer->next != '\n' && lexer->next != END_OF_TEXT) take(lexer);
}

static void skip_blanks(Lexer *lexer) {
  while (is_space(lexer->next) || lexer->next == '#')
    if (take(lexer) == '#') skip_line(lexer);
}

// Returns how many there were.
static size_t take_digits(Lexer *lexer, int base, size_t most, uint32_t *value) {
  *value = 0;
  for (size_t count = 0; count < most; count++) {
    int digit = hex_value(lexer->next);
    if (digit < 0 || digit >= base) return count;
    *value = *value * (uint32_t)base + (uint32_t)digit;
    take(lexer);
  }
  return most;
}

// The first byte says how many follow, and each of those holds six bits.
static bool take_code_point(Lexer *lexer, size_t digits) {
  uint32_t point;
  if (take_digits(lexer, 16, digits, &point) != digits || point > LAST_CODE_POINT) return false;
  // The two halves of a surrogate pair hold ten bits each.
  if (point >= HIGH_SURROGATES && point < LOW_SURROGATES) {
    uint32_t low;
    if (take(lexer) != '\\') return false;
    if (take(lexer) != 'u' || take_digits(lexer, 16, 4, &low) != 4) return false;
    point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
  }
  char utf8[MAX_UTF8_BYTES];
  buffer_add(&lexer->text, utf8, utf8_encode(point, utf8));
  return true;
}

static bool take_byte_in_digits(Lexer *lexer, int base, size_t most) {
  uint32_t value;
  if (take_digits(lexer, base, most, &value) == 0) return false;
  buffer_add_byte(&lexer->text, (int)value);
  return true;
}

// What follows a backslash: octal digits, x and hexadecimal ones, a code point, or a letter.
static bool take_escape(Lexer *lexer) {
  static const char letters[] = "abfnrtv\\'\"?", meanings[] = "\a\b\f\n\r\t\v\\'\"?";
  if (take_byte_in_digits(lexer, 8, 3)) return true;
  int c = take(lexer);
  if (lower_case(c) == 'x') return take_byte_in_digits(lexer, 16, 2);
  if (c == 'u') return take_code_point(lexer, 4);
  if (c == 'U') return take_code_point(lexer, 8);
  const char *letter = c > 0 ? strchr(letters, c) : NULL;
  if (!letter) return false;
  buffer_add_byte(&lexer->text, meanings[letter - letters]);
  return true;
}

static bool take_string(Lexer *lexer) {
  int quote = take(lexer);
  for (int c = take(lexer); c != quote; c = take(lexer)) {
    if (c == END_OF_TEXT) lexer->token = TOKEN_END;
    if (c == END_OF_TEXT || c == '\n') return lexer_expected(lexer, "a closing quote");
    if (c != '\\')
      buffer_add_byte(&lexer->text, c);
    else if (!take_escape(lexer))
      return lexer_expected(lexer, "a valid escape (a backslash is written twice)");
  }
  return true;
}

static bool is_quote(int c) { return c == '"' || c == '\''; }

static bool is_word_character(int c) {
  return is_letter(c) || is_digit(c) || c == '_' || c == '.' || c == '-' || c == '+' || c == '/';
}

bool lexer_advance(Lexer *lexer) {
  lexer->text.size = 0;
  skip_blanks(lexer);
  if (is_quote(lexer->next)) {
    lexer->token = TOKEN_STRING;
    for (; is_quote(lexer->next); skip_blanks(lexer))
      if (!take_string(lexer)) return false;
  } else if (is_word_character(lexer->next)) {
    lexer->token = TOKEN_WORD;
    while (is_word_character(lexer->next)) buffer_add_byte(&lexer->text, take(lexer));
  } else {
    lexer->token = lexer->next == END_OF_TEXT ? TOKEN_END : take(lexer);
  }
  return !lexer->failed && buffer_ok(&lexer->text, lexer->error);
}

bool lexer_start(Lexer *lexer, Extent *extent, Error *error) {
  *lexer = (Lexer){.line = 1, .error = error};
  stream_init(&lexer->stream, extent, 0, extent->size);
  take(lexer);
  Text head = {lexer->chunk, lexer->failed ? 0 : lexer->size};
  if (text_starts(head, "\xff\xfe") || text_starts(head, "\xfe\xff"))
    return malformed(error, "it is saved as UTF-16; save it as UTF-8");
  size_t bom_size = head.size - text_without_bom(head).size;
  for (size_t i = 0; i < bom_size; i++) take(lexer);
  return lexer_advance(lexer);
}
