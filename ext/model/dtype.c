#include "model/dtype.h"

#include <stdio.h>

#define NUMBER(text, of_kind, width, code) \
  .name = (text), .kind = (of_kind), .size = ((width) + 7) / 8, .block = 1, .bits = (width), \
  .npy = (code)
#define FLOAT(text, width, code, mantissa, exponent_bias, special_values) \
  NUMBER(text, KIND_FLOAT, width, code), .mantissa_bits = (mantissa), .bias = (exponent_bias), \
                                         .specials = (special_values)
#define BLOCK(text, elements, bytes) \
  .name = (text), .kind = KIND_BLOCK, .size = (bytes), .block = (elements)
#define HALVES(offset, count) .halves_at = (offset), .n_halves = (count)

const Dtype dtypes[N_DTYPES] = {
    [FLOAT64] = {FLOAT("float64", 64, "<f8", 52, 1023, SPECIALS_IEEE)},
    [FLOAT32] = {FLOAT("float32", 32, "<f4", 23, 127, SPECIALS_IEEE)},
    [FLOAT16] = {FLOAT("float16", 16, "<f2", 10, 15, SPECIALS_IEEE)},
    [BFLOAT16] = {FLOAT("bfloat16", 16, NULL, 7, 127, SPECIALS_IEEE)},
    [FLOAT8_E5M2] = {FLOAT("float8_e5m2", 8, NULL, 2, 15, SPECIALS_IEEE)},
    [FLOAT8_E4M3FN] = {FLOAT("float8_e4m3fn", 8, NULL, 3, 7, SPECIALS_TOP_NAN)},
    [FLOAT8_E4M3FNUZ] = {FLOAT("float8_e4m3fnuz", 8, NULL, 3, 8, SPECIALS_NEGATIVE_NAN)},
    [FLOAT8_E4M3B11FNUZ] = {FLOAT("float8_e4m3b11fnuz", 8, NULL, 3, 11, SPECIALS_NEGATIVE_NAN)},
    [FLOAT8_E5M2FNUZ] = {FLOAT("float8_e5m2fnuz", 8, NULL, 2, 16, SPECIALS_NEGATIVE_NAN)},
    [FLOAT8_E8M0FNU] = {FLOAT("float8_e8m0fnu", 8, NULL, 0, 127, SPECIALS_TOP_NAN)},
    [FLOAT4_E2M1FN] = {FLOAT("float4_e2m1fn", 4, NULL, 1, 1, SPECIALS_NONE)},
    [INT64] = {NUMBER("int64", KIND_SIGNED, 64, "<i8")},
    [INT32] = {NUMBER("int32", KIND_SIGNED, 32, "<i4")},
    [INT16] = {NUMBER("int16", KIND_SIGNED, 16, "<i2")},
    [INT8] = {NUMBER("int8", KIND_SIGNED, 8, "|i1")},
    [INT4] = {NUMBER("int4", KIND_SIGNED, 4, NULL)},
    [INT2] = {NUMBER("int2", KIND_SIGNED, 2, NULL)},
    [UINT64] = {NUMBER("uint64", KIND_UNSIGNED, 64, "<u8")},
    [UINT32] = {NUMBER("uint32", KIND_UNSIGNED, 32, "<u4")},
    [UINT16] = {NUMBER("uint16", KIND_UNSIGNED, 16, "<u2")},
    [UINT8] = {NUMBER("uint8", KIND_UNSIGNED, 8, "|u1")},
    [UINT4] = {NUMBER("uint4", KIND_UNSIGNED, 4, NULL)},
    [UINT2] = {NUMBER("uint2", KIND_UNSIGNED, 2, NULL)},
    [QINT32] = {NUMBER("qint32", KIND_SIGNED, 32, NULL)},
    [QINT16] = {NUMBER("qint16", KIND_SIGNED, 16, NULL)},
    [QINT8] = {NUMBER("qint8", KIND_SIGNED, 8, NULL)},
    [QUINT16] = {NUMBER("quint16", KIND_UNSIGNED, 16, NULL)},
    [QUINT8] = {NUMBER("quint8", KIND_UNSIGNED, 8, NULL)},
    [QUINT4X2] = {NUMBER("quint4x2", KIND_UNSIGNED, 4, NULL)},
    [QUINT2X4] = {NUMBER("quint2x4", KIND_UNSIGNED, 2, NULL)},
    [QINT64] = {NUMBER("qint64", KIND_SIGNED, 64, NULL)},
    [QINT4] = {NUMBER("qint4", KIND_SIGNED, 4, NULL)},
    [QINT2] = {NUMBER("qint2", KIND_SIGNED, 2, NULL)},
    [QUINT4] = {NUMBER("quint4", KIND_UNSIGNED, 4, NULL)},
    [BOOL] = {NUMBER("bool", KIND_BOOL, 1, "|b1")},
    [COMPLEX128] = {NUMBER("complex128", KIND_COMPLEX, 128, "<c16"), .part = DTYPE(FLOAT64)},
    [COMPLEX64] = {NUMBER("complex64", KIND_COMPLEX, 64, "<c8"), .part = DTYPE(FLOAT32)},
    [COMPLEX32] = {NUMBER("complex32", KIND_COMPLEX, 32, NULL), .part = DTYPE(FLOAT16)},
    [STRING] = {.name = "string", .kind = KIND_STRING, .size = sizeof(StringRef), .block = 1},
    [VARIANT] = {.name = "variant", .kind = KIND_OPAQUE, .block = 1},
    [RESOURCE] = {.name = "resource", .kind = KIND_OPAQUE, .block = 1},
    [FLOAT6_E2M3FN] = {BLOCK("float6_e2m3fn", 4, 3)},
    [FLOAT6_E3M2FN] = {BLOCK("float6_e3m2fn", 4, 3)},
    [Q4_0] = {BLOCK("q4_0", 32, 18), HALVES(0, 1)},
    [Q4_1] = {BLOCK("q4_1", 32, 20), HALVES(0, 2)},
    [Q5_0] = {BLOCK("q5_0", 32, 22)},
    [Q5_1] = {BLOCK("q5_1", 32, 24)},
    [Q8_0] = {BLOCK("q8_0", 32, 34), HALVES(0, 1)},
    [Q8_1] = {BLOCK("q8_1", 32, 36)},
    [Q2_K] = {BLOCK("q2_k", 256, 84), HALVES(80, 2)},
    [Q3_K] = {BLOCK("q3_k", 256, 110), HALVES(108, 1)},
    [Q4_K] = {BLOCK("q4_k", 256, 144), HALVES(0, 2)},
    [Q5_K] = {BLOCK("q5_k", 256, 176), HALVES(0, 2)},
    [Q6_K] = {BLOCK("q6_k", 256, 210), HALVES(208, 1)},
    [Q8_K] = {BLOCK("q8_k", 256, 292)},
    [IQ1_S] = {BLOCK("iq1_s", 256, 50)},
    [IQ1_M] = {BLOCK("iq1_m", 256, 56)},
    [IQ2_XXS] = {BLOCK("iq2_xxs", 256, 66)},
    [IQ2_XS] = {BLOCK("iq2_xs", 256, 74)},
    [IQ2_S] = {BLOCK("iq2_s", 256, 82)},
    [IQ3_XXS] = {BLOCK("iq3_xxs", 256, 98)},
    [IQ3_S] = {BLOCK("iq3_s", 256, 110)},
    [IQ4_NL] = {BLOCK("iq4_nl", 32, 18)},
    [IQ4_XS] = {BLOCK("iq4_xs", 256, 136)},
    [TQ1_0] = {BLOCK("tq1_0", 256, 54)},
    [TQ2_0] = {BLOCK("tq2_0", 256, 66)},
    [MXFP4] = {BLOCK("mxfp4", 32, 17)},
    [NVFP4] = {BLOCK("nvfp4", 64, 36)},
    [Q1_0] = {BLOCK("q1_0", 128, 18)},
    [Q2_0] = {BLOCK("q2_0", 64, 18)},
};

const Dtype *dtype_named(Text name) {
  for (size_t i = 0; i < N_DTYPES; i++)
    if (text_is(name, dtypes[i].name)) return &dtypes[i];
  return NULL;
}

static const struct {
  const char *spelling;
  DtypeId dtype;
} other_spellings[] = {
    {"f64", FLOAT64},
    {"fp64", FLOAT64},
    {"double", FLOAT64},
    {"f32", FLOAT32},
    {"fp32", FLOAT32},
    {"float", FLOAT32},
    {"f16", FLOAT16},
    {"fp16", FLOAT16},
    {"half", FLOAT16},
    {"bf16", BFLOAT16},
    {"f8_e4m3", FLOAT8_E4M3FN},
    {"f8_e5m2", FLOAT8_E5M2},
    {"i64", INT64},
    {"long", INT64},
    {"i32", INT32},
    {"int", INT32},
    {"i16", INT16},
    {"short", INT16},
    {"i8", INT8},
    {"u64", UINT64},
    {"u32", UINT32},
    {"u16", UINT16},
    {"u8", UINT8},
    {"boolean", BOOL},
    {"c64", COMPLEX64},
    {"str", STRING},
};

static const Dtype *likely_meant(Text name) {
  char lower[32] = {0};
  name = text_trim(name);
  if (name.size >= sizeof lower) return NULL;
  for (size_t i = 0; i < name.size; i++) lower[i] = (char)lower_case(name.data[i]);
  Text bare = {lower, name.size};
  static const char *const prefixes[] = {"torch.", "tf.", "np.", "numpy.", "dt_"};
  for (size_t i = 0; i < COUNT(prefixes); i++) text_take(&bare, prefixes[i]);
  for (size_t i = 0; i < COUNT(other_spellings); i++)
    if (text_is(bare, other_spellings[i].spelling)) return DTYPE(other_spellings[i].dtype);
  return dtype_named(bare);
}

const Dtype *dtype_parse(Text name, Error *error) {
  const Dtype *dtype = dtype_named(name), *meant = dtype ? NULL : likely_meant(name);
  if (meant)
    error_set(error, FAULT_USAGE, "the dtype '%s' is spelt '%s'", shown(name).text, meant->name);
  else if (!dtype)
    error_set(error, FAULT_USAGE,
              "'%s' is not a dtype; they are spelt like 'float32', 'bfloat16', 'int64' and 'q4_k'",
              shown(name).text);
  return dtype;
}

const Dtype *dtype_unknown(Arena *arena, Text label, Error *error) {
  Dtype *dtype = NEW(arena, Dtype, 1, error);
  const char *name = dtype ? arena_printf(arena, error, "unknown(%s)", shown(label).text) : NULL;
  if (!name) return NULL;
  *dtype = (Dtype){.name = name, .kind = KIND_OPAQUE, .block = 1};
  return dtype;
}

const Dtype *dtype_unknown_number(Arena *arena, int64_t number, Error *error) {
  char label[24];
  snprintf(label, sizeof label, "%" PRId64, number);
  return dtype_unknown(arena, text_of(label), error);
}

// NumPy's text, dates and durations have codes such as "<U3", "<M8[s]" and "<m8[s]".
static bool is_numpy_text_or_time(Text label) {
  bool has_order = text_take(&label, "<") || text_take(&label, ">") || text_take(&label, "|");
  return has_order && label.size > 0 && strchr("USMm", label.data[0]);
}

bool dtype_may_hold_numbers(const Dtype *dtype) {
  if (dtype == DTYPE(STRING) || dtype == DTYPE(VARIANT) || dtype == DTYPE(RESOURCE)) return false;
  Text label = text_of(dtype->name);
  return !text_take(&label, "unknown(") || !is_numpy_text_or_time(label);
}
