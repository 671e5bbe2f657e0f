#include "base/python_json.h"

#include "base/bytes.h"

// The size of the string, quotes and all, or of the single character that starts `text`.
static size_t token_size(Text text) {
  if (text.data[0] != '"') return 1;
  size_t size = 1;
  while (size < text.size && text.data[size] != '"') size += text.data[size] == '\\' ? 2 : 1;
  return min_u64(size + 1, text.size);
}

// The bare word that starts `text`, or NULL.
static const char *nonfinite_word(Text text) {
  static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
  for (size_t i = 0; i < COUNT(words); i++)
    if (text.data[0] == words[i][0] && text_starts(text, words[i])) return words[i];
  return NULL;
}

static void quote_nonfinite(Text text, const char *mark, Buffer *out) {
  size_t copied = 0;
  for (size_t at = 0; at < text.size;) {
    Text rest = text_from(text, at);
    const char *word = nonfinite_word(rest);
    if (!word) {
      at += token_size(rest);
      continue;
    }
    buffer_add(out, text.data + copied, at - copied);
    buffer_printf(out, "\"%s%s\"", mark, word);
    at += strlen(word);
    copied = at;
  }
  if (copied < text.size) buffer_add_text(out, text_from(text, copied));
}

Json *python_json_parse(Text text, const char *mark, Arena *arena, Error *error) {
  Buffer strict = {0};
  quote_nonfinite(text, mark, &strict);
  Json *json = buffer_ok(&strict, error) ? json_parse(buffer_text(&strict), arena, error) : NULL;
  buffer_free(&strict);
  return json;
}

void python_json_unquote(Text text, const char *mark, Buffer *out) {
  while (text.size) {
    Text token = text_head(text, token_size(text));
    text = text_from(text, token.size);
    Text word = token;
    bool is_marked = text_take(&word, "\"") && text_take(&word, mark) && text_drop(&word, "\"");
    buffer_add_text(out, is_marked ? word : token);
  }
}
