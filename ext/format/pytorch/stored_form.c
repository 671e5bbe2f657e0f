#include "format/pytorch/stored_form.h"

static bool has_only_own_bytes(const Tensor *part) {
  if (part->flaw || part->is_undecoded || part->quantization || part->dtype->size == 0)
    return false;
  return part->pieces->size == dtype_bytes(part->dtype, part->elements);
}

static void describe_part(Buffer *form, const Tensor *part) {
  const Encoding *encoding = &part->pieces->encoding;
  buffer_printf(form, " %s %d%d%d", part->dtype->name, encoding->is_big_endian,
                encoding->negates_real, encoding->negates_imaginary);
  shape_write(form, part->shape);
  if (encoding->strides) shape_write(form, (Shape){part->shape.rank, encoding->strides});
}

// TorchScript gives a layout's number, and torch.save a call with its name.
static void describe_layout(Buffer *form, const Pickled *layout) {
  if (pickled_is(layout, PICKLE_INT))
    buffer_add_decimal(form, layout->integer);
  else if (pickled_is(layout, PICKLE_OBJECT))
    buffer_printf(form, "%s", shown(pickled_text(pickled_item(layout->arguments, 0))).text);
}

bool torch_set_stored_form(Tensor *tensor, const Pickled *layout, const Tensor *const *parts,
                           size_t count, Error *error) {
  for (size_t i = 0; i < count; i++)
    if (!has_only_own_bytes(parts[i])) return true;
  Buffer form = {0};
  describe_layout(&form, layout);
  for (size_t i = 0; i < count; i++) describe_part(&form, parts[i]);
  Text kept = {0};
  bool ok = buffer_ok(&form, error) &&
            arena_text(&tensor->owner->arena, buffer_text(&form), &kept, error);
  buffer_free(&form);
  tensor->stored_form = kept.data;
  return ok;
}
