#include "adapter/base_model.h"

#include "adapter/settings.h"
#include "model/config.h"

#define HEAD "lm_head.weight"

static bool is_token_table(const Tensor *tensor) {
  static const char *const names[] = {"embed_tokens.weight", "wte.weight", "word_embeddings.weight",
                                      "shared.weight", "tokens_embed.weight"};
  for (size_t i = 0; i < COUNT(names); i++) {
    Text rest = tensor->name;
    if (text_drop(&rest, names[i]) && (rest.size == 0 || text_ends(rest, "."))) return true;
  }
  return false;
}

// transformers leaves a setting out of config.json where it has its default, and a tied head out of
// the weights.
static void find_tie(BaseModel *model) {
  const Checkpoint *checkpoint = model->checkpoint;
  Tensor *head = checkpoint_find(checkpoint, TEXT(HEAD));
  const Json *setting = json_get(model->config, "tie_word_embeddings");
  bool is_tied = setting ? setting_is_true(setting) : model->config && !head;
  Tensor *table = NULL;
  for (size_t i = 0; i < checkpoint->tensors.count; i++) {
    Tensor *tensor = checkpoint->tensors.items[i];
    if (!is_token_table(tensor)) continue;
    if (table) return;
    table = tensor;
  }
  if (!is_tied || !table) return;
  model->tied_table = table;
  model->tied_head = head;
}

bool base_model_init(BaseModel *model, Checkpoint *checkpoint, Error *error) {
  *model = (BaseModel){.checkpoint = checkpoint};
  if (!checkpoint_index(checkpoint, error)) return false;
  if (!checkpoint_config(checkpoint, &model->config, error)) return false;
  model->type = json_text(json_get(model->config, "model_type"));
  find_tie(model);
  return true;
}

void base_model_free(BaseModel *model) { buffer_free(&model->name); }

// A model with a head keeps the rest under a prefix, which transformers adds or drops as it loads.
static bool find_prefixed(BaseModel *model, Text prefix, Text module, const char *ending,
                          Tensor **tensor, Error *error) {
  Buffer *name = &model->name;
  name->size = 0;
  buffer_add_text(name, prefix);
  buffer_add_byte(name, '.');
  buffer_add_text(name, module);
  buffer_add_text(name, text_of(ending));
  if (!buffer_ok(name, error)) return false;
  Text prefixed = buffer_text(name);
  Text exact = text_from(prefixed, prefix.size + 1);
  *tensor = checkpoint_find(model->checkpoint, exact);
  if (!*tensor && text_is(exact, HEAD)) *tensor = model->tied_table;
  if (!*tensor) *tensor = checkpoint_find(model->checkpoint, prefixed);
  size_t size = prefix.size + 1;
  if (!*tensor && exact.size > size && memcmp(exact.data, prefixed.data, size) == 0)
    *tensor = checkpoint_find(model->checkpoint, text_from(exact, size));
  return true;
}

bool base_model_find(BaseModel *model, Text module, const char *ending, Tensor **tensor,
                     Error *error) {
  const Text prefixes[] = {TEXT("model"), TEXT("transformer"), model->type};
  *tensor = NULL;
  for (size_t i = 0; !*tensor && i < COUNT(prefixes) && prefixes[i].data; i++)
    if (!find_prefixed(model, prefixes[i], module, ending, tensor, error)) return false;
  if (*tensor == model->tied_head && *tensor) *tensor = model->tied_table;
  return true;
}

int64_t base_model_layers(const BaseModel *model) {
  const Json *count = json_get(model->config, "num_hidden_layers");
  if (!count) count = json_get(model->config, "n_layer");
  return json_is(count, JSON_INTEGER) ? count->integer : 0;
}

bool base_model_has_conv1d(const BaseModel *model) {
  static const char *const types[] = {"gpt2", "openai-gpt", "imagegpt", "decision_transformer",
                                      NULL};
  return model->type.data && text_is_any(model->type, types);
}
