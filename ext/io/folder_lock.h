// Keeps our writers, in any process, from swapping files in one folder at the same time.
#pragma once

#include "base/workers.h"

// Waits for the lock, and returns a descriptor of the folder; -1 on failure.
int folder_lock(Workers *workers, const char *folder, Error *error);
// Takes -1.
void folder_unlock(int descriptor);
// For readers: waits a little for any writer there, and keeps the next out. `*descriptor` is -1 if
// the folder can't be opened. It fails only if interrupted.
bool folder_lock_shared(Workers *workers, Text folder, int *descriptor, Error *error);
