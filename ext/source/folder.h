// Which checkpoints a folder means.
#pragma once

#include "source/search.h"

typedef enum {
  FOLDER_MEANS_ONE,     // the model that its framework would load
  FOLDER_MEANS_ALL,     // those directly in it, and each subfolder that is one
  FOLDER_MEANS_BENEATH, // those at any depth
  FOLDER_MEANS_AUDIT,   // the same, and the saves that never finished
} FolderMeaning;

static inline bool reaches_beneath(FolderMeaning meaning) {
  return meaning == FOLDER_MEANS_BENEATH || meaning == FOLDER_MEANS_AUDIT;
}

typedef struct {
  Locations locations;
  // It was to mean one, and these are only what the user could choose from.
  bool is_unsettled;
} FolderAnswer;

// Finds none in a folder that has none.
bool locate_in_folder(Finder *finder, const char *folder, FolderMeaning meaning,
                      FolderAnswer *answer, Error *error);
