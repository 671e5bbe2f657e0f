#include "format/pytorch/array.h"

#include <stdio.h>

#include "format/numpy/npy.h"
#include "format/pytorch/bytes.h"
#include "kernel/decode.h"
#include "read/normalize.h"

// An array is a call of _reconstruct, with the state (version, shape, dtype, is_fortran, values).
// The first versions leave out the version, and a subclass may add more. JAX passes that state as
// an argument.
enum { STATE_SHAPE, STATE_DTYPE, STATE_IS_FORTRAN, STATE_VALUES, JAX_STATE = 2 };
// From protocol 5 it may be _frombuffer(values, dtype, shape, "C", "F" or "K"[, order of axes]).
enum { BUFFER_VALUES, BUFFER_DTYPE, BUFFER_SHAPE, BUFFER_ORDER, BUFFER_AXES };
// A dtype is dtype(code or class, ...), with the state (version, byte order, subarray, names, ...).
enum { DTYPE_BYTE_ORDER = 1, DTYPE_FIELD_NAMES = 3 };
// A scalar is scalar(dtype, bytes).
enum { SCALAR_DTYPE, SCALAR_BYTES };

typedef struct {
  const Pickled *shape, *dtype;
  const Pickled *values; // bytes, or a list of objects
  bool is_fortran;
  const Pickled *axes; // if set, the axes as they are stored, in the order that they are meant
} Array;

// NumPy 2 has moved its functions from numpy.core to numpy._core.
static bool is_made_by(const Pickled *value, const char *function) {
  Text maker = pickled_maker(value);
  return text_starts(maker, "numpy.") && text_ends(maker, function);
}

static bool is_from_buffer(const Pickled *value) { return is_made_by(value, "._frombuffer"); }

static bool is_from_jax(const Pickled *value) {
  return text_is(pickled_maker(value), "jax._src.array._reconstruct_array");
}

bool pickled_is_array(const Pickled *value) {
  if (is_made_by(value, "multiarray._reconstruct")) return true;
  return is_made_by(value, "._mareconstruct") || is_from_buffer(value) || is_from_jax(value);
}

static Array parts_of_buffer(const Pickled *arguments) {
  Text order = pickled_text(pickled_item(arguments, BUFFER_ORDER));
  return (Array){.shape = pickled_item(arguments, BUFFER_SHAPE),
                 .dtype = pickled_item(arguments, BUFFER_DTYPE),
                 .values = pickled_item(arguments, BUFFER_VALUES),
                 .is_fortran = text_is(order, "F"),
                 .axes = text_is(order, "K") ? pickled_item(arguments, BUFFER_AXES) : NULL};
}

static bool is_flag(const Pickled *value) {
  return pickled_is(value, PICKLE_BOOL) || pickled_is(value, PICKLE_INT);
}

// All zeros if a subclass has given its state a form of its own.
static Array parts_of_state(const Pickled *state) {
  const Pickled *inner = pickled_item(state, 0);
  if (pickled_is(pickled_item(inner, 1), PICKLE_LIST)) state = inner;
  size_t first = pickled_is(pickled_item(state, 0), PICKLE_INT) ? 1 : 0;
  const Pickled *is_fortran = pickled_item(state, first + STATE_IS_FORTRAN);
  if (!is_flag(is_fortran)) return (Array){0};
  return (Array){.shape = pickled_item(state, first + STATE_SHAPE),
                 .dtype = pickled_item(state, first + STATE_DTYPE),
                 .values = pickled_item(state, first + STATE_VALUES),
                 .is_fortran = is_fortran->integer != 0};
}

static Array parts_of(const Pickled *array) {
  if (is_from_buffer(array)) return parts_of_buffer(array->arguments);
  if (is_from_jax(array)) return parts_of_state(pickled_item(array->arguments, JAX_STATE));
  return parts_of_state(array->state);
}

Pickled *array_contents(const Pickled *array) {
  const Pickled *values = parts_of(array).values;
  if (!values) return array->state;
  return values->kind == PICKLE_LIST ? (Pickled *)values : NULL;
}

typedef struct {
  const Dtype *known; // NULL if it is none of ours
  Text code;          // such as "f4" or "U3"; empty for a class of another library
  Text byte_order;
} PickledDtype;

static PickledDtype read_dtype(const Pickled *dtype) {
  PickledDtype read = {.code = TEXT(""), .byte_order = TEXT("")};
  if (!dtype || !text_is(pickled_maker(dtype), "numpy.dtype")) return read;
  Text byte_order = pickled_text(pickled_item(dtype->state, DTYPE_BYTE_ORDER));
  if (byte_order.size == 1) read.byte_order = byte_order;
  const Pickled *type = pickled_item(dtype->arguments, 0);
  if (pickled_is(type, PICKLE_STRING)) {
    read.code = type->text;
    read.known = npy_known_dtype(read.code);
  } else if (pickled_is(type, PICKLE_GLOBAL) && text_starts(type->text, "ml_dtypes.")) {
    const Dtype *named = dtype_named(pickled_last_word(type));
    if (named && dtype_is_number(named)) read.known = named;
  }
  return read;
}

// An unknown dtype is spelt as in a .npy file.
static const Dtype *dtype_of(Arena *arena, const Pickled *dtype, Error *error) {
  PickledDtype read = read_dtype(dtype);
  if (read.known) return read.known;
  if (!pickled_is(dtype, PICKLE_OBJECT)) return dtype_unknown(arena, TEXT("array"), error);
  if (pickled_is(pickled_item(dtype->state, DTYPE_FIELD_NAMES), PICKLE_LIST))
    return npy_dtype(arena, TEXT("["), error);
  if (text_ends(pickled_maker(dtype), "stringdtype_kwargs"))
    return npy_dtype(arena, TEXT("|T"), error);
  if (read.code.size == 0)
    return dtype_unknown(arena, pickled_last_word(pickled_item(dtype->arguments, 0)), error);
  if (text_starts(read.code, "O")) return npy_dtype(arena, TEXT("|O"), error);
  char descr[32];
  snprintf(descr, sizeof descr, "%s%s", read.byte_order.data, read.code.data);
  return dtype_unknown(arena, text_of(descr), error);
}

// Gives the shape as it is meant, and the order in which its axes are stored.
static bool read_layout(Array array, Numbers *dims, AxisOrder *order, Error *error) {
  Numbers stored, axes;
  if (!torch_read_numbers(array.shape, &stored, error)) return false;
  *dims = stored;
  *order = npy_fortran_order(stored.count);
  if (!array.axes) return true;
  if (!torch_read_numbers(array.axes, &axes, error)) return false;
  bool is_taken[MAX_RANK] = {0};
  for (int axis = 0; axis < stored.count; axis++) {
    int64_t place = axes.count == stored.count ? axes.items[axis] : stored.count;
    if (place >= stored.count || is_taken[place])
      return malformed(error, "the order of its axes doesn't fit its shape");
    is_taken[place] = true;
    dims->items[axis] = stored.items[place];
    order->axes[place] = (uint8_t)axis;
  }
  return true;
}

static bool place_values(TorchFile *torch, Tensor *tensor, const PickledString *bytes,
                         Error *error) {
  Span span;
  if (!torch_locate_bytes(torch, bytes, tensor->bytes, &span, error)) return false;
  Piece *piece = tensor_add_piece(tensor, span.extent, error);
  if (!piece) return false;
  piece->offset = span.offset;
  piece->size = span.size;
  tensor->bytes = span.size;
  return true;
}

static bool describe_values(TorchFile *torch, Tensor *tensor, Array array, const AxisOrder *order,
                            Error *error) {
  const PickledString *bytes = pickled_bytes(array.values);
  if (pickled_is(array.values, PICKLE_LIST)) npy_withhold_objects(tensor);
  if (!bytes) return torch_leave_undecoded(torch, tensor, error);
  if (!place_values(torch, tensor, bytes, error)) return false;
  Piece *piece = tensor->pieces;
  piece->encoding.is_big_endian = text_is(read_dtype(array.dtype).byte_order, ">");
  bool is_row_major = !array.is_fortran && !array.axes;
  return is_row_major || npy_use_order(tensor, piece, order, error);
}

Tensor *array_add_tensor(TorchFile *torch, Text name, const Pickled *value, Error *error) {
  Array array = parts_of(value);
  Numbers dims = {0};
  AxisOrder order = {0};
  if (array.shape && !read_layout(array, &dims, &order, error)) return NULL;
  Checkpoint *checkpoint = torch->checkpoint;
  const Dtype *dtype = dtype_of(&checkpoint->arena, array.dtype, error);
  if (!dtype) return NULL;
  Tensor *tensor = checkpoint_add_tensor(checkpoint, name, dtype, numbers_shape(&dims), error);
  if (!tensor) return NULL;
  if (describe_values(torch, tensor, array, &order, error)) return tensor;
  return tensor_lose_pieces(tensor, error) ? tensor : NULL;
}

static bool read_number(PickledDtype dtype, void *element, NumpyScalar *scalar) {
  Encoding encoding = {.is_big_endian = text_is(dtype.byte_order, ">")};
  normalize_elements(&encoding, dtype.known, 1, element);
  Exact number;
  decode_exact(dtype.known, element, 1, &number);
  if (dtype.known->kind == KIND_FLOAT) {
    scalar->value = (Pickled){.kind = PICKLE_FLOAT, .real = number.real};
    scalar->is_single = dtype.known->bits < 64;
    return true;
  }
  if (!dtype_is_integer(dtype.known) || exact_integer(number) > INT64_MAX) return false;
  PickleKind kind = dtype.known->kind == KIND_BOOL ? PICKLE_BOOL : PICKLE_INT;
  scalar->value = (Pickled){.kind = kind, .integer = (int64_t)exact_integer(number)};
  return true;
}

// From four bytes for each character.
static bool read_characters(Text utf32, bool is_big_endian, NumpyScalar *scalar) {
  size_t size = 0;
  for (size_t at = 0; at + 4 <= utf32.size; at += 4) {
    uint32_t code = (uint32_t)load_le(utf32.data + at, 4);
    if (is_big_endian) code = __builtin_bswap32(code);
    if (code > LAST_CODE_POINT) return false;
    size += utf8_encode(code, scalar->text + size);
  }
  scalar->value = (Pickled){.kind = PICKLE_STRING, .text = {scalar->text, size}};
  return true;
}

bool numpy_read_scalar(const Pickled *value, NumpyScalar *scalar) {
  if (!is_made_by(value, "multiarray.scalar")) return false;
  PickledDtype dtype = read_dtype(pickled_item(value->arguments, SCALAR_DTYPE));
  const PickledString *stored = pickled_bytes(pickled_item(value->arguments, SCALAR_BYTES));
  _Alignas(max_align_t) char bytes[MAX_SCALAR_BYTES];
  size_t size;
  if (!stored || !pickled_bytes_copy(stored, bytes, sizeof bytes, &size)) return false;
  scalar->is_single = false;
  if (dtype.known) return size == dtype.known->size && read_number(dtype, bytes, scalar);
  if (text_starts(dtype.code, "U"))
    return read_characters((Text){bytes, size}, text_is(dtype.byte_order, ">"), scalar);
  memcpy(scalar->text, bytes, size);
  scalar->value = (Pickled){.kind = PICKLE_STRING, .text = {scalar->text, size}};
  return text_starts(dtype.code, "S");
}
