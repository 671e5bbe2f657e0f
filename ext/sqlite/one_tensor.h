// For the tables whose first argument leads to one tensor.
#pragma once

#include "sqlite/scan.h"

// Opens the scan's checkpoint. With no `name`, it must hold only one tensor.
Tensor *scan_open_tensor(Scan *scan, Text name, Error *error);
