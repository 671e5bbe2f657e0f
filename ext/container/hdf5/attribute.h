// The attributes of an object that hold text. They live in the file's scratch arena.
#pragma once

#include "container/hdf5/object.h"

typedef LIST(Text) Texts;

typedef struct {
  NameIndex by_name; // to a place among the object's messages
  const Hdf5Object *object;
  Hdf5 *file;
} Hdf5Attributes;

bool hdf5_list_attributes(Hdf5 *file, const Hdf5Object *object, Hdf5Attributes *attributes,
                          Error *error);
// Adds the attribute's strings: none if it is absent, or holds something else.
bool hdf5_attribute_texts(const Hdf5Attributes *attributes, const char *name, Texts *texts,
                          Error *error);
// `data` is NULL unless the attribute is one string.
bool hdf5_attribute_text(const Hdf5Attributes *attributes, const char *name, Text *text,
                         Error *error);
