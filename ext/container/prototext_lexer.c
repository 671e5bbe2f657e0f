#include "container/prototext_lexer.h"

// A failed read looks like the end of the file until lexer_advance reports it.
static int take(Lexer *lexer) {
  int taken = lexer->next;
  lexer->line += taken == '\n';
  if (lexer->at == lexer->size && !lexer->failed) {
    lexer->size = min_u64(sizeof lexer->chunk, stream_left(&lexer->stream));
    lexer->at = 0;
    lexer->failed = !stream_read(&lexer->stream, lexer->size, lexer->chunk, lexer->error);
  }
  lexer->next = lexer->at < lexer->size && !lexer->failed ? (uint8_t)lexer->chunk[lexer->at++] : -1;
  return taken;
}

bool lexer_expected(Lexer *lexer, const char *what) {
  if (lexer->failed) return false;
  if (lexer->token == TOKEN_END)
    return fail(lexer->error, FAULT_TRUNCATED, "truncated: the text ends where %s was expected",
                what);
  return malformed(lexer->error, "line %" PRIu64 ": %s was expected", lexer->line, what);
}

static void skip_blanks(Lexer *lexer) {
  while (is_space(lexer->next) || lexer->next == '#')
    if (take(lexer) == '#')
      while (lexer->next != '\n' && lexer->next >= 0) take(lexer);
}

static size_t take_digits(Lexer *lexer, int base, size_t most, uint32_t *value) {
  size_t count = 0;
  for (*value = 0; count < most && hex_value(lexer->next) >= 0 && hex_value(lexer->next) < base;
       count++)
    *value = *value * (uint32_t)base + (uint32_t)hex_value(take(lexer));
  return count;
}

static bool take_code_point(Lexer *lexer, size_t digits) {
  uint32_t point, low;
  if (take_digits(lexer, 16, digits, &point) != digits || point > 0x10ffff) return false;
  if (point >= 0xd800 && point < 0xdc00) {
    if (take(lexer) != '\\') return false;
    if (take(lexer) != 'u' || take_digits(lexer, 16, 4, &low) != 4) return false;
    point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
  }
  unsigned more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
  buffer_add_byte(&lexer->text, (int)((more ? 0xff80U >> more : 0) | point >> 6 * more));
  while (more--) buffer_add_byte(&lexer->text, (int)(0x80 | (point >> 6 * more & 0x3f)));
  return true;
}

static bool take_escape(Lexer *lexer) {
  static const char letters[] = "abfnrtv\\'\"?", meanings[] = "\a\b\f\n\r\t\v\\'\"?";
  uint32_t value;
  if (!take_digits(lexer, 8, 3, &value)) {
    int c = take(lexer);
    const char *letter = c > 0 ? strchr(letters, c) : NULL;
    if (c == 'u' || c == 'U') return take_code_point(lexer, c == 'u' ? 4 : 8);
    if (letter)
      value = (uint8_t)meanings[letter - letters];
    else if ((c | 32) != 'x' || !take_digits(lexer, 16, 2, &value))
      return false;
  }
  buffer_add_byte(&lexer->text, (int)value);
  return true;
}

static bool take_string(Lexer *lexer) {
  for (int quote = take(lexer), c; (c = take(lexer)) != quote;) {
    if (c < 0) lexer->token = TOKEN_END;
    if (c < 0 || c == '\n') return lexer_expected(lexer, "a closing quote");
    if (c != '\\')
      buffer_add_byte(&lexer->text, c);
    else if (!take_escape(lexer))
      return lexer_expected(lexer, "a valid escape (a backslash is written twice)");
  }
  return true;
}

static bool is_word_character(int c) {
  return is_letter(c) || is_digit(c) || c == '_' || c == '.' || c == '-' || c == '+' || c == '/';
}

bool lexer_advance(Lexer *lexer) {
  lexer->text.size = 0;
  skip_blanks(lexer);
  if (lexer->next == '"' || lexer->next == '\'') {
    lexer->token = TOKEN_STRING;
    for (; lexer->next == '"' || lexer->next == '\''; skip_blanks(lexer))
      if (!take_string(lexer)) return false;
  } else if (is_word_character(lexer->next)) {
    lexer->token = TOKEN_WORD;
    while (is_word_character(lexer->next)) buffer_add_byte(&lexer->text, take(lexer));
  } else {
    lexer->token = lexer->next < 0 ? TOKEN_END : take(lexer);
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
  for (size_t skip = head.size - text_without_bom(head).size; skip; skip--) take(lexer);
  return lexer_advance(lexer);
}
