// Element types, under the names that users see.
#pragma once

#include "base/arena.h"

typedef enum {
  KIND_FLOAT,
  KIND_SIGNED,
  KIND_UNSIGNED,
  KIND_BOOL,
  KIND_COMPLEX,
  KIND_BLOCK, // several elements to a block of bytes
  KIND_STRING,
  KIND_OPAQUE, // listed, but with no values to give
} Kind;

// What a float format does with the patterns that IEEE 754 gives to NaN and infinity.
typedef enum {
  SPECIALS_IEEE,
  SPECIALS_TOP_NAN,      // no infinity; all ones is NaN
  SPECIALS_NEGATIVE_NAN, // no infinity; negative zero is NaN
  SPECIALS_NONE,
} Specials;

typedef struct Dtype {
  const char *name;
  Kind kind;
  unsigned size;   // bytes of an element, or of a block, as read
  unsigned block;  // elements in `size` bytes
  unsigned bits;   // that count, in a number
  const char *npy; // NumPy's code for it, if NumPy has it
  unsigned mantissa_bits;
  int bias;
  Specials specials;
  const struct Dtype *part;     // of a complex number
  unsigned halves_at, n_halves; // a block's float16 fields, where its byte order is defined
} Dtype;

// clang-format off
typedef enum {
  FLOAT64, FLOAT32, FLOAT16, BFLOAT16, FLOAT8_E5M2, FLOAT8_E4M3FN, FLOAT8_E4M3FNUZ,
  FLOAT8_E4M3B11FNUZ, FLOAT8_E5M2FNUZ, FLOAT8_E8M0FNU, FLOAT4_E2M1FN, INT64, INT32, INT16, INT8,
  INT4, INT2, UINT64, UINT32, UINT16, UINT8, UINT4, UINT2, QINT32, QINT16, QINT8, QUINT16, QUINT8,
  QUINT4X2, QUINT2X4, QINT64, QINT4, QINT2, QUINT4,
  BOOL, COMPLEX128, COMPLEX64, COMPLEX32, STRING, VARIANT, RESOURCE, FLOAT6_E2M3FN, FLOAT6_E3M2FN,
  Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q8_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, Q8_K, IQ1_S, IQ1_M, IQ2_XXS,
  IQ2_XS, IQ2_S, IQ3_XXS, IQ3_S, IQ4_NL, IQ4_XS, TQ1_0, TQ2_0, MXFP4, NVFP4,
  Q1_0, Q2_0, N_DTYPES,
} DtypeId;
// clang-format on

extern const Dtype dtypes[N_DTYPES];
#define DTYPE(id) (&dtypes[id])

// A string tensor's element, as read: where its bytes are. So strings are sliced, joined and
// transposed like numbers.
typedef struct {
  struct Extent *extent;
  uint64_t offset, size;
} StringRef;

const Dtype *dtype_named(Text name);
// As dtype_named, but another spelling is an error that gives ours.
const Dtype *dtype_parse(Text name, Error *error);
// "unknown(label)".
const Dtype *dtype_unknown(Arena *arena, Text label, Error *error);
const Dtype *dtype_unknown_number(Arena *arena, int64_t number, Error *error);
// False only where it is known to hold something else, such as text.
bool dtype_may_hold_numbers(const Dtype *dtype);

static inline bool dtype_equal(const Dtype *a, const Dtype *b) {
  return a == b || strcmp(a->name, b->name) == 0;
}

static inline bool dtype_is_integer(const Dtype *dtype) {
  return dtype->kind == KIND_SIGNED || dtype->kind == KIND_UNSIGNED || dtype->kind == KIND_BOOL;
}

static inline bool dtype_is_number(const Dtype *dtype) { return dtype->kind <= KIND_COMPLEX; }

// The float6 types are blocks only in that their elements share bytes.
static inline bool dtype_has_scaled_blocks(const Dtype *dtype) {
  return dtype->kind == KIND_BLOCK && dtype != DTYPE(FLOAT6_E2M3FN) &&
         dtype != DTYPE(FLOAT6_E3M2FN);
}

static inline uint64_t dtype_bytes(const Dtype *dtype, uint64_t elements) {
  return (dtype->block > 1 ? elements / dtype->block : elements) * dtype->size;
}
