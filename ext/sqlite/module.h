// The one virtual-table module, which serves every Table.
#pragma once

#include "sqlite/table.h"

int table_register(Connection *connection, const Table *table);
