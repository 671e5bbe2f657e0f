#include "format/keras/metadata.h"

#include "container/hdf5/attribute.h"

// Python writes NaN and other things that are not JSON. Such a document is given as its text.
static Json *parse_leniently(Text text, Arena *arena, Error *error) {
  Json *value = json_parse(text, arena, error);
  return value || error_is_fatal(error) ? value : json_new(arena, json_string(text), error);
}

static bool put_document(Json *object, const char *key, Text text, Error *error) {
  Json *value = parse_leniently(text, object->children.arena, error);
  return value && json_put(object, key, *value, error);
}

// The old layout keeps them all in attributes of the root.
static bool add_attributes(Hdf5 *file, Json *object, Error *error) {
  static const struct {
    const char *attribute, *key;
    bool is_json;
  } known[] = {{"keras_version", "keras_version", false},
               {"backend", "backend", false},
               {"model_config", "config", true},
               {"training_config", "training_config", true}};
  Hdf5Object root;
  Hdf5Attributes attributes;
  if (!hdf5_read_object(file, file->root, &root, error)) return false;
  if (!hdf5_list_attributes(file, &root, &attributes, error)) return false;
  for (size_t i = 0; i < COUNT(known); i++) {
    Text text;
    if (!hdf5_attribute_text(&attributes, known[i].attribute, &text, error)) return false;
    if (!text.data) continue;
    bool ok = known[i].is_json ? put_document(object, known[i].key, text, error)
                               : json_put(object, known[i].key, json_string(text), error) != NULL;
    if (!ok) return false;
  }
  return true;
}

static Json *read_document(Extent *extent, Arena *arena, Error *error) {
  if (extent->size > MAX_HEADER_BYTES) {
    error_set(error, FAULT_LIMIT, "its config is over the limit of 256 MiB");
    return NULL;
  }
  char *text = NEW(arena, char, extent->size, error);
  if (!text || !extent_read(extent, 0, extent->size, text, error)) return NULL;
  if (!extent_verify(extent, error)) return NULL;
  return parse_leniently((Text){text, extent->size}, arena, error);
}

static bool add_documents(const KerasState *state, Json *object, Error *error) {
  static const char *const facts[] = {"keras_version", "date_saved"};
  Arena *arena = object->children.arena;
  const Json *about = state->about ? read_document(state->about, arena, error) : NULL;
  if (state->about && !about) return false;
  for (size_t i = 0; i < COUNT(facts); i++) {
    Text fact = json_text(json_get(about, facts[i]));
    if (fact.data && !json_put(object, facts[i], json_string(fact), error)) return false;
  }
  const Json *config = read_document(state->config, arena, error);
  return config && json_put(object, "config", *config, error);
}

bool keras_add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  const KerasState *state = checkpoint->state;
  if (!state || !state->weights) return true;
  if (state->config) return add_documents(state, object, error);
  Hdf5 file;
  bool ok = hdf5_open(&file, state->weights, error) && add_attributes(&file, object, error);
  hdf5_close(&file);
  return ok;
}
