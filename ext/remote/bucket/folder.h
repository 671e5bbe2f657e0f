// A bucket has only keys. Those that start with one prefix, up to a slash, stand for a folder.
//
// A name may be both a key and such a prefix. It is then a file, unless the file is empty: some
// tools mark folders so. For the connection's thread.
#pragma once

#include "base/name_index.h"
#include "remote/bucket/bucket.h"

typedef struct {
  Text name;       // ends in a NUL
  bool has_object; // else it is only a prefix
  bool is_prefix;
  ListedKey object; // without its key
} FolderEntry;

// As much of a folder as has been listed. It starts as zeros and a prefix.
typedef struct {
  Text prefix; // empty, or ending in a slash
  LIST(FolderEntry) entries;
  NameIndex by_name;
  bool has_keys; // its own marker counts
  bool is_complete;
  Text next_token;
  size_t n_pages;
} BucketFolder;

// Lists one more page of a folder that is not complete. All that it keeps lives in `arena`.
bool bucket_folder_read_page(BucketFolder *folder, Client *client, Bucket *bucket, Arena *arena,
                             Error *error);
// The key may lie at any depth in it.
bool bucket_folder_add(BucketFolder *folder, ListedKey listed, Arena *arena, Error *error);
const FolderEntry *bucket_folder_find(const BucketFolder *folder, Text name);
// Whether a folder can hold it. A key may have other parts, but no listing leads to them.
bool is_entry_name(Text name);

static inline bool entry_is_file(const FolderEntry *entry) {
  return entry->has_object && (entry->object.size || !entry->is_prefix);
}
