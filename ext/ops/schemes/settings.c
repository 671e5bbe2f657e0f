#include "ops/schemes/settings.h"

#include "model/config.h"

enum { WORD_BITS = 32, MOST_BITS = 8 };

bool checkpoint_quantization_settings(Checkpoint *checkpoint, const Json **settings, Error *error) {
  const Json *config;
  if (!checkpoint_config(checkpoint, &config, error)) return false;
  const Json *places[] = {json_get(config, "quantization_config"),
                          json_get(json_get(config, "text_config"), "quantization_config"),
                          json_get(config, "compression_config")};
  *settings = NULL;
  for (size_t i = 0; i < COUNT(places) && !*settings; i++)
    if (json_is(places[i], JSON_OBJECT)) *settings = places[i];
  if (*settings) return true;
  if (!checkpoint_quantize_config(checkpoint, &config, error)) return false;
  if (json_is(config, JSON_OBJECT)) *settings = config;
  return true;
}

bool setting_allows(const Json *settings, const char *key, const char *word) {
  const Json *value = json_get(settings, key);
  return !value || value->kind == JSON_NULL || text_equal_folded(json_text(value), text_of(word));
}

bool setting_is(const Json *settings, const char *key, bool flag) {
  const Json *value = json_get(settings, key);
  return json_is(value, JSON_BOOLEAN) && value->boolean == flag;
}

static const Json *first_group(const Draft *draft) {
  return json_first(json_get(draft->settings, "config_groups"));
}

static bool check_group_count(const Draft *draft, Error *error) {
  const Json *groups = json_get(draft->settings, "config_groups");
  if (!groups || groups->count <= MAX_CONFIG_GROUPS) return true;
  return fail(error, FAULT_LIMIT, "its config has more groups than the limit of %d",
              MAX_CONFIG_GROUPS);
}

static bool has_bits(const Json *group, unsigned bits) {
  return integer_or(json_get(json_get(group, "weights"), "num_bits"), 0) == bits;
}

static bool allows_bits(const Draft *draft, unsigned bits) {
  for (const Json *group = first_group(draft); group; group = group->next)
    if (has_bits(group, bits)) return true;
  return !first_group(draft);
}

// Codes that don't divide a word have been packed both across words and with bits to spare.
static bool fills_words(uint64_t n_codes, unsigned bits, uint64_t n_words) {
  return divide_up(n_codes, WORD_BITS / bits) == n_words ||
         divide_up(n_codes * bits, WORD_BITS) == n_words;
}

bool choose_bits(Draft *draft, Error *error) {
  if (!check_group_count(draft, error)) return false;
  Shape words = draft->parts.of[CODES]->shape;
  for (unsigned bits = 1; bits <= MOST_BITS; bits++) {
    if (!fills_words((uint64_t)draft->shape.items[1], bits, (uint64_t)words.dims[1])) continue;
    if (!allows_bits(draft, bits)) continue;
    if (draft->bits) return undecoded(error, "no config.json settles how many bits its codes have");
    draft->bits = bits;
  }
  if (draft->bits && words.dims[0] == draft->shape.items[0]) return true;
  return malformed(error, "its weight_packed of shape %s doesn't hold a weight of %s",
                   shape_shown(words).text, shape_shown(numbers_shape(&draft->shape)).text);
}

static bool set_listed_block(Draft *draft, const Json *sizes, Error *error) {
  const Json *rows = json_first(sizes), *columns = rows ? rows->next : NULL;
  return draft_set_block(draft, integer_or(rows, 0), integer_or(columns, 0), error);
}

static bool set_block_of(Draft *draft, const Json *weights, Error *error) {
  Text strategy = json_text(json_get(weights, "strategy"));
  if (!strategy.data) return draft_infer_block(draft, error);
  if (text_is(strategy, "tensor")) return draft_set_block(draft, WHOLE_AXIS, WHOLE_AXIS, error);
  if (text_is(strategy, "channel")) return draft_set_block(draft, 1, WHOLE_AXIS, error);
  if (text_is(strategy, "block"))
    return set_listed_block(draft, json_get(weights, "block_structure"), error);
  if (text_is(strategy, "group") || text_is(strategy, "tensor_group"))
    return draft_set_block(draft, 1, integer_or(json_get(weights, "group_size"), 0), error);
  return undecoded(error, "its strategy, '%s', is not decoded", shown(strategy).text);
}

static bool choose_among_groups(Draft *draft, Error *error) {
  int64_t chosen[MAX_RANK];
  size_t size = (size_t)draft->shape.count * sizeof *chosen;
  bool has_candidate = false, has_chosen = false, may_be_symmetric = false;
  for (const Json *group = first_group(draft); group; group = group->next) {
    const Json *weights = json_get(group, "weights");
    if (!has_bits(group, draft->bits)) continue;
    has_candidate = true;
    if (!set_block_of(draft, weights, error)) return false;
    if (!draft_block_fits(draft)) continue;
    if (has_chosen && memcmp(chosen, draft->block, size) != 0)
      return undecoded(error, "groups of its config with different blocks fit its scales");
    memcpy(chosen, draft->block, size);
    has_chosen = true;
    may_be_symmetric |= !setting_is(weights, "symmetric", false);
  }
  if (!has_candidate)
    return undecoded(error, "no group of its config has weights of %u bits", draft->bits);
  // The last step will say what shape the scales should have.
  if (!has_chosen) return true;
  memcpy(draft->block, chosen, size);
  return may_be_symmetric || draft_need(draft, ZERO_POINTS, NULL, ANY_RANK, error);
}

bool choose_block(Draft *draft, Error *error) {
  if (!draft_need(draft, SCALES, NULL, ANY_RANK, error)) return false;
  if (!check_group_count(draft, error)) return false;
  if (first_group(draft)) return choose_among_groups(draft, error);
  const Json *sizes = json_get(draft->settings, "weight_block_size");
  if (json_is(sizes, JSON_ARRAY)) return set_listed_block(draft, sizes, error);
  return draft_infer_block(draft, error);
}
