#include "format/huggingface/names.h"

#include "format/shard_name.h"
#include "model/format.h"

#define DIFFUSERS_STEM "diffusion_pytorch_model"

// Best first. An adapter is loaded onto a model, so a folder that has both means the model.
static const struct {
  const char *stem, *suffix;
} kinds[] = {
    {"model", ".safetensors"},
    {DIFFUSERS_STEM, ".safetensors"},
    {"pytorch_model", ".bin"},
    {DIFFUSERS_STEM, ".bin"},
    {"tf_model", ".h5"},
    {"flax_model", ".msgpack"},
    {"diffusion_flax_model", ".msgpack"},
    {"adapter_model", ".safetensors"},
    {"adapter_model", ".bin"},
};

// What a name adds to its kind's stem and suffix.
typedef struct {
  bool is_index, is_variant;
  bool is_unindexed; // shards that the loader would need an index for
} Form;

bool is_loaded_before_single_file(Text index_name) {
  return text_starts(index_name, DIFFUSERS_STEM ".");
}

bool is_companion_name(Text name) {
  static const char *const endings[] = {".json",  ".txt",      ".md", ".jinja",
                                        ".model", ".tiktoken", ".py"};
  if (text_starts(name, ".")) return true;
  for (size_t i = 0; i < COUNT(endings); i++)
    if (text_ends(name, endings[i])) return !text_contains(name, ".index.");
  return false;
}

// Takes ".fp16" off the start of `rest`, unless the ending is all that is there.
static bool take_variant(Text *rest, const char *ending) {
  if (text_starts(*rest, ending) || rest->size < 2) return false;
  if (rest->data[0] != '.' || !is_letter(rest->data[1])) return false;
  const char *next = memchr(rest->data + 1, '.', rest->size - 1);
  if (next) *rest = text_from(*rest, (size_t)(next - rest->data));
  return next;
}

// A variant stands before the suffix, or in an index's name before ".json".
static bool parse_form(Text rest, const char *suffix, Form *form) {
  form->is_variant |= take_variant(&rest, suffix);
  if (!text_take(&rest, suffix)) return false;
  form->is_index = text_take(&rest, ".index");
  if (!form->is_index) return rest.size == 0;
  form->is_variant |= take_variant(&rest, ".json");
  return text_is(rest, ".json");
}

// Leaves what follows the stem, and the shard's numbers if it has them.
static bool take_stem(Text *name, const char *stem, Form *form) {
  ShardName shard;
  form->is_unindexed = shard_name_parse(*name, &shard);
  if (!form->is_unindexed) return text_take(name, stem);
  *name = shard.ending;
  if (!text_take(&shard.before, stem)) return false;
  form->is_variant = text_starts(shard.before, ".");
  // One of several shards is not the model.
  bool is_whole = text_is(shard.digits, "*") || shard.count == 1;
  return is_whole && (form->is_variant || text_is(shard.before, "-"));
}

unsigned pretrained_rank(Text name) {
  for (unsigned kind = 0; kind < COUNT(kinds); kind++) {
    Text rest = name;
    Form form = {0};
    if (!take_stem(&rest, kinds[kind].stem, &form)) continue;
    if (!parse_form(rest, kinds[kind].suffix, &form)) continue;
    // A variant is loaded only on request, so any plain name comes before it.
    unsigned rank = 2U * form.is_unindexed + form.is_variant;
    rank = rank * (unsigned)COUNT(kinds) + kind;
    return rank * 2 + (form.is_index != is_loaded_before_single_file(name));
  }
  return NOT_PRETRAINED;
}

static bool is_usual_name(Text name) { return pretrained_rank(name) != NOT_PRETRAINED; }

static unsigned rank_of(const Location *location) {
  return pretrained_rank(path_base(text_of(location->name)));
}

static bool choose(Finder *finder, Text folder, Locations *candidates, Error *error) {
  (void)error;
  // A diffusers pipeline is its subfolders, whatever lies beside them.
  if (snapshot_kind(finder->snapshot, folder, "/" PIPELINE_INDEX) == PATH_FILE)
    candidates->count = 0;
  uint64_t best = NOT_PRETRAINED;
  for (size_t i = 0; i < candidates->count; i++)
    best = min_u64(best, rank_of(&candidates->items[i]));
  size_t n_kept = 0;
  for (size_t i = 0; i < candidates->count; i++)
    if (rank_of(&candidates->items[i]) == best) candidates->items[n_kept++] = candidates->items[i];
  candidates->count = n_kept;
  return true;
}

// It has no files of its own, and only picks among those of other formats.
const Format pretrained_format = {
    .name = "pretrained",
    .choose = choose,
    .is_usual_name = is_usual_name,
};
