// A quantizer is one of
//
//   (torch.per_tensor_affine, scale, zero_point)
//   (torch.per_channel_affine[_float_qparams], scales, zero_points, axis)
//
// The scales and zero points are tensors, or in the oldest files lists.
#include "format/pytorch/quantized.h"

#include "ops/quantization.h"

enum { QUANTIZER_SCHEME, QUANTIZER_SCALE, QUANTIZER_ZERO_POINT, QUANTIZER_AXIS };

static bool read_number(const Pickled *value, double *number, Error *error) {
  if (pickled_is(value, PICKLE_FLOAT))
    *number = value->real;
  else if (pickled_is(value, PICKLE_INT))
    *number = (double)value->integer;
  else
    return malformed(error, "its scale or zero point is not a number");
  return true;
}

static Tensor *vector_of_list(Checkpoint *checkpoint, Text name, const Pickled *list,
                              Error *error) {
  size_t count = list->items.count;
  double *numbers = NEW(&checkpoint->arena, double, count, error);
  File *memory = numbers ? NEW(&checkpoint->arena, File, 1, error) : NULL;
  if (!memory) return NULL;
  for (size_t i = 0; i < count; i++)
    if (!read_number(list->items.items[i], &numbers[i], error)) return NULL;
  Text bytes = {(const char *)numbers, count * sizeof *numbers};
  file_init_memory(memory, checkpoint->snapshot->storage, NULL, bytes);

  Shape shape = {1, &(int64_t){(int64_t)count}};
  Tensor *vector = checkpoint_add_tensor(checkpoint, name, DTYPE(FLOAT64), shape, error);
  if (!vector) return NULL;
  checkpoint_keep_tensors(checkpoint, checkpoint->tensors.count - 1);
  return tensor_add_range(vector, memory, 0, bytes.size, error) ? vector : NULL;
}

static bool read_channels(TorchFile *torch, const Tensor *tensor, const Pickled *quantizer,
                          VectorReader *read_vector, Quantization *quantization, Error *error) {
  uint64_t axis;
  if (!pickled_count(pickled_item(quantizer, QUANTIZER_AXIS), &axis) ||
      axis >= (uint64_t)tensor->shape.rank)
    return malformed(error, "its scales lie along none of its axes");
  quantization->axis = (int)axis;
  Coefficient *coefficients[] = {&quantization->scale, &quantization->zero_point};
  for (size_t i = 0; i < COUNT(coefficients); i++) {
    const Pickled *value = pickled_item(quantizer, QUANTIZER_SCALE + i);
    coefficients[i]->vector = pickled_is(value, PICKLE_LIST)
                                  ? vector_of_list(torch->checkpoint, tensor->name, value, error)
                                  : read_vector(torch, tensor->name, value, error);
    if (!coefficients[i]->vector) return false;
  }
  return true;
}

static bool read_one_scale(const Pickled *quantizer, Quantization *quantization, Error *error) {
  const Pickled *scale = pickled_item(quantizer, QUANTIZER_SCALE);
  const Pickled *zero_point = pickled_item(quantizer, QUANTIZER_ZERO_POINT);
  return read_number(scale, &quantization->scale.number, error) &&
         read_number(zero_point, &quantization->zero_point.number, error);
}

bool torch_read_quantizer(TorchFile *torch, Tensor *tensor, const Pickled *quantizer,
                          VectorReader *read_vector, Error *error) {
  if (!tensor_has_values(tensor)) return true;
  Quantization quantization = {.axis = NO_AXIS, .group = 1};
  Text scheme = pickled_last_word(pickled_item(quantizer, QUANTIZER_SCHEME));
  bool ok;
  if (text_is(scheme, "per_tensor_affine"))
    ok = read_one_scale(quantizer, &quantization, error);
  else if (text_starts(scheme, "per_channel_affine"))
    ok = read_channels(torch, tensor, quantizer, read_vector, &quantization, error);
  else
    ok = fail(error, FAULT_UNSUPPORTED, "its scheme of quantization, '%s', is not known",
              shown(scheme).text);
  return ok && tensor_set_quantization(tensor, quantization, error);
}
