#include "format/orbax/records.h"

#include "base/bounds.h"
#include "base/python_json.h"

static const Json *parse_object(Text text, Arena *arena, Error *error) {
  const Json *json = python_json_parse(text, "", arena, error);
  if (!json || json->kind == JSON_OBJECT) return json;
  malformed(error, "it is not a JSON object");
  return NULL;
}

static bool load(File *file, Buffer *bytes, Error *error) {
  if (!file_holds(file, 0, 1, error)) return false;
  if (file->size > MAX_HEADER_BYTES)
    return fail(error, FAULT_LIMIT, "it is larger than the limit of 256 MiB");
  buffer_extend(bytes, file->size);
  if (!buffer_ok(bytes, error) || !file_read(file, 0, file->size, bytes->data, error)) return false;
  return refuse_placeholder(buffer_text(bytes), error);
}

const Json *record_parse(File *file, Arena *arena, Error *error) {
  Buffer bytes = {0};
  const Json *json =
      load(file, &bytes, error) ? parse_object(buffer_text(&bytes), arena, error) : NULL;
  buffer_free(&bytes);
  if (!json) error_wrap(error, "%s", file_label(file));
  return json;
}

static bool join_keys(const Json *keys, Buffer *name, Error *error) {
  if (!json_is(keys, JSON_ARRAY)) return malformed(error, "a leaf has no keys");
  name->size = 0;
  for (const Json *item = json_first(keys); item; item = item->next) {
    Text key = json_text(json_get(item, "key"));
    if (!key.data) return malformed(error, "a leaf has a key that is not text");
    buffer_add_text(name, key);
    if (item->next) buffer_add_byte(name, '.');
  }
  return buffer_ok(name, error);
}

// entry: {"key_metadata": [{"key": ...}, ...], "value_metadata": {"value_type": ..., ...}}
static bool add_leaf(const Json *entry, Buffer *name, Arena *arena, Leaves *leaves, Error *error) {
  static const char *const array_types[] = {"jax.Array", "np.ndarray", NULL};
  const Json *value = json_get(entry, "value_metadata");
  Text type = json_text(json_get(value, "value_type"));
  if (!type.data) return malformed(error, "a leaf has no type");
  Leaf leaf = {0};
  const Json *is_skipped = json_get(value, "skip_deserialize");
  if (json_is(is_skipped, JSON_BOOLEAN)) leaf.is_packed = is_skipped->boolean;
  // MessagePack has numbers of its own, which are not arrays.
  bool is_stored_number = text_is(type, "scalar") && !leaf.is_packed;
  if (!is_stored_number && !text_is_any(type, array_types)) return true;
  if (!join_keys(json_get(entry, "key_metadata"), name, error)) return false;
  return arena_text(arena, buffer_text(name), &leaf.name, error) &&
         APPEND(arena, *leaves, leaf, error);
}

bool record_list_leaves(const Json *tree_record, Arena *arena, Leaves *leaves, Error *error) {
  const Json *tree = json_get(tree_record, "tree_metadata");
  Buffer name = {0};
  bool ok = json_is(tree, JSON_OBJECT) || malformed(error, "it describes no tree");
  for (const Json *entry = json_first(tree); ok && entry; entry = entry->next)
    ok = add_leaf(entry, &name, arena, leaves, error);
  buffer_free(&name);
  return ok || fail_within(error, "its " TREE_RECORD);
}
