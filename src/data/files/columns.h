// The parts of a layer that have an entry for each column.
#pragma once

#include "data/files/layer.h"

// Such a part has one row, or one for each matrix of the stack.
bool check_columns(const Layer *layer, int part, const char **error);

// Makes each group a run of neighbours, and sets `column_order`. Without an index of groups the `k`
// columns stay as they are.
bool sort_columns(Layer *layer, int64_t k, const char **error);
// Whether such an order leaves every column where it is.
bool is_in_order(const Array *order);
