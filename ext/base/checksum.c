#include "base/checksum.h"

#include <isa-l/crc.h>
#include <pthread.h>

#include "base/bounds.h"

// Neither ISA-L nor zlib can join CRC-32C sums. A sum is a polynomial over GF(2), highest power in
// the lowest bit, and n more bytes multiply it by x^(8n).
static const uint32_t polynomials[] = {
    [CHECKSUM_CRC32C] = 0x82f63b78, [CHECKSUM_CRC32] = 0xedb88320};
static uint32_t byte_shifts[COUNT(polynomials)][64]; // x^(8 * 2^i)
static pthread_once_t prepared = PTHREAD_ONCE_INIT;

static uint32_t multiply(Checksum kind, uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a; a <<= 1) {
    product ^= b & -(a >> 31);
    b = b >> 1 ^ (polynomials[kind] & -(b & 1));
  }
  return product;
}

static void prepare(void) {
  for (Checksum kind = CHECKSUM_CRC32C; kind <= CHECKSUM_CRC32; kind++) {
    uint32_t power = 0x80000000U >> 8;
    for (size_t i = 0; i < 64; i++, power = multiply(kind, power, power))
      byte_shifts[kind][i] = power;
  }
}

uint32_t checksum_extend(Checksum kind, uint32_t sum, const void *bytes, size_t size) {
  unsigned char *at = (unsigned char *)bytes;
  if (kind == CHECKSUM_CRC32) return crc32_gzip_refl(sum, at, size);
  // This one's length is an int.
  for (size_t done = 0; done < size; done += GIB)
    sum = ~crc32_iscsi(at + done, (int)min_u64(size - done, GIB), ~sum);
  return sum;
}

uint32_t checksum_join(Checksum kind, uint32_t first, uint32_t second, uint64_t second_size) {
  pthread_once(&prepared, prepare);
  for (; first && second_size; second_size &= second_size - 1)
    first = multiply(kind, first, byte_shifts[kind][__builtin_ctzll(second_size)]);
  return first ^ second;
}
