// TensorFlow.js's model.json and its groupN-shardNofN.bin. It is recognised, so as to say so.
#include "model/format.h"

#define MANIFEST_NAME "model.json"

extern const Format tfjs_format;

static Match probe(const Probe *probe) {
  static const char *const marks[] = {"\"modelTopology\"", "\"weightsManifest\"", "\"graph-model\"",
                                      "\"layers-model\""};
  Text text = text_trim(text_without_bom(probe->head));
  if (!text_take(&text, "{") || !text_starts(text_trim(text), "\"")) return MATCH_NO;
  for (size_t i = 0; i < COUNT(marks); i++)
    if (text_contains(probe->head, marks[i])) return MATCH_CERTAIN;
  return MATCH_NO;
}

static bool is_shard_name(Text name) {
  static const char *const words[] = {"group", "-shard", "of"};
  uint64_t number;
  for (size_t i = 0; i < COUNT(words); i++)
    if (!text_take(&name, words[i]) || !text_take_number(&name, &number)) return false;
  return name.size == 0 || text_is(name, ".bin");
}

static bool check_is_manifest(Snapshot *snapshot, const char *path, bool *is_manifest,
                              Error *error) {
  Probe head;
  bool was_read = probe_path(&head, snapshot, path, error);
  *is_manifest = was_read && probe(&head) == MATCH_CERTAIN;
  return was_read || !error_is_fatal(error);
}

// A shard has no header, so only its name tells. All of a model's files get one answer.
static bool claim(Finder *finder, Text path, Location *location, Error *error) {
  bool is_shard = is_shard_name(path_base(path));
  if (!is_shard && !text_is(path_base(path), MANIFEST_NAME)) return true;
  if (snapshot_kind(finder->snapshot, path, "") != PATH_FILE) return true;
  Text folder = text_head(path, path.size - path_base(path).size);
  const char *name = path_with(finder->arena, folder, MANIFEST_NAME, error);
  bool has_manifest;
  if (!name || !check_is_manifest(finder->snapshot, name, &has_manifest, error)) return false;
  if (!has_manifest && !is_shard) return true;
  if (!has_manifest) name = path_with(finder->arena, path, "", error);
  *location = (Location){name, name, &tfjs_format};
  return name;
}

static bool refuse(Checkpoint *checkpoint, Extent *whole, Error *error) {
  (void)checkpoint;
  (void)whole;
  return fail(error, FAULT_UNSUPPORTED,
              "it is part of a TensorFlow.js model: that format is not read");
}

const Format tfjs_format = {.name = "tfjs", .claim = claim, .probe = probe, .open = refuse};
