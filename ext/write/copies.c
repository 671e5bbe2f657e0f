#include "write/copies.h"

#include "model/variable.h"
#include "read/hash.h"

// A place is that of a tensor in the base.
typedef struct {
  PatchJob *patch;
  Arena arena;
  size_t *leaders;      // for each place, that of the weight: its own, unless it is a copy
  NameIndex addresses;  // from a tensor's address to its place
  NameIndex names;      // from a variable's name to the places of the weights that have it
  NameIndex touched;    // the names of the variables that are replaced
  NameIndex likenesses; // for those names that weights share: from a name and values to places
  bool *fare_alike;     // for the first place of each of those: all its weights are known to
} Search;

static Tensor *tensor_at(const Search *search, size_t place) {
  return search->patch->base->tensors.items[place];
}

static bool is_named_copy(const Tensor *tensor) {
  return tensor->variable && tensor->variable->role == ROLE_COPY && !tensor->original;
}

// A tensor's place in the list holds its address, and lasts as long as the search.
static Text address_key(const Tensor *const *address) {
  return (Text){(const char *)address, sizeof(void *)};
}

static bool index_tensor(Search *search, size_t place, Error *error) {
  Tensor **slot = &search->patch->base->tensors.items[place];
  const Tensor *tensor = *slot;
  Text address = address_key((const Tensor *const *)slot);
  if (!name_index_add(&search->addresses, &search->arena, address, place, error)) return false;
  Text name = tensor->variable ? tensor->variable->name : (Text){0};
  if (!name.data) return true;
  bool is_replaced = search->patch->replacements[place];
  if (is_replaced && !name_index_add(&search->touched, &search->arena, name, place, error))
    return false;
  return tensor->variable->role == ROLE_COPY ||
         name_index_add(&search->names, &search->arena, name, place, error);
}

static bool describe(Search *search, Tensor *tensor, Text *likeness, Error *error) {
  return tensor_likeness(tensor, tensor->variable->name, &search->arena, likeness, error);
}

static bool index_likenesses(Search *search, Error *error) {
  for (size_t i = 0; i < search->names.entries.count; i++) {
    const NameEntry *entry = &search->names.entries.items[i];
    bool is_shared = name_index_find(&search->names, entry->name)->next;
    if (!is_shared || !name_index_find(&search->touched, entry->name)) continue;
    Text likeness;
    if (!describe(search, tensor_at(search, entry->value), &likeness, error)) return false;
    if (!name_index_add(&search->likenesses, &search->arena, likeness, entry->value, error))
      return false;
  }
  return true;
}

// Either may be NULL, for values that stay.
static bool are_alike(Tensor *a, Tensor *b, bool *alike, Error *error) {
  *alike = a == b;
  if (*alike || !a || !b || !shape_equal(a->shape, b->shape)) return true;
  return compare_hashes(a, b, alike, error);
}

// Where several weights have a copy's name and values, nothing says whose it is. That is no matter
// if they all fare alike.
static bool check_fare_alike(Search *search, const Tensor *copy, const NameEntry *first,
                             Error *error) {
  if (search->fare_alike[first->value]) return true;
  Tensor **replacements = search->patch->replacements;
  for (const NameEntry *other = first; other; other = name_index_next(&search->likenesses, other)) {
    bool alike;
    if (!are_alike(replacements[first->value], replacements[other->value], &alike, error))
      return false;
    if (!alike)
      return misuse(error,
                    "'%s' may be a copy of '%s' or of '%s', which have the same variable and "
                    "values. Give it a ref too: its own, if it is to stay",
                    shown(copy->name).text, shown(tensor_at(search, first->value)->name).text,
                    shown(tensor_at(search, other->value)->name).text);
  }
  search->fare_alike[first->value] = true;
  return true;
}

// Keras records only that the copy has its weight's name.
static bool find_leader_by_name(Search *search, size_t place, Error *error) {
  Tensor *copy = tensor_at(search, place);
  Text name = copy->variable->name;
  if (!name.data || !name_index_find(&search->touched, name)) return true;
  const NameEntry *entry = name_index_find(&search->names, name);
  if (entry && entry->next) {
    Text likeness;
    if (!describe(search, copy, &likeness, error)) return false;
    entry = name_index_find(&search->likenesses, likeness);
    bool is_in_doubt = entry && entry->next;
    if (is_in_doubt && search->patch->replacements[place]) return true;
    if (is_in_doubt && !check_fare_alike(search, copy, entry, error)) return false;
  }
  if (!entry) return true;
  const Tensor *weight = tensor_at(search, entry->value);
  if (weight->dtype == copy->dtype && shape_equal(weight->shape, copy->shape))
    search->leaders[place] = entry->value;
  return true;
}

static bool find_leaders(Search *search, size_t count, Error *error) {
  bool has_named_copies = false;
  for (size_t place = 0; place < count; place++) {
    if (!index_tensor(search, place, error)) return false;
    has_named_copies |= is_named_copy(tensor_at(search, place));
  }
  if (has_named_copies && !index_likenesses(search, error)) return false;
  for (size_t place = 0; place < count; place++) {
    const Tensor *tensor = tensor_at(search, place);
    const NameEntry *original = name_index_find(&search->addresses, address_key(&tensor->original));
    search->leaders[place] = original ? original->value : place;
    if (is_named_copy(tensor) && !find_leader_by_name(search, place, error)) return false;
  }
  return true;
}

static bool check_agree(Search *search, size_t first, size_t second, Error *error) {
  Tensor **replacements = search->patch->replacements;
  bool alike;
  if (!are_alike(replacements[first], replacements[second], &alike, error)) return false;
  return alike || misuse(error, "'%s' and '%s' are one weight, but are given different values",
                         shown(tensor_at(search, first)->name).text,
                         shown(tensor_at(search, second)->name).text);
}

static bool spread(Search *search, Error *error) {
  size_t count = search->patch->base->tensors.count;
  Tensor **replacements = search->patch->replacements;
  search->leaders = NEW(&search->arena, size_t, count, error);
  search->fare_alike = NEW(&search->arena, bool, count, error);
  if (!search->leaders || !search->fare_alike || !find_leaders(search, count, error)) return false;
  for (size_t place = 0; place < count; place++) {
    size_t leader = search->leaders[place];
    if (leader == place || !replacements[place]) continue;
    if (!replacements[leader])
      replacements[leader] = replacements[place];
    else if (!check_agree(search, leader, place, error))
      return false;
  }
  for (size_t place = 0; place < count; place++)
    replacements[place] = replacements[search->leaders[place]];
  return true;
}

bool spread_to_copies(PatchJob *patch, Error *error) {
  Search search = {.patch = patch};
  bool ok = spread(&search, error);
  arena_free(&search.arena);
  return ok;
}
