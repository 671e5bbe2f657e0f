#include "source/ref_text.h"

static void add_escaped(Buffer *out, Text word, const char *punctuation) {
  while (word.size) {
    uint8_t byte = (uint8_t)*word.data;
    size_t size = utf8_length(word);
    bool is_plain = size && byte >= ' ' && !strchr(punctuation, byte);
    if (is_plain)
      buffer_add(out, word.data, size);
    else
      buffer_printf(out, "%%%02X", byte);
    word = text_from(word, is_plain ? size : 1);
  }
}

#define ALWAYS_ESCAPED "%()\"'\\\x7f"

void ref_add_word(Buffer *out, Text word) { add_escaped(out, word, ALWAYS_ESCAPED ",[]"); }

void ref_add_json(Buffer *out, Text json) { add_escaped(out, json, ALWAYS_ESCAPED); }

bool ref_refuse(RefParser *parser) {
  return misuse(parser->error,
                "this is not a well-formed ref; take refs from the `ref` column, unchanged");
}

bool ref_expect(RefParser *parser, const char *mark) {
  return text_take(&parser->rest, mark) || ref_refuse(parser);
}

// Takes one byte, or the %XX that stands for one.
static bool take_byte(Text *encoded, char *byte) {
  if (!text_take(encoded, "%")) {
    *byte = *encoded->data;
    *encoded = text_from(*encoded, 1);
    return true;
  }
  if (encoded->size < 2) return false;
  int high = hex_value(encoded->data[0]), low = hex_value(encoded->data[1]);
  *byte = (char)(high * 16 + low);
  *encoded = text_from(*encoded, 2);
  return high >= 0 && low >= 0;
}

bool ref_take_word(RefParser *parser, const char *ends, Text *word) {
  Text encoded = text_take_until(&parser->rest, ends);
  char *decoded = NEW(&parser->holder->arena, char, encoded.size + 1, parser->error);
  if (!decoded) return false;
  for (*word = (Text){decoded, 0}; encoded.size; word->size++)
    if (!take_byte(&encoded, &decoded[word->size])) return ref_refuse(parser);
  return true;
}

bool ref_take_numbers(RefParser *parser, Shape *numbers) {
  if (!ref_expect(parser, "[")) return false;
  Text list = text_take_until(&parser->rest, "]");
  if (!ref_expect(parser, "]")) return false;
  Numbers parsed = {0};
  if (list.size && !numbers_parse(list, &parsed, parser->error)) return false;
  numbers->rank = parsed.count;
  numbers->dims = arena_copy(&parser->holder->arena, parsed.items,
                             (size_t)parsed.count * sizeof *parsed.items, parser->error);
  return numbers->dims;
}
