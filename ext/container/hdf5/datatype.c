#include "container/hdf5/datatype.h"

enum {
  CLASS_INTEGER,
  CLASS_FLOAT,
  CLASS_TIME,
  CLASS_STRING,
  CLASS_BITS,
  CLASS_OPAQUE,
  CLASS_COMPOUND,
  CLASS_REFERENCE,
  CLASS_ENUM,
  CLASS_SEQUENCE,
  CLASS_ARRAY,
  CLASS_COMPLEX,
  N_CLASSES,
};

static const char *const class_names[N_CLASSES] = {"integer",  "float",    "time",     "string",
                                                   "bitfield", "opaque",   "compound", "reference",
                                                   "enum",     "sequence", "array",    "complex"};

// What a type's flags mean depends on its class.
enum {
  IS_BIG_ENDIAN = 0x01,
  IS_SIGNED = 0x08,
  FLOAT_FORM = 0x70, // the normalization, and whether it is a VAX's
  FLOAT_FORM_IEEE = 0x20,
  SEQUENCE_KIND = 0x0f,
  SEQUENCE_OF_TEXT = 1,
  COMPLEX_FORM = 0x07,
  COMPLEX_FORM_USUAL = 1, // real and imaginary, of one type
  MEMBER_COUNT = 0xffff,
};

enum { NEWEST_TYPE_VERSION = 5, SPACE_HAS_LARGEST = 1, NULL_SPACE = 2 };

typedef struct {
  uint64_t class_number, version, flags, size;
} TypeHead;

static TypeHead take_head(Fields *body) {
  uint64_t first = fields_number(body, 1);
  TypeHead head = {.class_number = first & 0xf, .version = first >> 4};
  head.flags = fields_number(body, 3);
  head.size = fields_number(body, 4);
  return head;
}

static bool take_float_layout(TypeHead head, Fields *body, Hdf5Type *type) {
  uint64_t sign_at = head.flags >> 8 & 0xff;
  uint64_t exponent_at = fields_number(body, 1);
  uint64_t exponent_bits = fields_number(body, 1);
  uint64_t mantissa_at = fields_number(body, 1);
  type->mantissa_bits = (unsigned)fields_number(body, 1);
  type->bias = fields_number(body, 4);
  if ((head.flags & FLOAT_FORM) != FLOAT_FORM_IEEE || sign_at != 8 * head.size - 1) return false;
  return mantissa_at == 0 && exponent_at == type->mantissa_bits &&
         exponent_at + exponent_bits == sign_at;
}

// An integer or a float that uses all of its bits. Anything else is HDF5_OTHER.
static Hdf5Type take_number(TypeHead head, Fields *body) {
  Hdf5Type type = {.size = head.size, .is_big_endian = head.flags & IS_BIG_ENDIAN};
  bool is_float = head.class_number == CLASS_FLOAT;
  if (!is_float && head.class_number != CLASS_INTEGER && head.class_number != CLASS_BITS)
    return type;
  uint64_t first_bit = fields_number(body, 2);
  uint64_t n_bits = fields_number(body, 2);
  if (first_bit != 0 || n_bits != 8 * head.size) return type;
  if (!is_float)
    type.kind = head.flags & IS_SIGNED ? HDF5_SIGNED : HDF5_UNSIGNED;
  else if (take_float_layout(head, body, &type))
    type.kind = HDF5_FLOAT;
  return type;
}

static Hdf5Type take_inner_number(Fields *body) {
  TypeHead head = take_head(body);
  return take_number(head, body);
}

static Text take_member_name(TypeHead head, Fields *body) {
  Text name = text_before_nul(body->rest);
  fields_skip(body, head.version < 3 ? padded_to_8(name.size + 1) : name.size + 1);
  return name;
}

// h5py stores a bool as an enum of two. Other enums are taken for their integers.
static Hdf5Type take_enum(TypeHead head, Fields *body) {
  Hdf5Type type = take_inner_number(body);
  if (type.size != head.size) return (Hdf5Type){0};
  if (head.size != 1 || (head.flags & MEMBER_COUNT) != 2) return type;
  Text first = take_member_name(head, body);
  Text second = take_member_name(head, body);
  bool are_0_and_1 = text_equal(fields_text(body, 2), TEXT("\0\1"));
  if (are_0_and_1 && text_is(first, "FALSE") && text_is(second, "TRUE")) type.kind = HDF5_BOOL;
  return type;
}

static Hdf5Type complex_of(TypeHead head, Hdf5Type part) {
  bool is_pair = part.kind == HDF5_FLOAT && head.size == 2 * part.size;
  part.kind = is_pair ? HDF5_COMPLEX : HDF5_OTHER;
  return part;
}

// The kind is HDF5_OTHER unless the member is a number of that name, at that offset.
static Hdf5Type take_member(TypeHead head, Fields *body, const char *name, uint64_t offset) {
  enum { OLD_ARRAY_BYTES = 28 };
  if (!text_is(take_member_name(head, body), name)) return (Hdf5Type){0};
  if (fields_number(body, head.version < 3 ? 4 : bytes_to_hold(head.size)) != offset)
    return (Hdf5Type){0};
  if (head.version == 1) fields_skip(body, OLD_ARRAY_BYTES);
  return take_inner_number(body);
}

// h5py stores a complex number as a record of "r" and "i".
static Hdf5Type take_compound(TypeHead head, Fields *body) {
  if ((head.flags & MEMBER_COUNT) != 2) return (Hdf5Type){0};
  Hdf5Type real = take_member(head, body, "r", 0);
  if (real.kind != HDF5_FLOAT) return (Hdf5Type){0};
  Hdf5Type imaginary = take_member(head, body, "i", real.size);
  bool is_same_float = imaginary.kind == HDF5_FLOAT && imaginary.size == real.size &&
                       imaginary.mantissa_bits == real.mantissa_bits;
  if (!is_same_float || imaginary.is_big_endian != real.is_big_endian) return (Hdf5Type){0};
  return complex_of(head, real);
}

static Hdf5Type take_type(TypeHead head, Fields *body) {
  switch (head.class_number) {
  case CLASS_STRING: return (Hdf5Type){.kind = HDF5_FIXED_TEXT};
  case CLASS_OPAQUE: return (Hdf5Type){.kind = HDF5_OPAQUE};
  case CLASS_COMPOUND: return take_compound(head, body);
  case CLASS_ENUM: return take_enum(head, body);
  case CLASS_SEQUENCE:
    if ((head.flags & SEQUENCE_KIND) != SEQUENCE_OF_TEXT) return (Hdf5Type){0};
    return (Hdf5Type){.kind = HDF5_VARIABLE_TEXT};
  case CLASS_COMPLEX:
    if ((head.flags & COMPLEX_FORM) != COMPLEX_FORM_USUAL) return (Hdf5Type){0};
    return complex_of(head, take_inner_number(body));
  default: return take_number(head, body);
  }
}

bool hdf5_parse_type(Fields body, Hdf5Type *type, Error *error) {
  TypeHead head = take_head(&body);
  if (head.version == 0 || head.version > NEWEST_TYPE_VERSION)
    return hdf5_fail_version("datatype", head.version, error);
  if (head.class_number >= N_CLASSES || head.size == 0)
    return malformed(error, "it has an impossible HDF5 datatype");
  *type = take_type(head, &body);
  type->label = class_names[head.class_number];
  type->size = head.size;
  return fields_ok(&body, "datatype", error);
}

bool hdf5_parse_space(const Hdf5 *file, Fields body, Hdf5Space *space, Error *error) {
  uint64_t version = fields_number(&body, 1);
  if (version != 1 && version != 2) return hdf5_fail_version("dataspace", version, error);
  *space = (Hdf5Space){.rank = (int)fields_number(&body, 1), .elements = 1};
  if (space->rank > MAX_RANK)
    return fail(error, FAULT_LIMIT, "its rank is over the limit of %d", MAX_RANK);
  uint64_t flags = fields_number(&body, 1);
  uint64_t kind = fields_number(&body, 1);
  if (version == 1) fields_skip(&body, 4);
  for (int axis = 0; axis < space->rank; axis++) {
    uint64_t size = hdf5_take_length(file, &body);
    if (size > INT64_MAX) return malformed(error, "it has an axis of an impossible size");
    space->dims[axis] = (int64_t)size;
    space->largest[axis] = size;
    space->elements = multiply_capped(space->elements, size);
  }
  for (int axis = 0; flags & SPACE_HAS_LARGEST && axis < space->rank; axis++) {
    uint64_t largest = fields_number_or_none(&body, file->length_bytes);
    if (largest < space->largest[axis] && !body.is_overrun)
      return malformed(error, "it has an axis that is longer than its own maximum");
    space->largest[axis] = largest;
  }
  if (version == 2 && kind == NULL_SPACE) *space = (Hdf5Space){.rank = 1};
  return fields_ok(&body, "dataspace", error);
}
