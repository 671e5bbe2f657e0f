#include "analysis/emptiness.h"

#include "model/format.h"

static bool is_empty_object(const Json *value) {
  return json_is(value, JSON_OBJECT) && value->count == 0;
}

// A pickle with no tensors holds settings, unless it is, or has, a state dict with nothing in it.
static bool find_if_settings(Checkpoint *checkpoint, bool *is_settings, Error *error) {
  static const char *const state_dicts[] = {"state_dict", "model_state_dict", "model"};
  Arena scratch = {0};
  Json *metadata = json_new(&scratch, json_object(), error);
  bool was_read = metadata && checkpoint->format->add_metadata(checkpoint, metadata, error);
  const Json *values = was_read ? json_get(metadata, "values") : NULL;
  *is_settings = !is_empty_object(values);
  for (size_t i = 0; i < COUNT(state_dicts); i++)
    if (is_empty_object(json_get(values, state_dicts[i]))) *is_settings = false;
  arena_free(&scratch);
  return was_read || !error_is_fatal(error);
}

bool checkpoint_has_weights(Checkpoint *checkpoint, Error *error) {
  if (checkpoint->format->needs_no_weights) return true;
  size_t count = checkpoint->tensors.count;
  for (size_t i = 0; i < count; i++)
    if (checkpoint->tensors.items[i]->elements > 0) return true;
  bool is_lone_array = count == 1 && checkpoint->tensors.items[0]->name.size == 0;
  if (is_lone_array) return true;

  if (count == 0 && checkpoint->format->may_hold_settings) {
    bool is_settings;
    if (!find_if_settings(checkpoint, &is_settings, error)) return false;
    if (is_settings) return true;
  }
  error_set(error, FAULT_EMPTY,
            count ? "none of its tensors has an element" : "it holds no tensors");
  error_blame(error, checkpoint->name, (Text){0});
  return false;
}
