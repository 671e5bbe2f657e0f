#include "model/name_parts.h"

static bool is_separator(char c) { return c == '.' || c == '/'; }

Text name_take_part(Text *name) {
  Text part = text_head(*name, 0);
  while (part.size < name->size && !is_separator(name->data[part.size])) part.size++;
  if (name->size) *name = text_from(*name, min_u64(part.size + 1, name->size));
  return part;
}

Text name_last_part(Text name) {
  size_t at = name.size;
  while (at && !is_separator(name.data[at - 1])) at--;
  return text_from(name, at);
}

static bool is_capital(char c) { return c != lower_case(c); }

static bool continues_word(char before, char c) {
  return is_letter(c) && (is_capital(before) || !is_capital(c));
}

Text name_find_word(Text name, const char *const *words) {
  for (size_t start = 0, end = 1; start < name.size; start = end++) {
    if (!is_letter(name.data[start])) continue;
    while (end < name.size && continues_word(name.data[end - 1], name.data[end])) end++;
    Text word = {name.data + start, end - start};
    for (const char *const *listed = words; *listed; listed++) {
      bool starts_alike = lower_case(*word.data) == **listed;
      if (starts_alike && text_equal_folded(word, text_of(*listed))) return word;
    }
  }
  return (Text){0};
}
