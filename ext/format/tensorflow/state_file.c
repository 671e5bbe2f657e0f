#include "format/tensorflow/state_file.h"

#include "checkpoint.pb-c.h"
#include "container/prototext.h"

static bool read_latest(File *file, Arena *arena, Text *latest, Error *error) {
  Probe probe;
  // Whoever opens the file as a checkpoint will say what is wrong with it.
  if (!probe_file(&probe, file, error))
    return !error_is_fatal(error) && error->fault != FAULT_UNREADABLE;
  if (!prototext_starts(probe.head, &tf__checkpoint_state__descriptor)) return true;
  Buffer binary = {0};
  const Tf__CheckpointState *state =
      prototext_to_binary(file, &tf__checkpoint_state__descriptor, &binary, error)
          ? message_unpack(buffer_text(&binary), &tf__checkpoint_state__descriptor, arena, error)
          : NULL;
  buffer_free(&binary);
  if (!state) return fail_within(error, "%s", file->path);
  *latest = bytes_text(state->model_checkpoint_path);
  return true;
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
