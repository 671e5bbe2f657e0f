#include "read/pace.h"

#include <assert.h>

#include "read/boxes.h"
#include "read/stage.h"
#include "read/strided.h"

enum {
  CACHED_BYTES = 256 * KIB, // a chunk that stays in cache through each step that works on it
  // Where there is little to do but read, longer reads gain more than the cache does.
  STRAIGHT_BYTES = 512 * KIB,
  // A chunk that is gathered from all over is larger, for the sake of fewer and longer reads.
  SCATTERED_BYTES = 16 * MIB, // while each thread has its own
  SHARED_BYTES = 34 * MIB,    // where there is only one, which the threads fill together
  ALL_THREADS_BYTES = 32 * MIB,
  LARGEST_BLOCK = 256,
};

// How many parts the pieces make along the axis that they cut finest, the first axis aside.
static uint64_t count_columns(const Tensor *tensor, int *finest_axis) {
  uint64_t most = 1;
  for (size_t i = 0; i < tensor->n_pieces; i++) {
    const int64_t *dims = tensor->pieces[i].region.dims;
    for (int axis = 1; axis < tensor->shape.rank; axis++) {
      uint64_t count = dims[axis] ? (uint64_t)(tensor->shape.dims[axis] / dims[axis]) : 0;
      if (count <= most) continue;
      most = count;
      *finest_axis = axis;
    }
  }
  return min_u64(most, tensor->n_pieces);
}

static void estimate_stored(Tensor *tensor, Cost *cost) {
  bool is_compressed = false;
  for (size_t i = 0; i < tensor->n_pieces; i++) {
    const Extent *extent = tensor->pieces[i].extent;
    is_compressed |= extent->compression != COMPRESSION_NONE;
    tensor->is_sequential |= extent_is_sequential(extent);
  }
  if (!tensor_has_values(tensor) || tensor->elements == 0) return;
  const int64_t *strides = tensor->pieces->encoding.strides;
  if (strides) cost->order = order_of_strides(tensor->shape.rank, strides);
  int axis = 0;
  uint64_t n_columns = count_columns(tensor, &axis);
  if (n_columns == 1) return;
  cost_of_joining(tensor, axis, n_columns, cost);
  // Each chunk may have to inflate every one of them again. A grid's streams stay open or are
  // staged instead, and need the memory for their windows.
  if (tensor->is_grid && tensor->is_sequential)
    cost->chunk = STAGE_STARTING_BYTES / tensor->dtype->size;
  else if (is_compressed)
    cost->chunk = SCATTERED_BYTES;
}

static void estimate_derived(Tensor *tensor, Cost *cost) {
  const Derivation *derivation = tensor->derivation;
  uint64_t deepest = 0;
  for (size_t i = 0; i < derivation->n_inputs; i++) {
    const Tensor *input = derivation->inputs[i];
    tensor->is_reordered |= input->is_reordered;
    tensor->is_sequential |= input->is_sequential;
    cost->chunk = max_u64(cost->chunk, input->chunk);
    deepest = max_u64(deepest, input->buffer_bytes);
  }
  if (derivation->operation->cost) derivation->operation->cost(tensor, cost);
  cost->buffer_bytes += deepest;
}

// The shortest row-major range that can be gathered from that order with little waste.
static uint64_t chunk_for_order(const Tensor *tensor, const AxisOrder *order) {
  size_t size = tensor->dtype->size;
  int64_t strides[MAX_RANK];
  packed_strides(tensor->shape, order, strides);
  uint64_t chunk = CACHED_BYTES / size;
  for (; chunk < tensor->elements && chunk * size < SHARED_BYTES; chunk *= 2) {
    Box box;
    box_of_range(tensor->shape, 0, chunk, &box);
    if (gather_waste(box_shape(&box), strides, size) <= chunk * size / 2) break;
  }
  return chunk;
}

// The other operations hand each box on to their inputs.
static bool gathers_boxes(const Tensor *tensor) {
  return !tensor->derivation || tensor->derivation->operation->read_box == read_box_by_ranges;
}

bool tensor_estimate_cost(Tensor *tensor, Error *error) {
  Cost cost = {0};
  for (int axis = 0; axis < tensor->shape.rank; axis++) cost.order.axes[axis] = (uint8_t)axis;
  if (tensor->derivation)
    estimate_derived(tensor, &cost);
  else
    estimate_stored(tensor, &cost);

  if (tensor->elements > 0 && !order_is_row_major(tensor->shape, &cost.order)) {
    if (!tensor->order)
      tensor->order = arena_copy(&tensor->owner->arena, &cost.order, sizeof cost.order, error);
    if (!tensor->order) return false;
    tensor->is_reordered = true;
    cost.chunk = max_u64(cost.chunk, chunk_for_order(tensor, tensor->order));
  }
  tensor->chunk = (uint32_t)min_u64(cost.chunk, SHARED_BYTES);
  tensor->buffer_bytes = (uint32_t)min_u64(cost.buffer_bytes, ALL_THREADS_BYTES);
  return !gathers_boxes(tensor) || stage_prepare(tensor, error);
}

// The tensor that a range of this one is in the end cut into boxes of.
static const Tensor *boxed_tensor(const Tensor *tensor) {
  while (tensor_reads_ranges(tensor)) tensor = tensor->derivation->inputs[0];
  return tensor;
}

// A part of a row can cost as many reads as many whole rows do.
static uint64_t whole_rows(Shape shape, uint64_t chunk) {
  uint64_t row = 1;
  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    if (multiply_capped(row, (uint64_t)shape.dims[axis]) > chunk) break;
    row *= (uint64_t)shape.dims[axis];
  }
  return chunk - chunk % row;
}

static uint64_t power_of_two_within(uint64_t most) {
  uint64_t power = LARGEST_BLOCK;
  while (power * 2 <= most) power *= 2;
  return power;
}

// What the tensors of one job ask for together.
typedef struct {
  const Tensor *neediest; // it wants the largest chunk
  bool is_sequential, has_blocks;
  bool is_straight;       // each is stored in order and as it is
  uint64_t element_bytes; // of one element of each
  uint64_t buffer_bytes;  // the most that any needs while it is read
} Needs;

static bool is_stored_straight(const Tensor *tensor) {
  if (tensor->derivation || tensor->is_reordered || tensor->chunk) return false;
  for (size_t i = 0; i < tensor->n_pieces; i++)
    if (tensor->pieces[i].extent->compression != COMPRESSION_NONE) return false;
  return true;
}

static Needs needs_of(Tensor *const *tensors, size_t count) {
  assert(count > 0);
  Needs needs = {.neediest = tensors[0], .is_straight = true};
  for (size_t i = 0; i < count; i++) {
    const Tensor *tensor = tensors[i];
    if (tensor->chunk > needs.neediest->chunk) needs.neediest = tensor;
    needs.is_sequential |= tensor->is_sequential;
    needs.is_straight &= is_stored_straight(tensor);
    needs.has_blocks |= tensor->dtype->block > 1;
    needs.element_bytes += divide_up(tensor->dtype->size, tensor->dtype->block);
    needs.buffer_bytes = max_u64(needs.buffer_bytes, tensor->buffer_bytes);
  }
  needs.element_bytes = max_u64(needs.element_bytes, count);
  return needs;
}

// The most elements that memory allows in a chunk, beside two threads' buffers.
static uint64_t largest_chunk(const Needs *needs) {
  bool can_be_shared = boxed_tensor(needs->neediest)->order && !needs->is_sequential;
  uint64_t room = can_be_shared ? SHARED_BYTES : SCATTERED_BYTES;
  room -= min_u64(2 * needs->buffer_bytes, room / 2);
  return room / needs->element_bytes;
}

// One that fits the cache, unless a tensor wants more.
static uint64_t choose_chunk(const Needs *needs) {
  const Tensor *neediest = needs->neediest;
  uint64_t wanted = min_u64(neediest->chunk, largest_chunk(needs));
  wanted -= wanted % LARGEST_BLOCK;
  uint64_t usual_bytes = needs->is_straight ? STRAIGHT_BYTES : CACHED_BYTES;
  uint64_t chunk = max_u64(wanted, power_of_two_within(usual_bytes / needs->element_bytes));
  if (needs->has_blocks) return power_of_two_within(chunk);
  if (neediest->is_reordered && neediest->elements > chunk)
    return whole_rows(boxed_tensor(neediest)->shape, chunk);
  return chunk;
}

Pace tensor_pace(Tensor *const *tensors, size_t count) {
  Needs needs = needs_of(tensors, count);
  uint64_t chunk = choose_chunk(&needs);
  if (needs.is_sequential) return (Pace){chunk, 1};
  uint64_t thread_bytes = chunk * needs.element_bytes + needs.buffer_bytes + SLAB_BYTES;
  uint64_t threads = max_u64(ALL_THREADS_BYTES / thread_bytes, 2);
  return (Pace){chunk, (unsigned)min_u64(threads, MAX_THREADS)};
}
