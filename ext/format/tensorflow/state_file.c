#include "format/tensorflow/state_file.h"

#include "checkpoint.pb-c.h"
#include "container/prototext.h"

static bool parse(File *file, Arena *arena, Text *latest, Error *error) {
  const ProtobufCMessageDescriptor *type = &tf__checkpoint_state__descriptor;
  Buffer binary = {0};
  const Tf__CheckpointState *state = NULL;
  if (prototext_to_binary(file, type, &binary, error))
    state = message_unpack(buffer_text(&binary), type, arena, error);
  buffer_free(&binary);
  if (!state) return fail_within(error, "%s", file->path);
  *latest = bytes_text(state->model_checkpoint_path);
  return true;
}

static bool read_latest(File *file, Arena *arena, Text *latest, Error *error) {
  Probe probe;
  // Whoever opens the file as a checkpoint will say what is wrong with it.
  if (!probe_file(&probe, file, error))
    return !error_is_fatal(error) && error->fault != FAULT_UNREADABLE;
  bool is_state;
  if (!prototext_starts(file, probe.head, &tf__checkpoint_state__descriptor, &is_state, error))
    return false;
  return !is_state || parse(file, arena, latest, error);
}

bool state_file_read(Snapshot *snapshot, const char *path, Arena *arena, Text *latest,
                     Error *error) {
  File file;
  file_init(&file, snapshot, path);
  *latest = (Text){0};
  bool ok = !file_is_regular(&file) || read_latest(&file, arena, latest, error);
  file_close(&file);
  return ok;
}

Text state_file_base(Text recorded) {
  Text name = path_base(recorded);
  const char *backslash = memrchr(name.data, '\\', name.size);
  return backslash ? text_from(name, (size_t)(backslash - name.data) + 1) : name;
}

static bool read_pointer(Finder *finder, const char *path, PointerTarget *target, Error *error) {
  if (!state_file_read(finder->snapshot, path, finder->arena, &target->path, error)) return false;
  if (target->path.data) target->name = state_file_base(target->path);
  return true;
}

const Format state_file_format = {
    .name = "state file",
    .pointer = &(const PointerFiles){STATE_FILE_NAME, read_pointer},
};
