// The subfolders that are checkpoints, and the latest of them if they are the saves of one run.
#pragma once

#include "source/step.h"

typedef struct {
  const char *path;
  Step step;
  // The one checkpoint that it is, or its items. Among a run's saves, a folder that is neither
  // stands for itself, and fails when it is opened.
  Locations inside;
} Subfolder;

typedef LIST(Subfolder) Subfolders;

bool list_subfolders(Finder *finder, const char *folder, Subfolders *subfolders, Error *error);
// The one with the highest number, if their names differ in nothing else; or NULL.
const Subfolder *latest_of_run(const Subfolders *subfolders);
