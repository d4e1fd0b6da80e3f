// One .safetensors file. It is mapped, so only the header and the arrays that are read are ever
// touched. On failure each function sets `*error`.
#pragma once

#include "data/array.h"
#include "data/contents.h"

#include <jansson.h>

enum { MAX_HEADER_BYTES = 100 << 20 };

typedef struct Safetensors {
    const char *path;
    Contents contents;
    int64_t data_start;
    json_t *arrays, *metadata; // objects, keyed by name; the second may be NULL
} Safetensors;

// The file is to be closed even if this fails.
bool safetensors_open(Arena *arena, const char *path, Safetensors *file, const char **error);
void safetensors_close(Safetensors *file);

// The array's data is read-only, and lasts until the file is closed.
bool safetensors_read(Arena *arena, const Safetensors *file, const char *name, Array *array,
                      const char **error);

typedef struct NamedArray {
    const char *name;
    Array array;
} NamedArray;

typedef Vec(NamedArray) NamedArrays;

// An array whose format has no dtype, or whose rows do not fill their bytes, is written as the U8
// bytes of its rows. `metadata` is an object of strings.
bool safetensors_write(Arena *arena, const char *path, NamedArrays arrays, json_t *metadata,
                       const char **error);

// Gives the next few arrays, which must last until the next call; none at the end, or on failure.
typedef NamedArrays ArraySource(void *context, const char **error);

typedef struct Stream {
    ArraySource *source;
    void *context;
    json_t *metadata;     // the source may add to it
    int64_t header_bytes; // at most
} Stream;

// The same for more arrays than fit in memory.
bool safetensors_stream(Arena *arena, const char *path, Stream stream, const char **error);
