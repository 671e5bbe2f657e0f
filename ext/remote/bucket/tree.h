// The folders that one statement has listed. Each page is asked for once.
//
// Where many folders side by side are listed, as Orbax's arrays and `**` need, all the keys below
// their parent are listed at once instead. For the connection's thread.
#pragma once

#include "remote/bucket/folder.h"

// It starts as zeros.
typedef struct {
  NameIndex by_path; // to places in `folders`
  LIST(struct KnownFolder *) folders;
} BucketTree;

typedef struct {
  BucketTree *tree;
  Arena *arena; // the tree's
  Client *client;
  Bucket bucket;
  size_t root_size; // of "s3://bucket/"
} Lister;

typedef enum { UNTIL_ANY_KEY, UNTIL_THE_END } ListingGoal;

// `path` is a URL in the lister's bucket, and ends in a slash. An error names no path.
const BucketFolder *bucket_tree_list(Lister *lister, Text path, ListingGoal goal, Error *error);
