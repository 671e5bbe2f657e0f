// Requests to one bucket, signed as its settings say.
#pragma once

#include "remote/bucket/address.h"
#include "remote/bucket/listing.h"
#include "remote/fetch.h"

// Borrows the bucket.
Service bucket_service(Bucket *bucket);

// These are for the connection's thread. Told that the bucket is in another region, they put that
// in the bucket and ask once more. What they give lives in `arena`. The caller puts the path in
// front of an error. It has ENOENT for a missing key, and is a denial if sound credentials lack
// the right.
bool bucket_list(Client *client, Bucket *bucket, ListingQuery query, Arena *arena,
                 ListingPage *page, Error *error);
bool bucket_head(Client *client, Bucket *bucket, Text key, Arena *arena, ListedKey *object,
                 Error *error);
