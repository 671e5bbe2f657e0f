// Plans a read of a remote file that has one segment, while another file has many. It sends no
// request, and prints the file's segments.
//
//   segments N_OTHERS SEGMENT_OFFSET SEGMENT_SIZE READ_OFFSET READ_SIZE
#include "remote/segments.h"

#include <stdio.h>
#include <stdlib.h>

#include "remote/segment_plan.h"

static uint64_t number(const char *word) { return strtoull(word, NULL, 10); }

int main(int argc, char **argv) {
  if (argc != 6) return 2;
  Segments all;
  segments_init(&all, NULL);
  RemoteFile file = {.status = {.kind = PATH_FILE, .size = GIB}}, other = file;
  Error error;
  bool ok = segment_add((Segment){&all, &file, number(argv[2]), .size = number(argv[3])}, &error);
  for (uint64_t i = 0; ok && i < number(argv[1]); i++)
    ok = segment_add((Segment){&all, &other, i, .size = 1}, &error);
  ReadRange read = {.offset = number(argv[4]), .size = number(argv[5])};
  ok = ok && plan_reads(&all, &file, &read, 1, &error);
  for (size_t i = 0; ok && i < file.segments.count; i++) {
    const Segment *segment = file.segments.items[i];
    printf("%" PRIu64 "-%" PRIu64 "\n", segment->offset, segment_end(segment));
  }
  segments_drop(&all, &file);
  segments_drop(&all, &other);
  arena_free(&file.arena);
  arena_free(&other.arena);
  return !ok;
}
