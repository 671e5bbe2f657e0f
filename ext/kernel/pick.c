#include "kernel/pick.h"

#include "kernel/vector.h"

ALWAYS_INLINE void pick_sized(Picking picking, size_t size, const char *from, char *to) {
  for (size_t row = 0; row < picking.n_rows; row++) {
    for (size_t i = 0; i < picking.n_indices; i++) {
      uint64_t item = (uint64_t)(picking.indices[i] - picking.first);
      if (item < picking.width) memcpy(to + i * size, from + item * size, size);
    }
    from += picking.width * size;
    to += picking.n_indices * size;
  }
}

void pick_items(const Picking *picking, const void *from, void *to) {
  // A size that the compiler knows makes each copy one instruction.
  switch (picking->item_size) {
  case 1: pick_sized(*picking, 1, from, to); break;
  case 2: pick_sized(*picking, 2, from, to); break;
  case 4: pick_sized(*picking, 4, from, to); break;
  case 8: pick_sized(*picking, 8, from, to); break;
  default: pick_sized(*picking, picking->item_size, from, to);
  }
}
