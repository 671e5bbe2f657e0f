// A .weights.h5 records no dtype policy, so such a layer is known by its matrix of bytes and the
// floats beside it.
#include "format/keras/quantized.h"

#include "base/buffer.h"
#include "io/path.h"

typedef struct {
  Checkpoint *checkpoint;
  Text group;
  Buffer path; // a failure sticks here
} Layer;

static Tensor *weight_named(Layer *layer, const char *stem, const char *ending) {
  layer->path.size = 0;
  buffer_add_text(&layer->path, layer->group);
  buffer_printf(&layer->path, "/%s%s", stem, ending);
  return checkpoint_find(layer->checkpoint, buffer_text(&layer->path));
}

static bool is_float(const Tensor *tensor) { return tensor && tensor->dtype->kind == KIND_FLOAT; }

static bool may_be_codes(const Tensor *tensor) {
  bool is_bytes = tensor->dtype == DTYPE(INT8) || tensor->dtype == DTYPE(UINT8);
  return is_bytes && tensor->shape.rank >= 2;
}

static void mark(Tensor *tensor) {
  if (tensor) tensor->is_bare_part = true;
}

// The order is codes, bias, scale, zero points, groups. GPTQ and AWQ put the bias first instead.
static void mark_numbered(Layer *layer, Tensor *codes) {
  static const char *const numbers[] = {"0", "1", "2", "3", "4", "5", "6", "7"};
  Tensor *weights[COUNT(numbers)];
  for (size_t i = 0; i < COUNT(numbers); i++) weights[i] = weight_named(layer, numbers[i], "");
  if (codes != weights[0] && codes != weights[1]) return;
  size_t first = codes == weights[0] ? 0 : 1;
  if (!is_float(weights[first + 1])) return;
  if (first == 0 && is_float(weights[2])) weights[1] = NULL;
  for (size_t i = first; i < COUNT(weights); i++) mark(weights[i]);
}

static void mark_named(Layer *layer, Tensor *codes) {
  Text stem = path_base(codes->name);
  text_take(&stem, "quantized_");
  Tensor *scale = weight_named(layer, stem.data, "_scale");
  if (!is_float(scale)) return;
  mark(codes);
  mark(scale);
  mark(weight_named(layer, stem.data, "_zero"));
  mark(weight_named(layer, "g_idx", ""));
}

bool keras_mark_quantized(Checkpoint *checkpoint, Error *error) {
  Layer layer = {.checkpoint = checkpoint};
  bool ok = true;
  for (size_t i = 0; ok && i < checkpoint->tensors.count; i++) {
    Tensor *codes = checkpoint->tensors.items[i];
    if (!may_be_codes(codes)) continue;
    ok = checkpoint_index(checkpoint, error);
    if (!ok) break;
    layer.group = path_folder(codes->name);
    if (text_is(path_base(layer.group), "vars"))
      mark_numbered(&layer, codes);
    else
      mark_named(&layer, codes);
    ok = buffer_ok(&layer.path, error);
  }
  buffer_free(&layer.path);
  return ok;
}
