// A folder in which transformers' Trainer, or accelerate, has saved its state beside the weights.
// It is one checkpoint. The tensors of each state file are named after that file.
// Under FSDP the weights and the optimizers are subfolders, each a distributed checkpoint.
#include "format/huggingface/names.h"
#include "format/patch.h"
#include "format/shard_index.h"
#include "format/shard_set.h"
#include "model/globals.h"

extern const Format trainer_format, pytorch_format, safetensors_format, distributed_format;

#define FSDP_WEIGHTS "pytorch_model_fsdp_0"

// A file of the checkpoint, or a set of them, as the reader of its own format left it.
typedef struct {
  Text name; // absent for the weights
  const Format *format;
  void *state;
} Part;

typedef LIST(Part) Parts;

static bool has_file(Finder *finder, Text folder, const char *ending) {
  PathKind kind = snapshot_kind(finder->snapshot, folder, ending);
  return kind != PATH_ABSENT && kind != PATH_DENIED && kind != PATH_FOLDER;
}

// training_args.bin is no sign of it, since it goes with every model that a Trainer saves.
static bool has_state(Finder *finder, Text folder) {
  static const char *const signs[] = {
      "/trainer_state.json", "/optimizer.pt",  "/optimizer.bin",   "/scheduler.pt",
      "/scaler.pt",          "/rng_state.pth", "/rng_state_0.pth", "/random_states_0.pkl"};
  for (size_t i = 0; i < COUNT(signs); i++)
    if (has_file(finder, folder, signs[i])) return true;
  return false;
}

// The role of the tensors in the state file of that name, and the name without its suffix.
// ROLE_UNSET for any other file. With several processes or optimizers, the files are numbered.
static Role role_of_file(Text name, Text *stem) {
  static const char *const others[] = {"scheduler", "scaler",        "rng_state", "random_states",
                                       "sampler",   "training_args", NULL};
  static const char *const suffixes[] = {".pt", ".pth", ".bin", NULL};
  *stem = text_head(name, strcspn(name.data, "."));
  Text suffix = text_from(name, stem->size);
  // Any other .pkl, such as a scaler of features, is not from torch.save.
  bool is_accelerates = text_starts(name, "random_states_") && text_is(suffix, ".pkl");
  if (!is_accelerates && !text_is_any(suffix, suffixes)) return ROLE_UNSET;
  Text kind = *stem;
  if (text_drop_digits(&kind).size && !text_drop(&kind, "_")) return ROLE_UNSET;
  if (text_is(kind, "optimizer")) return ROLE_OPTIMIZER;
  return text_is_any(kind, others) ? ROLE_OTHER : ROLE_UNSET;
}

// accelerate numbers the models after the first, as in "model_1.safetensors".
static bool is_further_model(Text name) {
  bool has_suffix = text_drop(&name, ".safetensors") || text_drop(&name, ".bin");
  if (!has_suffix || text_drop_digits(&name).size == 0) return false;
  return text_is(name, "model_") || text_is(name, "pytorch_model_");
}

// "optimizer_0", or a model after the first.
static bool is_state_folder(Text name) {
  if (text_is(name, FSDP_WEIGHTS) || text_drop_digits(&name).size == 0) return false;
  return text_is(name, "optimizer_") || text_is(name, "pytorch_model_fsdp_");
}

// `location->name` is NULL unless the path is a distributed checkpoint.
static bool find_distributed(Finder *finder, const char *path, Location *location, Error *error) {
  FolderClaim claim = {0};
  if (!distributed_format.claim_folder(finder, text_of(path), &claim, error)) return false;
  *location = claim.location;
  return true;
}

static bool list_state_files(Finder *finder, Text folder, Locations *files, Error *error) {
  Strings names;
  if (!snapshot_list(finder->snapshot, folder, &names, error)) return false;
  bool is_accelerates = has_file(finder, folder, "/random_states_0.pkl");
  for (size_t i = 0; i < names.count; i++) {
    Text name = text_of(names.items[i]), stem;
    bool is_model = is_accelerates && is_further_model(name);
    bool is_folder = is_state_folder(name);
    if (!is_model && !is_folder && role_of_file(name, &stem) == ROLE_UNSET) continue;
    const char *path = path_join(finder->arena, folder, name, error);
    if (!path) return false;
    bool is_safetensors = text_ends(name, ".safetensors");
    Location file = {path, path, is_safetensors ? &safetensors_format : &pytorch_format};
    if (is_folder && !find_distributed(finder, path, &file, error)) return false;
    if (file.name && !APPEND(finder->arena, *files, file, error)) return false;
  }
  return true;
}

// The name that `from_pretrained` picks, or NULL if there is none or it would have to be told.
static bool pick_weights(Finder *finder, Text folder, const char **picked, Error *error) {
  Strings names;
  if (!snapshot_list(finder->snapshot, folder, &names, error)) return false;
  unsigned best = NOT_PRETRAINED;
  const char *best_name = "";
  *picked = NULL;
  for (size_t i = 0; i < names.count; i++) {
    const char *name = names.items[i];
    if (!shard_set_format.name_set(finder->arena, text_of(name), &name, error)) return false;
    unsigned rank = pretrained_rank(text_of(name));
    if (rank > best || strcmp(name, best_name) == 0) continue;
    *picked = rank < best ? name : NULL;
    best = rank;
    best_name = name;
  }
  return true;
}

// `weights->name` stays NULL if there are none that can be read.
static bool find_weights(Finder *finder, Text folder, Location *weights, Error *error) {
  const char *name;
  if (!pick_weights(finder, folder, &name, error)) return false;
  if (!name) {
    const char *subfolder = path_join(finder->arena, folder, TEXT(FSDP_WEIGHTS), error);
    return subfolder && find_distributed(finder, subfolder, weights, error);
  }
  if (!strstr(name, ".safetensors") && !strstr(name, ".bin")) return true;
  const char *path = path_join(finder->arena, folder, text_of(name), error);
  if (!path) return false;
  if (strchr(name, '*')) return shard_set_format.claim(finder, text_of(path), weights, error);
  *weights = (Location){path, path, NULL};
  return true;
}

// Under FSDP: an optimizer's folder, or that of the weights with nothing in it.
static bool is_weightless_folder(Finder *finder, Text folder, Text name, bool *is_weightless,
                                 Error *error) {
  *is_weightless = is_state_folder(name) && text_starts(name, "optimizer_");
  if (!text_is(name, FSDP_WEIGHTS)) return true;
  if (snapshot_kind(finder->snapshot, folder, "/" FSDP_WEIGHTS) != PATH_FOLDER) return true;
  const char *path = path_join(finder->arena, folder, name, error);
  Strings names;
  if (!path || !snapshot_list(finder->snapshot, text_of(path), &names, error)) return false;
  *is_weightless = names.count == 0;
  return true;
}

// Whether a Trainer has saved its state here, and there is nothing that could be the weights.
// DeepSpeed keeps them in subfolders, and FSDP may keep them under a name of its own.
static bool has_lost_weights(Finder *finder, Text folder, bool *has_lost, Error *error) {
  Strings names;
  if (!snapshot_list(finder->snapshot, folder, &names, error)) return false;
  // With `save_only_model` there is no optimizer. Nor is there in a folder of a run's results.
  bool is_save =
      has_file(finder, folder, "/optimizer.pt") || text_starts(path_base(folder), "checkpoint-");
  *has_lost = is_save && has_file(finder, folder, "/trainer_state.json");
  for (size_t i = 0; i < names.count && *has_lost; i++) {
    Text name = text_of(names.items[i]), stem;
    bool is_known;
    if (!is_weightless_folder(finder, folder, name, &is_known, error)) return false;
    *has_lost = is_known || is_companion_name(name) || role_of_file(name, &stem) != ROLE_UNSET;
  }
  return true;
}

static bool claim_folder(Finder *finder, Text folder, FolderClaim *claim, Error *error) {
  if (!has_state(finder, folder)) return true;
  Location weights = {0};
  if (!find_weights(finder, folder, &weights, error)) return false;
  const char *first = weights.path;
  if (first) {
    if (!APPEND(finder->arena, claim->parts, weights.name, error)) return false;
  } else {
    bool has_lost;
    if (!has_lost_weights(finder, folder, &has_lost, error)) return false;
    if (!has_lost) return true;
    first = path_join(finder->arena, folder, TEXT("trainer_state.json"), error);
    if (!first) return false;
  }
  Locations files = {0};
  if (!list_state_files(finder, folder, &files, error)) return false;
  for (size_t i = 0; i < files.count; i++)
    if (!APPEND(finder->arena, claim->parts, files.items[i].name, error)) return false;
  claim->location = (Location){path_with(finder->arena, folder, "", error), first, &trainer_format};
  return claim->location.name;
}

static bool keep_part(Checkpoint *checkpoint, Parts *parts, Text name, Error *error) {
  Part part = {name, checkpoint->format, checkpoint->state};
  checkpoint->state = NULL;
  return APPEND(&checkpoint->arena, *parts, part, error);
}

static bool open_weights(Checkpoint *checkpoint, Finder *finder, File *file, Error *error) {
  const char *path = file->path;
  Location weights = {0};
  if (!find_weights(finder, text_of(checkpoint->name), &weights, error)) return false;
  if (!weights.name)
    return fail(
        error, FAULT_MISSING_SHARD,
        "it holds a Trainer's state, but the weights, such as model.safetensors, are missing");
  const Format *format = weights.format;
  if (is_index_name(path_base(text_of(path))))
    format = &shard_index_format;
  else if (!format)
    format = format_of_shards(checkpoint->snapshot, &(Strings){.items = &path, .count = 1}, error);
  if (!format) return false;
  checkpoint->format = format;
  bool is_listed;
  return checkpoint_open_shard(checkpoint, file, &is_listed, error);
}

static bool name_after_file(Tensor *tensor, Text stem, Error *error) {
  Buffer name = {0};
  buffer_add_text(&name, stem);
  if (tensor->name.size) buffer_add_byte(&name, '.');
  buffer_add_text(&name, tensor->name);
  bool ok = buffer_ok(&name, error) &&
            arena_text(&tensor->owner->arena, buffer_text(&name), &tensor->name, error);
  buffer_free(&name);
  return ok;
}

static bool open_state_file(Checkpoint *checkpoint, Location location, Parts *parts, Error *error) {
  File *file = checkpoint_add_file(checkpoint, location.path, error);
  if (!file) return false;
  Text name, stem;
  if (!arena_text(&checkpoint->arena, path_base(text_of(location.name)), &name, error))
    return false;
  Role role = role_of_file(name, &stem);
  // Its names start with "optimizer." as they are.
  bool keeps_names = text_is(name, "optimizer_0");
  size_t first = checkpoint->tensors.count;
  checkpoint->format = location.format;
  bool is_listed;
  if (!checkpoint_open_shard(checkpoint, file, &is_listed, error)) return false;
  for (size_t i = first; i < checkpoint->tensors.count; i++) {
    Tensor *tensor = checkpoint->tensors.items[i];
    if (role != ROLE_UNSET) tensor->role = role;
    if (!keeps_names && !name_after_file(tensor, stem, error)) return false;
  }
  return keep_part(checkpoint, parts, stem, error);
}

// The state has elements of its own, which would hide this from a check of the whole.
static bool note_if_empty(Checkpoint *checkpoint, const File *weights, Error *error) {
  if (checkpoint->flaws.count) return true;
  for (size_t i = 0; i < checkpoint->tensors.count; i++)
    if (checkpoint->tensors.items[i]->elements) return true;
  error_set(error, FAULT_EMPTY, "%s: it holds no tensor with an element", weights->path);
  return checkpoint_defer(checkpoint, (Text){0}, false, error);
}

static bool open_parts(Checkpoint *checkpoint, Finder *finder, File *first, Error *error) {
  Parts *parts = NEW(&checkpoint->arena, Parts, 1, error);
  if (!parts || !open_weights(checkpoint, finder, first, error)) return false;
  if (!note_if_empty(checkpoint, first, error)) return false;
  if (!keep_part(checkpoint, parts, (Text){0}, error)) return false;
  Locations files = {0};
  if (!list_state_files(finder, text_of(checkpoint->name), &files, error)) return false;
  for (size_t i = 0; i < files.count; i++)
    if (!open_state_file(checkpoint, files.items[i], parts, error)) return false;

  // To users, its format is that of its weights.
  Format *own = arena_copy(&checkpoint->arena, &trainer_format, sizeof *own, error);
  if (!own) return false;
  own->name = parts->items[0].format->name;
  if (parts->items[0].format == &distributed_format)
    own->add_variables = distributed_format.add_variables;
  checkpoint->format = own;
  checkpoint->state = parts;
  return true;
}

static bool open_folder(Checkpoint *checkpoint, Extent *whole, Error *error) {
  Arena scratch = {0};
  bool ok = open_parts(checkpoint, &(Finder){checkpoint->snapshot, &scratch}, whole->file, error);
  arena_free(&scratch);
  return ok;
}

// Some versions save under another name, and rename the folder when it is whole.
static bool is_unfinished_save(Snapshot *snapshot, const char *path) {
  (void)snapshot;
  return text_starts(path_base(text_of(path)), "tmp-checkpoint-");
}

// Each format finds its own state in the checkpoint.
static bool add_metadata_of(Checkpoint *checkpoint, const Part *part, Json *object, Error *error) {
  void *own = checkpoint->state;
  checkpoint->state = part->state;
  bool ok = !part->format->add_metadata || part->format->add_metadata(checkpoint, object, error);
  checkpoint->state = own;
  return ok;
}

static bool gather_globals(const Json *metadata, NameIndex *globals, Arena *arena, Error *error) {
  for (const Json *item = json_first(json_get(metadata, "globals")); item; item = item->next) {
    Text name = json_text(item);
    if (!name.data || name_index_find(globals, name)) continue;
    if (!name_index_add(globals, arena, name, 0, error)) return false;
  }
  return true;
}

// The weights' own metadata; each state file's plain values, under "state"; and all their globals.
static bool add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  const Parts *parts = checkpoint->state;
  Arena *arena = object->children.arena;
  NameIndex globals = {0};
  if (!add_metadata_of(checkpoint, &parts->items[0], object, error)) return false;
  if (!gather_globals(object, &globals, arena, error)) return false;
  Json *state = json_put(object, "state", json_object(), error);
  if (!state) return false;
  for (size_t i = 1; i < parts->count; i++) {
    Json *own = json_new(arena, json_object(), error);
    if (!own || !add_metadata_of(checkpoint, &parts->items[i], own, error)) return false;
    if (!gather_globals(own, &globals, arena, error)) return false;
    const Json *values = json_get(own, "values");
    if (values && !json_put_at(state, parts->items[i].name, *values, error)) return false;
  }
  return globals_put(&globals, object, error);
}

static bool is_safetensors(const File *file) {
  return text_ends_folded(text_of(file->path), ".safetensors");
}

static bool plan_patch(PatchJob *job, PatchFile *file, Error *error) {
  if (text_ends(text_of(file->source->path), ".distcp"))
    return fail(error, FAULT_UNSUPPORTED,
                "it holds a distributed checkpoint, which can't be patched");
  const Format *format = is_safetensors(file->source) ? &safetensors_format : &pytorch_format;
  return format->patcher->plan(job, file, error);
}

static const char *shape_problem(const Tensor *old) {
  const File *file = old->n_pieces ? old->pieces->extent->file : NULL;
  if (file && is_safetensors(file) && !is_further_model(path_base(text_of(file->path))))
    return NULL;
  return "a shape can change only in the first model's safetensors";
}

const Format trainer_format = {
    .name = "trainer",
    .framework = "pt",
    .takes_config = true,
    .claim_folder = claim_folder,
    .is_unfinished_save = is_unfinished_save,
    .open = open_folder,
    .add_metadata = add_metadata,
    .patcher = &(const Patcher){.plan = plan_patch, .shape_problem = shape_problem},
};
