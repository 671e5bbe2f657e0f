#include "base/text.h"

#include <stdio.h>

bool text_equal(Text a, Text b) {
  return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

bool text_is(Text text, const char *string) { return text_equal(text, text_of(string)); }

bool text_is_any(Text text, const char *const *null_terminated) {
  for (; *null_terminated; null_terminated++)
    if (text_is(text, *null_terminated)) return true;
  return false;
}

bool text_starts(Text text, const char *prefix) {
  size_t size = strlen(prefix);
  return text.size >= size && text_is(text_head(text, size), prefix);
}

bool text_ends(Text text, const char *suffix) {
  size_t size = strlen(suffix);
  return text.size >= size && text_is(text_from(text, text.size - size), suffix);
}

bool text_equal_folded(Text a, Text b) {
  if (a.size != b.size) return false;
  for (size_t i = 0; i < a.size; i++)
    if (lower_case(a.data[i]) != lower_case(b.data[i])) return false;
  return true;
}

bool text_ends_folded(Text text, const char *suffix) {
  size_t size = strlen(suffix);
  return text.size >= size && text_equal_folded(text_from(text, text.size - size), text_of(suffix));
}

bool text_ends_any_folded(Text text, const char *const *null_terminated) {
  for (const char *const *suffix = null_terminated; *suffix; suffix++)
    if (text_ends_folded(text, *suffix)) return true;
  return false;
}

bool text_contains(Text text, const char *part) {
  return text.size && memmem(text.data, text.size, part, strlen(part));
}

int text_compare(Text a, Text b) {
  size_t common = min_u64(a.size, b.size);
  int order = common ? memcmp(a.data, b.data, common) : 0;
  return order ? order : (a.size > b.size) - (a.size < b.size);
}

static Text take_significant_digits(Text *text) {
  while (text_take(text, "0")) continue;
  Text digits = text_head(*text, 0);
  while (digits.size < text->size && is_digit(text->data[digits.size])) digits.size++;
  *text = text_from(*text, digits.size);
  return digits;
}

// Takes a number off the start of each, and compares them, at any length.
static int compare_numbers(Text *a, Text *b) {
  Text first = take_significant_digits(a), second = take_significant_digits(b);
  if (first.size != second.size) return first.size < second.size ? -1 : 1;
  return text_compare(first, second);
}

// How far two texts are alike, short of any number that may go on differently.
static size_t common_start(Text a, Text b) {
  enum { WORD = 8 };
  size_t most = a.size < b.size ? a.size : b.size;
  size_t size = 0;
  while (size + WORD <= most && memcmp(a.data + size, b.data + size, WORD) == 0) size += WORD;
  while (size < most && a.data[size] == b.data[size]) size++;
  while (size > 0 && is_digit(a.data[size - 1])) size--;
  return size;
}

int text_compare_natural(Text a, Text b) {
  size_t common = common_start(a, b);
  Text rest_a = text_from(a, common), rest_b = text_from(b, common);
  while (rest_a.size && rest_b.size) {
    int order;
    if (is_digit(*rest_a.data) && is_digit(*rest_b.data)) {
      order = compare_numbers(&rest_a, &rest_b);
    } else {
      order = (uint8_t)*rest_a.data - (uint8_t)*rest_b.data;
      rest_a = text_from(rest_a, 1);
      rest_b = text_from(rest_b, 1);
    }
    if (order) return order;
  }
  if (rest_a.size || rest_b.size) return rest_a.size ? 1 : -1;
  // They differ at most in leading zeros.
  return text_compare(a, b);
}

Text text_trim(Text text) {
  while (text.size && is_space(*text.data)) text = text_from(text, 1);
  while (text.size && is_space(text.data[text.size - 1])) text.size--;
  return text;
}

Text text_without_bom(Text text) {
  text_take(&text, "\xef\xbb\xbf");
  return text;
}

bool text_take_number(Text *text, uint64_t *number) {
  size_t used = 0;
  for (*number = 0; used < text->size && is_digit(text->data[used]); used++)
    *number = add_capped(multiply_capped(*number, 10), (uint64_t)(text->data[used] - '0'));
  if (used == 0 || *number > INT64_MAX) return false;
  *text = text_from(*text, used);
  return true;
}

bool text_take(Text *text, const char *prefix) {
  if (!text_starts(*text, prefix)) return false;
  *text = text_from(*text, strlen(prefix));
  return true;
}

Text text_take_until(Text *text, const char *ends) {
  size_t size = 0;
  while (size < text->size && (!text->data[size] || !strchr(ends, text->data[size]))) size++;
  Text taken = text_head(*text, size);
  *text = text_from(*text, size);
  return taken;
}

bool text_drop(Text *text, const char *suffix) {
  if (!text_ends(*text, suffix)) return false;
  text->size -= strlen(suffix);
  return true;
}

Text text_drop_digits(Text *text) {
  Text whole = *text;
  while (text->size && is_digit(text->data[text->size - 1])) text->size--;
  return text_from(whole, text->size);
}

void hex_write(const void *bytes, size_t size, char *out) {
  static const char digits[] = "0123456789abcdef";
  for (size_t i = 0; i < size; i++) {
    uint8_t byte = ((const uint8_t *)bytes)[i];
    out[2 * i] = digits[byte >> 4];
    out[2 * i + 1] = digits[byte & 15];
  }
}

int hex_value(int c) {
  if (is_digit(c)) return c - '0';
  int letter = lower_case(c);
  return letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : -1;
}

size_t utf8_length(Text text) {
  // By length: the smallest code point that needs so many bytes.
  static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
  const uint8_t *bytes = (const uint8_t *)text.data;
  if (bytes[0] < 0x80) return 1;
  // The first byte starts with as many ones as there are bytes.
  size_t length = 0;
  while (length < 8 && (bytes[0] & 0x80 >> length)) length++;
  if (length < 2 || length > 4 || length > text.size) return 0;
  uint32_t point = bytes[0] & (0x7fU >> length);
  for (size_t i = 1; i < length; i++) {
    if ((bytes[i] & 0xc0) != 0x80) return 0;
    point = point << 6 | (bytes[i] & 0x3f);
  }
  bool is_surrogate = point >= 0xd800 && point < 0xe000;
  return point < smallest[length] || point > 0x10ffff || is_surrogate ? 0 : length;
}

size_t utf8_encode(uint32_t point, char *out) {
  static const uint8_t first_marks[] = {0x00, 0xc0, 0xe0, 0xf0};
  int n_more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
  out[0] = (char)(first_marks[n_more] | point >> (6 * n_more));
  for (int i = 1; i <= n_more; i++) out[i] = (char)(0x80 | (point >> (6 * (n_more - i)) & 0x3f));
  return (size_t)n_more + 1;
}

bool is_utf8(Text text) {
  while (text.size) {
    size_t length = utf8_length(text);
    if (length == 0) return false;
    text = text_from(text, length);
  }
  return true;
}

size_t text_escape(Text text, char *out, size_t capacity) {
  size_t used = 0, written = 0;
  while (used < text.size && written + 5 <= capacity) {
    const uint8_t *at = (const uint8_t *)text.data + used;
    size_t length = utf8_length(text_from(text, used));
    bool control = *at < 0x20 || *at == 0x7f || (length == 2 && *at == 0xc2 && at[1] < 0xa0);
    if (length == 0 || control) {
      written += (size_t)snprintf(out + written, 5, "\\x%02x", *at);
      used++;
    } else {
      memcpy(out + written, at, length);
      written += length;
      used += length;
    }
  }
  out[written] = '\0';
  return used;
}

Shown shown(Text name) {
  Shown result;
  if (text_escape(name, result.text, sizeof result.text - 3) < name.size)
    memcpy(result.text + strlen(result.text), "...", 4);
  return result;
}
