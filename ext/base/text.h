// Borrowed byte strings. Names in checkpoints may hold NULs and need not be UTF-8.
#pragma once

#include "base/bytes.h"

typedef struct {
  const char *data; // NULL means "not recorded", which is not the same as empty
  size_t size;
} Text;

#define TEXT(literal) ((Text){"" literal, sizeof(literal) - 1})

static inline Text text_of(const char *string) {
  return (Text){string, string ? strlen(string) : 0};
}
static inline Text text_head(Text text, size_t size) { return (Text){text.data, size}; }
// C allows no arithmetic on NULL, not even adding zero.
static inline Text text_from(Text text, size_t at) {
  return (Text){at ? text.data + at : text.data, text.size - at};
}
static inline bool is_digit(int c) { return c >= '0' && c <= '9'; }
static inline bool is_space(int c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
static inline bool is_letter(int c) { return (c | 32) >= 'a' && (c | 32) <= 'z'; }
static inline int lower_case(int c) { return c >= 'A' && c <= 'Z' ? c | 32 : c; }

bool text_equal(Text a, Text b);
bool text_is(Text text, const char *string);
bool text_is_any(Text text, const char *const *null_terminated);
bool text_starts(Text text, const char *prefix);
bool text_ends(Text text, const char *suffix);
// These three take ASCII's capitals for its small letters.
bool text_equal_folded(Text a, Text b);
bool text_ends_folded(Text text, const char *suffix);
bool text_ends_any_folded(Text text, const char *const *null_terminated);
bool text_contains(Text text, const char *part);
int text_compare(Text a, Text b);
// Runs of digits compare as numbers: ckpt-2 comes before ckpt-10.
int text_compare_natural(Text a, Text b);
Text text_trim(Text text);
Text text_without_bom(Text text);
// Takes a leading decimal number off `text`; false if there is none or it passes INT64_MAX.
bool text_take_number(Text *text, uint64_t *number);
// Takes `prefix` off the start of `text` if it is there.
bool text_take(Text *text, const char *prefix);
// Takes all before the first of the characters in `ends` off `text`, and returns it. A NUL in the
// text ends nothing.
Text text_take_until(Text *text, const char *ends);
// Takes `suffix` off the end of `text` if it is there.
bool text_drop(Text *text, const char *suffix);
// Takes the trailing digits off `text`, and returns them.
Text text_drop_digits(Text *text);
// Two small hexadecimal digits for each byte, with no NUL after them.
void hex_write(const void *bytes, size_t size, char *out);
// The value of a hexadecimal digit, or -1.
int hex_value(int c);

// The length of the valid UTF-8 sequence that starts `text`, or 0.
size_t utf8_length(Text text);
bool is_utf8(Text text);
enum { MAX_UTF8_BYTES = 4, LAST_CODE_POINT = 0x10ffff };
// Writes a code point, and returns how many bytes it took.
size_t utf8_encode(uint32_t point, char *out);

// Copies what fits, NUL-terminated, with invalid UTF-8 and control characters as \xNN.
// Returns how many bytes of `text` were used.
size_t text_escape(Text text, char *out, size_t capacity);

// A name made fit for a message: printf("%s", shown(name).text).
typedef struct {
  char text[256];
} Shown;
Shown shown(Text name);
