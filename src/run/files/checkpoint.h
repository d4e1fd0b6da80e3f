// Finds a layer in a checkpoint by the names that quantization libraries give to its arrays.
#pragma once

#include "run/files/safetensors.h"
#include "run/tensor.h"

enum { ALL_EXPERTS = -1 };

// Reads the layer `name`, or the only one if that is NULL, in the type that the file gives it.
// `wanted` decides what the file leaves open. The tensor's type has no extents, and its data lasts
// until the store is closed.
bool checkpoint_read(Arena *arena, Store *store, const char *name, int64_t expert,
                     const TensorType *wanted, Tensor *tensor, const char **error);
