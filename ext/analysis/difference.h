// How the values of two tensors of one shape differ.
#pragma once

#include "read/engine.h"

// sum * 2^exponent
typedef struct {
  double sum;
  int exponent;
} ScaledSum;

typedef struct {
  bool bits_differ;
  uint64_t differing;
  double max_abs; // infinite if a NaN or an infinity stands against anything else
  ScaledSum distance, a, b, product; // sums over the finite values: of squares, and of a * b
} Difference;

// For two decoded tensors, or two of one dtype. Only the former get all of the fields; strings get
// `differing` too.
extern const Reducer difference_reducer;

double difference_l2(const Difference *difference);
double difference_relative(const Difference *difference);
// NaN where it is not defined.
double difference_cosine(const Difference *difference);
