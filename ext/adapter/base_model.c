#include "adapter/base_model.h"

#include "adapter/settings.h"
#include "model/config.h"
#include "model/variable.h"

#define HEAD HEAD_MODULE ".weight"

static bool is_token_table(const Tensor *tensor) {
  static const char *const names[] = {"embed_tokens.weight",    "wte.weight",
                                      "word_embeddings.weight", "shared.weight",
                                      "tokens_embed.weight",    "embed_in.weight",
                                      "tok_embeddings.weight",  "backbone.embeddings.weight"};
  for (size_t i = 0; i < COUNT(names); i++) {
    Text rest = tensor->name;
    if (text_drop(&rest, names[i]) && (rest.size == 0 || text_ends(rest, "."))) return true;
  }
  return false;
}

// A model that also sees or hears keeps its language model's settings apart.
static const Json *setting_named(const BaseModel *model, const char *key) {
  const Json *setting = json_get(model->config, key);
  return setting ? setting : json_get(json_get(model->config, "text_config"), key);
}

static bool is_multimodal(const BaseModel *model) {
  return json_get(model->config, "text_config") || json_get(model->config, "vision_config");
}

// transformers leaves a setting out of config.json where it has its default, and a tied head out of
// safetensors. In a pickle that head is a copy.
static void find_tie(BaseModel *model) {
  const Checkpoint *checkpoint = model->checkpoint;
  Tensor *head = checkpoint_find(checkpoint, TEXT(HEAD));
  if (!head) head = checkpoint_find(checkpoint, TEXT("language_model." HEAD));
  const Json *setting = setting_named(model, "tie_word_embeddings");
  bool looks_tied = !head || head->original;
  model->is_tied = setting ? setting_is_true(setting) : model->config && looks_tied;
  Tensor *table = NULL;
  for (size_t i = 0; i < checkpoint->tensors.count; i++) {
    Tensor *tensor = checkpoint->tensors.items[i];
    if (!is_token_table(tensor) || tensor->original) continue;
    if (table) return;
    table = tensor;
  }
  if (!model->is_tied || !table) return;
  model->tied_table = table;
  model->tied_head = head;
}

bool base_model_init(BaseModel *model, Checkpoint *checkpoint, Error *error) {
  *model = (BaseModel){.checkpoint = checkpoint};
  if (!checkpoint_index(checkpoint, error) || !checkpoint_load_variables(checkpoint, error))
    return false;
  if (!checkpoint_config(checkpoint, &model->config, error)) return false;
  if (!model->config && !checkpoint_config_is_certain(checkpoint, error)) return false;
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
  if (!*tensor && text_is(exact, HEAD))
    *tensor = model->own_head ? model->own_head : model->tied_table;
  if (!*tensor) *tensor = checkpoint_find(model->checkpoint, prefixed);
  size_t size = prefix.size + 1;
  if (!*tensor && exact.size > size && memcmp(exact.data, prefixed.data, size) == 0) {
    *tensor = checkpoint_find(model->checkpoint, text_from(exact, size));
    model->lacks_prefix |= *tensor != NULL;
  }
  return true;
}

// How names start in a model that transformers has loaded, and in its files.
static const struct {
  const char *loaded, *stored;
  bool is_for_multimodal;
} renamings[] = {
    {"model.language_model.", "language_model.model.", true},
    {"model.language_model.", "language_model.", true},
    {"model.language_model.", "model.", true},
    {"model.vision_tower.", "vision_tower.vision_model.", true},
    {HEAD, "language_model." HEAD, true},
    {"cls.predictions.decoder.bias", "cls.predictions.bias", false},
    {"lm_head.decoder.bias", "lm_head.bias", false},
};

static bool find_renamed(BaseModel *model, Text module, const char *ending, Tensor **tensor,
                         Error *error) {
  Buffer loaded = {0}, *stored = &model->name;
  buffer_add_text(&loaded, module);
  buffer_add_text(&loaded, text_of(ending));
  bool ok = buffer_ok(&loaded, error);
  for (size_t i = 0; ok && !*tensor && i < COUNT(renamings); i++) {
    Text rest = buffer_text(&loaded);
    if (renamings[i].is_for_multimodal && !is_multimodal(model)) continue;
    if (!text_take(&rest, renamings[i].loaded)) continue;
    stored->size = 0;
    buffer_add_text(stored, text_of(renamings[i].stored));
    buffer_add_text(stored, rest);
    ok = buffer_ok(stored, error);
    if (ok) *tensor = checkpoint_find(model->checkpoint, buffer_text(stored));
  }
  buffer_free(&loaded);
  return ok;
}

bool base_model_find(BaseModel *model, Text module, const char *ending, Tensor **tensor,
                     Error *error) {
  const Text prefixes[] = {TEXT("model"), TEXT("transformer"), model->type};
  *tensor = NULL;
  for (size_t i = 0; !*tensor && i < COUNT(prefixes) && prefixes[i].data; i++)
    if (!find_prefixed(model, prefixes[i], module, ending, tensor, error)) return false;
  if (!*tensor && !find_renamed(model, module, ending, tensor, error)) return false;
  if (*tensor == model->tied_head && *tensor) *tensor = model->tied_table;
  return true;
}

bool base_model_may_tie(const BaseModel *model, const Tensor *weight) {
  if (!model->is_tied || !weight) return false;
  if (model->tied_table)
    return weight == model->tied_table || weight->original == model->tied_table;
  const Json *n_tokens = setting_named(model, "vocab_size");
  if (weight->shape.rank != 2 || !json_is(n_tokens, JSON_INTEGER)) return false;
  return weight->shape.dims[0] == n_tokens->integer;
}

// Elsewhere an output layer may have any name.
static bool has_usual_head(const BaseModel *model) {
  static const char *const types[] = {
      "bloom",       "cohere",  "cohere2", "falcon",  "gemma",      "gemma2", "gemma3_text", "gpt2",
      "gpt_bigcode", "gpt_neo", "granite", "llama",   "mistral",    "olmo",   "olmo2",       "opt",
      "phi3",        "qwen2",   "qwen3",   "smollm3", "starcoder2", NULL};
  return model->tied_head || (model->type.data && text_is_any(model->type, types));
}

bool base_model_can_untie(const BaseModel *model, bool is_head_named) {
  if (!model->tied_table) return false;
  // There the setting also ties other tables, or scales the output, or is one of two.
  if (setting_is_true(json_get(model->config, "is_encoder_decoder"))) return false;
  if (is_multimodal(model)) return false;
  return is_head_named || has_usual_head(model);
}

bool base_model_untie(BaseModel *model, Arena *arena, Error *error) {
  Tensor *head = model->tied_head;
  if (!head) {
    head = arena_copy(arena, model->tied_table, sizeof *head, error);
    if (!head) return false;
    head->name = TEXT(HEAD);
  }
  model->own_head = head;
  model->old_table = model->tied_table;
  model->tied_table = model->tied_head = NULL;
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
