// A patch whose copy is a folder.
#pragma once

#include "format/patch.h"
#include "write/publish.h"

typedef struct {
  const char *root;   // the base's folder
  bool is_the_models; // all that is in it goes along, and not just the checkpoint's own files
  const Json *config; // keys to merge into its config.json; NULL if none are given
  bool overwrites;
} FolderRequest;

// The patch has the checkpoint's own files so far. The job has the path and the sources.
bool patch_folder(Export *export, const WriteJob *job, PatchJob *patch,
                  const FolderRequest *request, Error *error);
