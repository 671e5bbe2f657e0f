// The ways in which libraries store a quantized weight as several tensors. A new one is a line in
// table.c, and a function in layouts.c that describes it with the steps of draft.h.
#pragma once

#include "model/checkpoint.h"

// What a part is for.
typedef enum {
  CODES,
  SCALES,
  ZERO_POINTS,
  GROUP_INDEX,
  DIVISOR,
  CODEBOOK,
  LAYOUT, // it holds the shape, or other settings
  NESTED_SCALES,
  NESTED_CODEBOOK,
  N_PARTS,
} Part;

enum { MOST_OTHER_PARTS = 6 };

// NULL for those that are absent.
typedef struct {
  Tensor *of[N_PARTS];
  Tensor *others[MOST_OTHER_PARTS];
} Parts;

struct Draft;

// The names are endings, which all follow one stem.
typedef struct Scheme {
  const char *name;
  Text mark; // the name of the part that tells of it
  const char *weight;
  const char *parts[N_PARTS];
  const char *const *others; // that give no values of the weight, such as its inputs' scales
  // Optional. Whether the parts are of this scheme. The codes are there.
  bool (*fits)(const Parts *parts);
  const char *const *methods; // that a config may name it by
  // NULL if it is only recognised.
  bool (*describe)(struct Draft *draft, Error *error);
} Scheme;

// Leaves the stem and the ending in `name`.
bool spell_part(Buffer *name, Text stem, const char *ending, Error *error);
// In an indexed checkpoint. `name` is room to work in.
bool scheme_find_parts(const Scheme *scheme, const Checkpoint *checkpoint, Text stem, Buffer *name,
                       Parts *parts, Error *error);
