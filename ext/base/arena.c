#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/bounds.h"
#include "base/pages.h"

// Checking builds set this to 0, so that each object is an allocation that can fail or overflow.
#ifndef ARENA_LARGEST_BLOCK
#define ARENA_LARGEST_BLOCK MIB
#endif

enum { ALIGNMENT = 8 };

struct ArenaBlock {
  struct ArenaBlock *previous;
  _Alignas(ALIGNMENT) char bytes[];
};

static void *add_block(Arena *arena, size_t size, Error *error) {
  size_t limit = arena->limit ? arena->limit : MAX_LISTING_BYTES;
  if (!range_fits(arena->size, size, limit)) {
    error_set(error, FAULT_LIMIT, "its description needs more memory than the limit of %zu MiB",
              limit >> 20);
    return NULL;
  }
  struct ArenaBlock *block = calloc(1, sizeof *block + size);
  if (!block) {
    fail_memory(error);
    return NULL;
  }
  block->previous = arena->blocks;
  arena->blocks = block;
  arena->size += size;
  return block->bytes;
}

void *arena_array(Arena *arena, size_t count, size_t item_size, Error *error) {
  if (count == 0 && arena->next) return arena->next;
  size_t size = max_u64(multiply_capped(count, item_size), 1);
  size_t padded = add_capped(size, ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
  if (padded > arena->left) {
    size_t block_size = min_u64(max_u64(arena->size / 2, 2 * KIB), ARENA_LARGEST_BLOCK);
    // A large object gets a block of its own, and leaves the current one to the small.
    if (padded > block_size / 4) return add_block(arena, size, error);
    char *block = add_block(arena, block_size, error);
    if (!block) return NULL;
    // A large listing fills block after block.
    if (block_size >= MIB) populate_pages(block, block_size);
    arena->next = block;
    arena->left = block_size;
  }
  arena->next += padded;
  arena->left -= padded;
  return arena->next - padded;
}

void *arena_copy(Arena *arena, const void *data, size_t size, Error *error) {
  void *copy = arena_array(arena, size, 1, error);
  if (copy && size) memcpy(copy, data, size);
  return copy;
}

bool arena_text(Arena *arena, Text text, Text *copy, Error *error) {
  char *data = arena_array(arena, text.size + 1, 1, error);
  if (!data) return false;
  if (text.size) memcpy(data, text.data, text.size);
  *copy = (Text){data, text.size};
  return true;
}

char *arena_printf(Arena *arena, Error *error, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
  va_end(arguments);
  char *string = arena_array(arena, size, 1, error);
  va_start(arguments, format);
  if (string) vsnprintf(string, size, format, arguments);
  va_end(arguments);
  return string;
}

bool arena_grow(Arena *arena, void *items_address, size_t *capacity, size_t item_size,
                Error *error) {
  size_t wanted = *capacity ? *capacity * 2 : 4;
  void *grown = arena_array(arena, wanted, item_size, error);
  if (!grown) return false;
  // The address is that of a pointer of another type, so it is copied as bytes.
  void *old;
  memcpy(&old, items_address, sizeof old);
  if (old) memcpy(grown, old, *capacity * item_size);
  memcpy(items_address, &grown, sizeof grown);
  *capacity = wanted;
  return true;
}

void arena_free(Arena *arena) {
  struct ArenaBlock *block = arena->blocks;
  *arena = (Arena){.limit = arena->limit};
  while (block) {
    struct ArenaBlock *previous = block->previous;
    free(block);
    block = previous;
  }
}

void *allocate(size_t size, Error *error) {
  void *memory = malloc(size ? size : 1);
  if (!memory) error_set(error, FAULT_MEMORY, "out of memory");
  return memory;
}
