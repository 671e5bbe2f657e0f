#include "analysis/scales.h"

#include <math.h>

#include "base/json.h"
#include "model/format.h"
#include "ops/quantization.h"
#include "ops/schemes/whole.h"
#include "read/read.h"

enum { CHANNELS_AT_ONCE = 1024 };

// A coefficient of one tensor.
typedef struct {
  const Tensor *tensor;
  Coefficient coefficient;
} Series;

static Series scales_of(const Tensor *tensor) {
  return (Series){tensor, tensor->quantization->scale};
}

static Series zero_points_of(const Tensor *tensor) {
  return (Series){tensor, tensor->quantization->zero_point};
}

static bool read_series(Series series, uint64_t first, size_t count, double *out, Error *error) {
  Tensor *vector = series.coefficient.vector;
  if (!workers_proceed(series.tensor->owner->workers, error)) return false;
  if (vector && !tensor_prepare(vector, error)) return false;
  first += series.tensor->quantization->first_channel;
  return coefficient_read(series.coefficient, first, count, out, error);
}

static bool verify_series(Series series, Error *error) {
  Tensor *vector = series.coefficient.vector;
  return !vector || tensor_verify(vector, VERIFY_READ, error);
}

static void write_number(Buffer *out, double number, bool prefers_integer) {
  bool is_integer = prefers_integer && fabs(number) < 0x1p53 && number == floor(number);
  Json value = is_integer ? json_integer((int64_t)number) : json_real(number);
  json_write(out, &value);
}

static bool write_series(Series series, bool prefers_integers, uint64_t limit, Buffer *out,
                         Error *error) {
  bool is_list = series.tensor->quantization->axis != NO_AXIS;
  uint64_t count = tensor_count_channels(series.tensor);
  if (is_list) buffer_add_byte(out, '[');
  for (uint64_t at = 0; at < count; at += CHANNELS_AT_ONCE) {
    double numbers[CHANNELS_AT_ONCE];
    size_t step = min_u64(count - at, CHANNELS_AT_ONCE);
    if (!read_series(series, at, step, numbers, error)) return false;
    for (size_t i = 0; i < step; i++) {
      if (at + i > 0) buffer_add_byte(out, ',');
      write_number(out, numbers[i], prefers_integers);
    }
    if (!buffer_ok(out, error)) return false;
    if (out->size > limit)
      return fail(error, FAULT_LIMIT, "its scales are over SQLite's limit for a value");
  }
  if (is_list) buffer_add_byte(out, ']');
  return verify_series(series, error);
}

static bool describe_affine(const Tensor *tensor, uint64_t limit, Buffer *out, Error *error) {
  const Quantization *quantization = tensor->quantization;
  buffer_add_text(out, TEXT("{\"scheme\":\"affine\""));
  if (!quantization->is_irregular) {
    buffer_add_text(out, TEXT(",\"scale\":"));
    if (!write_series(scales_of(tensor), false, limit, out, error)) return false;
    buffer_add_text(out, TEXT(",\"zero_point\":"));
    if (!write_series(zero_points_of(tensor), true, limit, out, error)) return false;
    if (quantization->axis != NO_AXIS) buffer_printf(out, ",\"axis\":%d", quantization->axis);
    if (quantization->group > 1) buffer_printf(out, ",\"group\":%" PRIu64, quantization->group);
  }
  buffer_add_byte(out, '}');
  return true;
}

static bool put_list(Json *object, const char *key, Shape numbers, Error *error) {
  Json *list = json_put(object, key, json_array(), error);
  for (int i = 0; list && i < numbers.rank; i++)
    if (!json_push(list, json_integer(numbers.dims[i]), error)) return false;
  return list;
}

// In the words of `affine` where they will do: a scale for each index of an axis, or for each group
// of indices along an axis. One for all needs none.
static bool put_block(Json *object, Shape block, Shape shape, Error *error) {
  if (block.rank != shape.rank)
    return json_put(object, "group", json_integer(block.dims[0]), error);
  int n_cut = 0, cut_axis = 0, n_grouped = 0, grouped_axis = 0;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (block.dims[axis] < shape.dims[axis]) {
      n_cut++;
      cut_axis = axis;
    }
    if (block.dims[axis] > 1) {
      n_grouped++;
      grouped_axis = axis;
    }
  }
  if (n_cut == 0) return true;
  if (n_cut == 1 && block.dims[cut_axis] == 1)
    return json_put(object, "axis", json_integer(cut_axis), error);
  if (n_grouped != 1) return put_list(object, "block", block, error);
  return json_put(object, "axis", json_integer(grouped_axis), error) &&
         json_put(object, "group", json_integer(block.dims[grouped_axis]), error);
}

static bool put_assembly(Json *object, const Assembly *assembly, Error *error) {
  const Tensor *whole = assembly->whole;
  if (!json_put(object, "scheme", json_string(text_of(assembly->scheme_name)), error)) return false;
  if (whole->flaw) {
    if (!json_put(object, "error", json_string(text_of(whole->flaw->message)), error)) return false;
  } else {
    if (!json_put(object, "bits", json_integer(assembly->bits), error)) return false;
    if (!put_block(object, assembly->block, whole->shape, error)) return false;
  }
  if (!json_put(object, "weight", json_string(assembly->name), error)) return false;
  Json *parts = json_put(object, "parts", json_array(), error);
  for (size_t i = 0; parts && i < assembly->parts.count; i++)
    if (!json_push(parts, json_string(assembly->parts.items[i]->name), error)) return false;
  return parts;
}

static bool describe_assembly(Assembly *assembly, Buffer *out, Error *error) {
  if (!assembly_whole(assembly, error)) return false;
  Arena scratch = {0};
  Json *object = json_new(&scratch, json_object(), error);
  bool ok = object && put_assembly(object, assembly, error);
  if (ok) json_write(out, object);
  arena_free(&scratch);
  return ok;
}

bool describe_quantization(Tensor *tensor, uint64_t limit, Buffer *out, Error *error) {
  const Dtype *dtype = tensor->dtype;
  Assembly *assembly;
  if (!tensor_assembly(tensor, &assembly, error)) return false;
  if (assembly) return describe_assembly(assembly, out, error);
  if (tensor->is_bare_part) buffer_printf(out, "{\"scheme\":\"%s\"}", tensor->owner->format->name);
  if (tensor->quantization)
    return describe_affine(tensor, limit, out, error) || blame_tensor(tensor, error);
  if (dtype_has_scaled_blocks(dtype))
    buffer_printf(out, "{\"scheme\":\"%s\",\"axis\":%d,\"group\":%u}", dtype->name,
                  tensor->shape.rank - 1, dtype->block);
  return true;
}

static bool compare_series(Series a, Series b, bool *are_equal, Error *error) {
  uint64_t count = tensor_count_channels(a.tensor);
  for (uint64_t at = 0; *are_equal && at < count; at += CHANNELS_AT_ONCE) {
    double numbers[2][CHANNELS_AT_ONCE];
    size_t step = min_u64(count - at, CHANNELS_AT_ONCE);
    if (!read_series(a, at, step, numbers[0], error)) return false;
    if (!read_series(b, at, step, numbers[1], error)) return false;
    *are_equal = memcmp(numbers[0], numbers[1], step * sizeof(double)) == 0;
  }
  return verify_series(a, error) && verify_series(b, error);
}

bool compare_scales(Tensor *a, Tensor *b, bool *are_equal, Error *error) {
  *are_equal = a->quantization->axis == b->quantization->axis &&
               a->quantization->group == b->quantization->group;
  return compare_series(scales_of(a), scales_of(b), are_equal, error) &&
         compare_series(zero_points_of(a), zero_points_of(b), are_equal, error);
}
