// A tensor's description, and where its values lie. Formats fill these in; ext/read/ reads them.
#pragma once

#include "io/extent.h"
#include "model/dtype.h"
#include "model/layout.h"

typedef struct Checkpoint Checkpoint;
typedef struct Tensor Tensor;
typedef struct Piece Piece;

typedef struct {
  Tensor **items; // borrowed
  size_t count;
} TensorList;

#define UNKNOWN_SIZE UINT64_MAX

typedef enum { ROLE_UNSET, ROLE_MODEL, ROLE_OPTIMIZER, ROLE_COPY, ROLE_OTHER } Role;

// The part of its tensor that a piece holds.
typedef struct {
  const int64_t *start; // NULL: the origin
  const int64_t *dims;
  uint64_t whole_axes; // a bit for each axis that is stored as "all of it"
} Region;

typedef enum {
  ENCODING_RAW,     // elements back to back
  ENCODING_FIELD,   // a protobuf message, with the values in its repeated `field`
  ENCODING_STRINGS, // a varint length for each string, `string_gap` bytes, then all the strings
  // 32-bit numbers: a count, then where in the piece each string starts, and where the last ends
  ENCODING_STRING_OFFSETS,
} EncodingKind;

// How a piece's bytes give its elements. All zeros means little-endian and row-major.
typedef struct {
  const int64_t *strides; // in elements, for a view of the stored values; NULL: row-major
  uint8_t kind;           // an EncodingKind
  uint8_t field, wire_type, string_gap;
  bool is_big_endian;
  bool is_packed; // elements narrower than a byte share one, the first in the low bits
  bool fills;     // the last value repeats to fill the shape, and a surplus is dropped
  bool negates_real, negates_imaginary;
} Encoding;

// What ext/read/ has learnt of a piece. No format touches it.
typedef struct {
  bool is_prepared;
  atomic_bool was_read;
  uint64_t stored; // elements present
  struct Mark *marks;
} PieceState;

// One stored box of a tensor.
struct Piece {
  Region region;
  Encoding encoding;

  Extent *extent;
  uint64_t offset, size; // within the extent
  uint32_t crc;          // as the file records it for this piece alone
  bool has_crc;
  bool shares_sum;       // its extent holds all the checkpoint's tensors, under one checksum
  bool is_slice;         // an index lists it apart from its tensor, even if it is all of that
  bool is_in_header;     // it lies within a record that may have a checksum of its own
  bool has_late_crc;     // only `locate` finds it, so a ref goes by the file instead
  bool has_rough_offset; // the extent's offset is only a lower bound until `locate` has run
  // Finishes the description on first use, where that means reading more of the file.
  bool (*locate)(Tensor *tensor, Piece *piece, Error *error);
  void *locator;

  PieceState state;
};

// How a tensor is computed from others, when it is read.
typedef struct {
  const struct Operation *operation;
  Tensor **inputs;
  size_t n_inputs;
  const void *state;  // the operation's own; it never changes
  bool only_reorders; // it has just its one input's elements, in some order
  Tensor *origin;     // the stored tensor whose variable this still is, if any
} Derivation;

// A scale or a zero point: a vector with one for each channel, or one number for all, or their sum.
typedef struct {
  Tensor *vector; // of real numbers
  double number;
} Coefficient;

enum { NO_AXIS = -1 };

// How the integers of a tensor that carries its own scale give its real values, which are
// (integer - zero_point) * scale. The channels are groups of indices along one axis.
typedef struct {
  Coefficient scale, zero_point;
  int axis;               // NO_AXIS if there is one channel
  uint64_t group;         // indices to a channel
  uint64_t first_channel; // in the vectors; a slice may leave some out
  // Joining or reshaping has left its channels along no one axis, so that only `real` holds.
  bool is_irregular;
  Tensor *real; // the real values, in float32; it is in no listing

  // The rest is only for the codes of an Assembly, whose coefficients all fit float32.

  // The indices to a channel on every axis, in place of `group`. A coefficient of the codes' rank
  // is then a grid. One of another rank is for channels that lie along one axis.
  const int64_t *block;
  Tensor *group_index; // int32: the channel of each index along `axis`, in place of its block
  Tensor *codebook;    // the number that each code stands for
  Coefficient divisor; // one for all the scales; none if it is the number 0
} Quantization;

// Damage that was seen while listing, and is reported when it matters.
typedef struct {
  Fault fault;
  const char *message;
  Text tensor;
  bool spoils_listing;
  File *shard; // the one that could not be listed, if that is the flaw
} Flaw;

static inline bool fail_with_flaw(Error *error, const Flaw *flaw) {
  return fail(error, flaw->fault, "%s", flaw->message);
}

struct Tensor {
  Text name;
  const Dtype *dtype;
  Shape shape;
  uint64_t elements;
  uint64_t bytes; // the `bytes` column; UNKNOWN_SIZE if the listing doesn't tell
  Checkpoint *owner;
  Piece *pieces;
  uint32_t n_pieces;
  uint32_t occurrence; // earlier tensors of the same name
  const Derivation *derivation;
  Quantization *quantization; // NULL unless it carries a scale beside its elements
  const Flaw *flaw;
  const char *withheld; // why asking for its `data` is an error, though nothing is wrong with it
  // With no values to give, it is still known by its pieces' bytes if they are exactly its own.
  // This then says how they are laid out: two tensors that agree in it can be compared.
  const char *stored_form;
  const Tensor *original;    // if the format gives it the role of a copy, the earlier tensor
  struct Assembly *assembly; // that it is a part of, or the whole of; use tensor_assembly
  struct Variable *variable;
  const struct SlotRecord *slot; // if it is an optimizer's state that names its parameter
  uint8_t role;                  // a Role, if the format itself records one
  bool is_undecoded;             // sparse, say: the dtype is known but the values can't be given
  bool is_bare_part; // of a quantized weight that has no assembly, and so no real values
  bool is_share;     // of a tensor that is spread over ranks: what this one saved
  bool is_lasting;   // it lives as long as its owner, unlike one that is made for a single read
  bool is_grid;      // its pieces are chunks, which are cheapest to read one by one

  // Kept by ext/read/, which sets them as it prepares the tensor.
  bool is_prepared;
  bool is_sequential;     // it is far cheaper to read from front to back, on one thread
  bool is_reordered;      // it, or something that it comes from, has an `order`
  uint32_t chunk;         // as in Cost
  uint32_t buffer_bytes;  // as in Cost, with those of its inputs
  const AxisOrder *order; // as in Cost; NULL if that is row-major
  struct Stage *stage;
  struct Partition *partition;
  const char *hash;
};

static inline bool tensor_has_values(const Tensor *tensor) {
  return tensor->dtype->kind != KIND_OPAQUE && !tensor->is_undecoded;
}

// What to read for the numbers that it stands for, where `data` and `hash` read the tensor itself.
static inline Tensor *tensor_real(Tensor *tensor) {
  return tensor->quantization ? tensor->quantization->real : tensor;
}

static inline Shape piece_shape(const Tensor *tensor, const Piece *piece) {
  return (Shape){tensor->shape.rank, piece->region.dims};
}

static inline int64_t piece_start(const Piece *piece, int axis) {
  return piece->region.start ? piece->region.start[axis] : 0;
}

// One piece as a tensor of its own. It borrows from the whole.
static inline Tensor piece_as_tensor(const Tensor *whole, Piece *piece) {
  Tensor alone = {.name = whole->name,
                  .dtype = whole->dtype,
                  .shape = piece_shape(whole, piece),
                  .owner = whole->owner,
                  .pieces = piece,
                  .n_pieces = 1};
  alone.elements = shape_elements(alone.shape);
  bool is_sized = whole->dtype->kind != KIND_STRING;
  alone.bytes = is_sized ? dtype_bytes(whole->dtype, alone.elements) : UNKNOWN_SIZE;
  return alone;
}

// The stored tensor whose variable this one holds, or NULL.
static inline Tensor *tensor_origin(Tensor *tensor) {
  return tensor->derivation ? tensor->derivation->origin : tensor;
}
