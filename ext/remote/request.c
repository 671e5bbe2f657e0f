#include "remote/request.h"

bool hop_add_header(Hop *hop, const char *name, Text value, Error *error) {
  for (size_t i = 0; i < value.size; i++)
    if ((unsigned char)value.data[i] < ' ')
      return misuse(error, "the value for the header %s has a control character in it", name);
  buffer_printf(hop->lines, "%s: ", name);
  buffer_add_text(hop->lines, value);
  buffer_add_byte(hop->lines, 0);
  return buffer_ok(hop->lines, error);
}

bool hop_add_secret(Hop *hop, const char *name, Text value, Error *error) {
  size_t start = value.size;
  while (start && value.data[start - 1] != ' ') start--;
  buffer_add_text(hop->secrets, text_from(value, start));
  buffer_add_byte(hop->secrets, '\n');
  return buffer_ok(hop->secrets, error) && hop_add_header(hop, name, value, error);
}
