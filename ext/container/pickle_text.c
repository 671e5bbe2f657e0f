#include "container/pickle_text.h"

#include <math.h>

#include "base/json.h"

static bool misspelt(const char *what, Error *error) {
  return malformed(error, "its pickle is malformed: %s is misspelt", what);
}

// Takes up to `most` digits off the text, and counts them.
static size_t take_digits(Text *text, int base, size_t most, uint32_t *number) {
  size_t count = 0;
  for (*number = 0; count < most && count < text->size; count++) {
    int digit = hex_value(text->data[count]);
    if (digit < 0 || digit >= base) break;
    *number = *number * (uint32_t)base + (uint32_t)digit;
  }
  *text = text_from(*text, count);
  return count;
}

// Takes what follows a backslash. One that starts no escape stands for itself.
static bool take_escaped_byte(Text *text, char *byte) {
  static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
  if (text->size == 0) return false;
  const char *letter = memchr(letters, *text->data, sizeof letters - 1);
  uint32_t number;
  if (letter) {
    *text = text_from(*text, 1);
    number = (uint8_t)meanings[letter - letters];
  } else if (text_take(text, "x")) {
    if (take_digits(text, 16, 2, &number) != 2) return false;
  } else if (take_digits(text, 8, 3, &number) == 0) {
    number = '\\';
  }
  *byte = (char)number;
  return true;
}

bool pickle_unquote(Text line, Arena *arena, Text *bytes, Error *error) {
  const char *quote = text_starts(line, "'") ? "'" : "\"";
  if (!text_take(&line, quote) || !text_drop(&line, quote)) return misspelt("a string", error);
  char *out = arena_array(arena, line.size + 1, 1, error);
  if (!out) return false;
  size_t size = 0;
  for (; line.size; size++) {
    out[size] = *line.data;
    line = text_from(line, 1);
    if (out[size] == '\\' && !take_escaped_byte(&line, &out[size]))
      return misspelt("a string", error);
  }
  *bytes = (Text){out, size};
  return true;
}

bool pickle_unescape_unicode(Text line, Arena *arena, Text *utf8, Error *error) {
  char *out = arena_array(arena, 2 * line.size + 1, 1, error);
  if (!out) return false;
  size_t size = 0;
  while (line.size) {
    uint32_t point = (uint8_t)*line.data;
    line = text_from(line, 1);
    if (point == '\\' && text_take(&line, "\\")) {
      out[size++] = '\\'; // a pair stays a pair, and starts no escape
    } else if (point == '\\' && (text_starts(line, "u") || text_starts(line, "U"))) {
      size_t n_digits = *line.data == 'u' ? 4 : 8;
      line = text_from(line, 1);
      if (take_digits(&line, 16, n_digits, &point) != n_digits || point > LAST_CODE_POINT)
        return misspelt("a string", error);
    }
    size += utf8_encode(point, out + size);
  }
  *utf8 = (Text){out, size};
  return true;
}

// Python writes a finite float as JSON does, whose parser heeds no locale.
bool pickle_parse_float(Text line, Arena *arena, double *value, Error *error) {
  Text magnitude = line;
  double sign = text_take(&magnitude, "-") ? -1 : 1;
  if (text_is(magnitude, "inf") || text_is(magnitude, "nan")) {
    *value = text_is(magnitude, "inf") ? sign * INFINITY : NAN;
    return true;
  }
  const Json *number = json_parse(line, arena, error);
  if (!number && error_is_fatal(error)) return false;
  if (!json_is(number, JSON_REAL) && !json_is(number, JSON_INTEGER))
    return misspelt("a float", error);
  *value = number->kind == JSON_REAL ? number->real : (double)number->integer;
  return true;
}
