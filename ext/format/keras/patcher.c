#include "format/keras/patcher.h"

#include "format/zip_patch.h"

// Keras picks its loader by these, in this order.
static const char *telling_suffix(const char *path) {
  static const char *const suffixes[] = {".keras", ".weights.h5", ".h5", ".hdf5"};
  for (size_t i = 0; i < COUNT(suffixes); i++)
    if (text_ends_folded(text_of(path), suffixes[i])) return suffixes[min_u64(i, 2)];
  return NULL;
}

static bool plan(PatchJob *job, PatchFile *file, Error *error) {
  const char *old = telling_suffix(file->source->path), *new = telling_suffix(file->path);
  if (old && new &&old != new)
    return misuse(error, "Keras goes by a file's suffix, so its copy's name must end in %s too",
                  old);
  const ZipArchive *archive = patch_find_archive(job, file);
  if (archive) return patch_plan_zip(job, file, archive, error);
  return patch_plan_in_place(job, file, error);
}

const Patcher keras_patcher = {.plan = plan};
