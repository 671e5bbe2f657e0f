#include "write/json_file.h"

#include "base/python_json.h"

// While the file is a tree, a bare NaN or Infinity is a string that starts so. It is spelt as
// json_write spells it.
#define NONFINITE_MARK "\\u0001bare:"

static Json *parse_object(Text text, Arena *arena, Error *error) {
  Json *object = python_json_parse(text_without_bom(text), NONFINITE_MARK, arena, error);
  if (!object || object->kind == JSON_OBJECT) return object;
  malformed(error, "it is not a JSON object");
  return NULL;
}

static Json *read_object(File *file, Arena *arena, Error *error) {
  if (file->size > MAX_HEADER_BYTES) {
    error_set(error, FAULT_LIMIT, "it is over the limit of 256 MiB");
    return NULL;
  }
  char *bytes = NEW(arena, char, file->size, error);
  if (!bytes || !file_read(file, 0, file->size, bytes, error)) return NULL;
  return parse_object((Text){bytes, file->size}, arena, error);
}

Json *patch_read_json(File *file, Arena *arena, Error *error) {
  Json *object = read_object(file, arena, error);
  if (!object) error_wrap(error, "%s", file->path);
  return object;
}

bool patch_plan_json(PatchFile *file, const Json *object, Error *error) {
  Buffer strict = {0}, text = {0};
  json_write_indented(&strict, object);
  python_json_unquote(buffer_text(&strict), NONFINITE_MARK, &text);
  bool ok = buffer_ok(&strict, error) && buffer_ok(&text, error) &&
            splice_set_head(&file->splice, buffer_text(&text), error);
  buffer_free(&strict);
  buffer_free(&text);
  return ok;
}
