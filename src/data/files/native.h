// tensorc's own layout in a .safetensors file. A quantized tensor NAME is the arrays NAME.values,
// NAME.scales, NAME.zeros and NAME.tensor_scale, each exactly as a kernel takes it. The metadata
// gives a format version, and under NAME the type as JSON. Any other tensor is one plain array.
#pragma once

#include "data/files/safetensors.h"
#include "data/files/store.h"
#include "data/tensor.h"

typedef struct NamedTensor {
    const char *name;
    Tensor tensor;
} NamedTensor;

// What every such file's metadata starts as.
json_t *native_metadata(void);
// Adds a tensor's arrays, and its type.
void native_add(Arena *arena, const NamedTensor *named, json_t *metadata, NamedArrays *arrays);
bool native_write(Arena *arena, const char *path, const NamedTensor *tensors, int count,
                  const char **error);

// Whether tensorc, in any version, wrote the file that holds the array.
bool native_wrote(Store *store, const char *array);

// For a tensor whose values it wrote. The tensor's type has no extents, and its data lasts until
// the store is closed.
// `wanted` may be NULL. It explains records of a format that is not a standard one.
bool native_read(Arena *arena, Store *store, const char *name, const TensorType *wanted,
                 Tensor *tensor, const char **error);
bool native_describes(Arena *arena, Store *store, const char *name);
// The tensor of which that array is the first in alphabetical order, or NULL.
const char *native_records(Arena *arena, Store *store, const char *array);
