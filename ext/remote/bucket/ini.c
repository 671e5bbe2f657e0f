#include "remote/bucket/ini.h"

typedef struct {
  Text text; // trimmed
  size_t indent;
} Line;

// Passes over comments and empty lines.
static bool take_line(Text *file, Line *line) {
  while (file->size) {
    const char *end = memchr(file->data, '\n', file->size);
    Text whole = text_head(*file, end ? (size_t)(end - file->data) : file->size);
    *file = text_from(*file, whole.size + (end != NULL));
    Text text = text_trim(whole);
    if (!text.size || text_starts(text, "#") || text_starts(text, ";")) continue;
    *line = (Line){text, (size_t)(text.data - whole.data)};
    return true;
  }
  return false;
}

static bool is_heading_of(Text line, IniSection section) {
  const char *end = memchr(line.data, ']', line.size);
  if (!end || !text_starts(line, "[")) return false;
  Text heading = text_trim(text_from(text_head(line, (size_t)(end - line.data)), 1));
  if (section.kind) {
    if (!text_take(&heading, section.kind) || !text_take(&heading, " ")) return false;
    heading = text_trim(heading);
    if (text_take(&heading, "\"")) text_drop(&heading, "\"");
  }
  return text_equal(heading, section.name);
}

// Takes all that comes before the section's settings off the file.
static bool enter(IniSection *section) {
  section->file = text_without_bom(section->file);
  Line line;
  while (take_line(&section->file, &line))
    if (is_heading_of(line.text, *section)) return true;
  return false;
}

bool ini_has_section(IniSection section) { return enter(&section); }

static bool split_setting(Text line, Text *key, Text *value) {
  size_t at = 0;
  while (at < line.size && line.data[at] != '=' && line.data[at] != ':') at++;
  if (at == line.size) return false;
  *key = text_trim(text_head(line, at));
  *value = text_trim(text_from(line, at + 1));
  return true;
}

Text ini_value(IniSection section, const char *group, const char *key) {
  if (!enter(&section)) return (Text){0};
  Text outer_key = {0};
  size_t outer_indent = SIZE_MAX;
  Line line;
  while (take_line(&section.file, &line) && !text_starts(line.text, "[")) {
    Text name, value;
    if (!split_setting(line.text, &name, &value)) continue;
    bool is_nested = line.indent > outer_indent;
    if (!is_nested) {
      outer_key = name;
      outer_indent = line.indent;
    }
    bool is_in_place = group ? is_nested && text_is(outer_key, group) : !is_nested;
    if (is_in_place && text_equal_folded(name, text_of(key))) return value;
  }
  return (Text){0};
}
