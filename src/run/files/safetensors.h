// .safetensors files, alone or as the shards of an index. A file is mapped, so only the header and
// the arrays that are read are ever touched. On failure each function sets `*error`.
#pragma once

#include "run/array.h"

#include <jansson.h>

typedef struct Store Store;

// `path` is a .safetensors file, an index (.json), or a folder with model.safetensors or its index.
Store *store_open(Arena *arena, const char *path, const char **error);
void store_close(Store *store);

// The names of the arrays, in the file's order, ending with NULL.
const char *const *store_names(const Store *store);
bool store_has(const Store *store, const char *name);
// The array's data is read-only, and lasts until the store is closed.
bool store_read(Store *store, const char *name, Array *array, const char **error);
// A metadata entry of the file that holds the array `name`, which has been read; or NULL.
const char *store_metadata(Store *store, const char *name, const char *key);

typedef struct NamedArray {
    const char *name;
    Array array;
} NamedArray;

// An array whose format has no dtype, or whose rows do not fill their bytes, is written as the U8
// bytes of its rows. `metadata` is an object of strings.
bool safetensors_write(Arena *arena, const char *path, const NamedArray *arrays, int count,
                       json_t *metadata, const char **error);
