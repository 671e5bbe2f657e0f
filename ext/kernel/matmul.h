// Products of small matrices. Each element is summed in the order of the inner index, with no
// contraction, so every processor gives the same bits. Any thread may call these.
#pragma once

#include <stddef.h>

// Row-major matrices of floats, or of doubles. Strides count elements from one row to the next.
typedef struct {
  size_t rows, depth, columns; // none is 0
  const void *a, *b;           // rows x depth, back to back; depth x columns
  void *out;                   // rows x columns
  size_t b_stride, out_stride;
} Product;

void multiply_floats(const Product *product);
void multiply_doubles(const Product *product);
