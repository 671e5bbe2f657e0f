// Zeroed memory that is freed all at once. Not for use from several threads.
#pragma once

#include "base/error.h"

typedef struct {
  struct ArenaBlock *blocks;
  char *next;
  size_t left;
  size_t size;  // bytes held
  size_t limit; // 0: MAX_LISTING_BYTES
} Arena;

void *arena_array(Arena *arena, size_t count, size_t item_size, Error *error);
void *arena_copy(Arena *arena, const void *data, size_t size, Error *error);
// The copy is NUL-terminated.
bool arena_text(Arena *arena, Text text, Text *copy, Error *error);
PRINTF_LIKE(3) char *arena_printf(Arena *arena, Error *error, const char *format, ...);
void arena_free(Arena *arena);

#define NEW(arena, Type, count, error) ((Type *)arena_array(arena, count, sizeof(Type), error))

// An array that grows in an arena. Items move as it grows.
#define LIST(Type) \
  struct { \
    Type *items; \
    size_t count, capacity; \
  }

// False if memory ran out.
#define APPEND(arena, list, item, error) \
  (((list).count < (list).capacity || arena_grow(arena, &(list).items, &(list).capacity, \
                                                 sizeof(__typeof__(*(list).items)), error)) && \
   ((list).items[(list).count++] = (item), true))

bool arena_grow(Arena *arena, void *items_address, size_t *capacity, size_t item_size,
                Error *error);

typedef LIST(const char *) Strings;

// malloc that reports its failure; the memory is not zeroed.
void *allocate(size_t size, Error *error);
