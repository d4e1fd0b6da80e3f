// The arrays of a checkpoint by name, whichever shards hold them. Only the shards that are asked
// for are opened. On failure each function sets `*error`.
#pragma once

#include "data/array.h"

typedef struct Store Store;
typedef Vec(const char *) ArrayNames;

// The file that a folder stands for; or else the path itself.
const char *store_file(Arena *arena, const char *path);
// `path` is a .safetensors file, an index (.json), or a folder that has one. A shard brings the
// others with it: those of the index beside it, or else those that are numbered like it.
Store *store_open(Arena *arena, const char *path, const char **error);
void store_close(Store *store);
// As contents_forget.
void store_forget(Store *store);

// The file or index that the path led to.
const char *store_path(const Store *store);
// The first shard that the numbering calls for, but that is absent; or NULL.
const char *store_missing_shard(const Store *store);

// In the file's order. With `only_named`, a shard that was named gives just its own.
ArrayNames store_names(Arena *arena, const Store *store, bool only_named);
// In alphabetical order.
ArrayNames store_names_under(Arena *arena, Store *store, const char *prefix);
bool store_has(const Store *store, const char *name);
// The array's data is read-only, and lasts until the store is closed.
bool store_read(Store *store, const char *name, Array *array, const char **error);
// A metadata entry of the file that holds the array `name`; or NULL.
const char *store_metadata(Store *store, const char *name, const char *key);
