// The `metadata` of a distributed checkpoint. Each record is a pickle, so all of them are opened.
#include "format/pytorch/distributed_record.h"
#include "format/pytorch/load.h"
#include "model/globals.h"

typedef struct {
  Json *values;
  NameIndex globals;
  bool is_abridged;
} Gathered;

static bool gather_value(const Opened *opened, Text name, Gathered *gathered, Error *error) {
  enum { MOST_BYTES = 64 * MIB };
  Arena *arena = gathered->values->children.arena;
  if (arena->size > MOST_BYTES) {
    gathered->is_abridged = true;
    return true;
  }
  Json *own = json_new(arena, json_object(), error);
  if (!own || !torch_add_metadata(opened->checkpoint, own, error)) return false;
  if (json_get(own, "abridged")) gathered->is_abridged = true;
  return json_put_at(gathered->values, name, *json_get(own, "values"), error) != NULL;
}

static bool gather(const Record *record, Gathered *gathered, Error *error) {
  Arena *arena = gathered->values->children.arena;
  Opened opened;
  bool ok = record_open(record, &opened, error) &&
            globals_add(&gathered->globals, arena, torch_globals(opened.checkpoint), error);
  if (ok && record->value_name.data)
    ok = gather_value(&opened, record->value_name, gathered, error);
  record_close(&opened);
  return ok || record_blame(record, error);
}

static bool put_if_recorded(Json *object, const char *key, Text text, Error *error) {
  return !text.data || json_put(object, key, json_string(text), error);
}

bool distributed_add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  const Distributed *state = checkpoint->state;
  if (!state) return true;
  if (!put_if_recorded(object, "version", state->version, error)) return false;
  if (!put_if_recorded(object, "save_id", state->save_id, error)) return false;
  Gathered gathered = {.values = json_put(object, "values", json_object(), error)};
  if (!gathered.values) return false;
  if (!globals_add(&gathered.globals, object->children.arena, &state->globals, error)) return false;
  for (size_t i = 0; i < state->n_records; i++)
    if (!gather(&state->records[i], &gathered, error)) return false;
  if (gathered.is_abridged && !json_put(object, "abridged", json_boolean(true), error))
    return false;
  return globals_put(&gathered.globals, object, error);
}
