#include "format/shard_set.h"

#include "format/shard_index.h"
#include "format/shard_name.h"

static bool parse_name(Text path, ShardName *shard) {
  static const char *const suffixes[] = {".safetensors", ".bin", ".pt", ".pth",
                                         ".msgpack",     ".h5",  NULL};
  if (!shard_name_parse(path_base(path), shard)) return false;
  if (shard->count < 2 || shard->count > MAX_SHARDS || shard->number > shard->count) return false;
  return text_ends_any_folded(shard->ending, suffixes);
}

static bool is_whole_set(const ShardName *shard) { return text_is(shard->digits, "*"); }

// The path of a sibling, which has other `digits`.
static const char *respell(Arena *arena, Text path, const ShardName *shard, const char *digits,
                           Error *error) {
  int size = (int)(shard->before.data + shard->before.size - path.data);
  return arena_printf(arena, error, "%.*s%s%.*s", size, path.data, digits, (int)shard->after.size,
                      shard->after.data);
}

static bool name_set(Arena *arena, Text path, const char **name, Error *error) {
  ShardName shard;
  if (!parse_name(path, &shard)) return true;
  *name = respell(arena, path, &shard, "*", error);
  return *name;
}

// Where nothing can be listed, each number is tried, with as many digits as the count has.
static bool guess_members(Finder *finder, Text path, const ShardName *set, Strings *members,
                          Error *error) {
  size_t width = set->after.size - strlen("-of-") - set->ending.size;
  Strings guesses = {0};
  for (uint64_t number = 0; number <= set->count; number++) {
    const char *digits = arena_printf(finder->arena, error, "%0*" PRIu64, (int)width, number);
    const char *guess = digits ? respell(finder->arena, path, set, digits, error) : NULL;
    if (!guess || !APPEND(finder->arena, guesses, guess, error)) return false;
  }
  // Either way of counting has a shard 1.
  if (snapshot_status(finder->snapshot, guesses.items[1]).kind == PATH_ABSENT) return true;
  shards_expect(finder->snapshot, &guesses, 0);
  bool starts_at_0 = snapshot_status(finder->snapshot, guesses.items[0]).kind == PATH_FILE;
  for (uint64_t i = 0; i < set->count; i++) {
    const char *guess = guesses.items[starts_at_0 ? i : i + 1];
    if (snapshot_status(finder->snapshot, guess).kind == PATH_ABSENT) continue;
    if (!APPEND(finder->arena, *members, guess, error)) return false;
  }
  return true;
}

// The shards that are there, of the set that `path` names or is one of.
static bool list_members(Finder *finder, Text path, const ShardName *set, Strings *members,
                         Error *error) {
  *members = (Strings){0};
  if (!snapshot_can_list(path)) return guess_members(finder, path, set, members, error);
  Text folder = path_folder(path);
  Strings names;
  if (!snapshot_list_prefixed(finder->snapshot, folder, set->before, &names, error)) return false;
  for (size_t i = 0; i < names.count; i++) {
    Text name = text_of(names.items[i]);
    ShardName shard;
    if (!parse_name(name, &shard) || is_whole_set(&shard)) continue;
    if (!text_equal(shard.before, set->before) || !text_equal(shard.after, set->after)) continue;
    const char *member = path_join(finder->arena, folder, name, error);
    if (!member || !APPEND(finder->arena, *members, member, error)) return false;
  }
  return true;
}

static bool index_lists(Finder *finder, const char *index, const char *shard, bool *is_listed,
                        Error *error) {
  Strings shards = {0};
  if (!shard_index_format.index->list_shards(finder, index, &shards, error))
    return !error_is_fatal(error) && error->fault != FAULT_UNREADABLE;
  for (size_t i = 0; i < shards.count; i++) *is_listed |= strcmp(shards.items[i], shard) == 0;
  return true;
}

static bool any_index_lists(Finder *finder, const char *shard, bool *is_listed, Error *error) {
  *is_listed = false;
  Text folder = path_folder(text_of(shard));
  Strings names;
  if (!snapshot_list_prefixed(finder->snapshot, folder, TEXT(""), &names, error)) return false;
  for (size_t i = 0; i < names.count && !*is_listed; i++) {
    if (!is_index_name(text_of(names.items[i]))) continue;
    const char *index = path_join(finder->arena, folder, text_of(names.items[i]), error);
    if (!index || !index_lists(finder, index, shard, is_listed, error)) return false;
  }
  return true;
}

// Where an index lists the shards, the set's name is left to be a glob, which finds that index.
static bool claim(Finder *finder, Text path, Location *location, Error *error) {
  ShardName set;
  if (!parse_name(path, &set) || !is_whole_set(&set)) return true;
  Strings members;
  if (!list_members(finder, path, &set, &members, error)) return false;
  if (members.count == 0) return true;
  bool is_indexed;
  if (!any_index_lists(finder, members.items[0], &is_indexed, error)) return false;
  if (is_indexed) return true;
  const char *name = path_with(finder->arena, path, "", error);
  *location = (Location){name, members.items[0], &shard_set_format};
  return name;
}

// Numbers run from 1 to the count or, if there is a shard 0, to one less.
static bool note_missing(Checkpoint *checkpoint, Arena *scratch, const Strings *members,
                         Error *error) {
  Text first = text_of(members->items[0]);
  ShardName set, shard;
  if (!parse_name(first, &set)) return true;
  bool *is_there = NEW(scratch, bool, set.count + 1, error);
  if (!is_there) return false;
  size_t width = set.digits.size;
  for (size_t i = 0; i < members->count; i++) {
    if (!parse_name(text_of(members->items[i]), &shard)) continue;
    is_there[shard.number] = true;
    width = min_u64(width, shard.digits.size);
  }
  uint64_t base = is_there[0] ? 0 : 1;
  for (uint64_t number = base; number < base + set.count; number++) {
    if (is_there[number]) continue;
    const char *digits = arena_printf(scratch, error, "%0*" PRIu64, (int)width, number);
    const char *path = digits ? respell(scratch, first, &set, digits, error) : NULL;
    if (!path) return false;
    error_set(error, FAULT_MISSING_SHARD, "%s: this file is missing", path);
    if (!checkpoint_defer(checkpoint, (Text){0}, true, error)) return false;
  }
  return true;
}

static bool open_members(Checkpoint *checkpoint, File *first, Arena *scratch, Error *error) {
  Text path = text_of(first->path);
  ShardName set;
  Strings members = {0};
  Finder finder = {checkpoint->snapshot, scratch};
  if (parse_name(path, &set) && !list_members(&finder, path, &set, &members, error)) return false;
  if (members.count == 0) return fail_changed(error, first->path);
  shards_expect(checkpoint->snapshot, &members, 0);
  const Format *format = format_of_shards(checkpoint->snapshot, &members, error);
  if (!format) return false;
  checkpoint->format = format;
  checkpoint->n_shards = max_u64(set.count, members.count);

  for (size_t i = 0; i < members.count; i++) {
    bool is_first = strcmp(members.items[i], first->path) == 0;
    File *file = is_first ? first : checkpoint_add_file(checkpoint, members.items[i], error);
    bool is_listed;
    if (!file || !checkpoint_open_shard(checkpoint, file, &is_listed, error)) return false;
  }
  return note_missing(checkpoint, scratch, &members, error);
}

static bool open_set(Checkpoint *checkpoint, Extent *whole, Error *error) {
  Arena scratch = {0};
  bool ok = open_members(checkpoint, whole->file, &scratch, error);
  arena_free(&scratch);
  return ok;
}

// It takes on the format of its shards as it opens them.
const Format shard_set_format = {
    .name = "shards",
    .claim = claim,
    .name_set = name_set,
    .open = open_set,
};
