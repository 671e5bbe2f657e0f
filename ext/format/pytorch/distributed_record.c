#include "format/pytorch/distributed_record.h"

#include "format/pytorch/container.h"

void record_close(Opened *opened) {
  Checkpoint *checkpoint = opened->checkpoint;
  // Their file outlives them.
  for (size_t i = 0; checkpoint && i < checkpoint->archives.count; i++) {
    ZipArchive *archive = &checkpoint->archives.items[i];
    for (size_t j = 0; j < archive->n_members; j++) extent_release(&archive->members[j].extent);
  }
  checkpoint_release(checkpoint);
}

bool record_open(const Record *record, Opened *opened, Error *error) {
  *opened = (Opened){.range = record->range};
  Extent *range = &opened->range;
  if (!file_holds(range->file, range->offset, range->size, error)) return false;
  opened->checkpoint = checkpoint_new(record->owner->checkpoint->snapshot, "its zip", error);
  if (!opened->checkpoint) return false;
  if (torch_open_zip(opened->checkpoint, range, error)) return true;
  // The file has all of the record, and the index says that it is a zip.
  if (error->fault == FAULT_TRUNCATED || error->fault == FAULT_NOT_CHECKPOINT)
    return malformed(error, "it is no whole zip from torch.save: the file is damaged, or is from "
                            "another save than the index");
  return false;
}

bool record_blame(const Record *record, Error *error) {
  const Extent *range = &record->range;
  if (error_is_fatal(error)) return false;
  error->blamed = false;
  bool names_file = text_starts(text_of(error->message), range->file->path);
  if (!names_file) error_wrap(error, "%s, at offset %" PRIu64, range->file->path, range->offset);
  if (record->value_name.data) error_wrap(error, "value '%s'", shown(record->value_name).text);
  return false;
}

bool record_verify(const Opened *opened, const Extent *spared, Error *error) {
  const ZipArchive *archive = &opened->checkpoint->archives.items[0];
  for (size_t i = 0; i < archive->n_members; i++) {
    ZipMember *member = &archive->members[i];
    if (!zip_locate(member, error)) return false;
    if (&member->extent != spared && !extent_verify(&member->extent, error)) return false;
  }
  return true;
}

bool distributed_verify_record(void *record, Error *error) {
  Opened opened;
  bool ok = record_open(record, &opened, error) && record_verify(&opened, NULL, error);
  record_close(&opened);
  return ok || record_blame(record, error);
}
