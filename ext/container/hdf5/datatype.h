// The messages that give the type and the shape of a dataset or an attribute.
#pragma once

#include "base/bounds.h"
#include "container/hdf5/file.h"

typedef enum {
  HDF5_OTHER, // `label` says what
  HDF5_SIGNED,
  HDF5_UNSIGNED,
  HDF5_BOOL,
  HDF5_FLOAT,
  HDF5_COMPLEX,
  HDF5_OPAQUE,
  HDF5_FIXED_TEXT,
  HDF5_VARIABLE_TEXT,
} Hdf5Kind;

typedef struct {
  Hdf5Kind kind;
  const char *label; // the name of its class
  uint64_t size;     // of an element, as stored
  bool is_big_endian;
  // Of a float, or each part of a complex number. It is laid out as IEEE 754's are.
  unsigned mantissa_bits;
  uint64_t bias;
} Hdf5Type;

bool hdf5_parse_type(Fields body, Hdf5Type *type, Error *error);

#define HDF5_UNLIMITED UINT64_MAX

// A null dataspace, which holds nothing, is given as one axis of size 0.
typedef struct {
  int rank;
  int64_t dims[MAX_RANK];
  uint64_t largest[MAX_RANK]; // to which each axis may grow
  uint64_t elements;          // saturates
} Hdf5Space;

bool hdf5_parse_space(const Hdf5 *file, Fields body, Hdf5Space *space, Error *error);
