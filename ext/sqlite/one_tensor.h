// For the tables whose first argument leads to one tensor.
#pragma once

#include "sqlite/scan.h"

// Opens the scan's contents. With no `name`, they must hold only one tensor. One that carries a
// scale is given as its real values.
Tensor *scan_open_tensor(Scan *scan, Text name, Error *error);
// The same, for the source's only tensor, which must hold numbers.
Tensor *scan_open_numbers(Scan *scan, Error *error);
