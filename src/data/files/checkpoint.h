// A checkpoint's layers and arrays, as tensors. The files say what a layer means. Each array of a
// layer is used, or is known not to change its meaning, or causes a refusal that names it.
#pragma once

#include "data/files/store.h"
#include "data/files/wanted.h"
#include "data/tensor.h"

enum { ALL_EXPERTS = -1 };

#define COLUMN_ORDER ".column_order"
#define PRE_QUANT_SCALE ".pre_quant_scale"

typedef struct Checkpoint Checkpoint;

// `path` is as for store_open. On failure it sets `*error` and returns NULL.
Checkpoint *checkpoint_open(Arena *arena, const char *path, const char **error);
void checkpoint_close(Checkpoint *checkpoint);
Store *checkpoint_store(Checkpoint *checkpoint);

// The names of the quantized layers, whether or not they can be read. With `only_named`, a shard
// that was named gives just its own.
ArrayNames checkpoint_layers(Arena *arena, Checkpoint *checkpoint, bool only_named);

// Every tensor, under its name in a model: a layer is MODULE.weight, whatever its arrays are
// called.
ArrayNames checkpoint_tensors(Arena *arena, Checkpoint *checkpoint);

typedef struct Reading {
    Tensor tensor;    // its type has no extents
    const char *note; // for a type that does not fit: why the tensor has its own; or NULL
    // For `takes_columns`. Each has no format unless the layer needs it.
    Array column_order, pre_quant_scale;
} Reading;

// Reads the layer or array `name`, or the only one if that is NULL, in the type that the files give
// it. The data is in `arena`, which need not be the checkpoint's, or else lasts until that closes.
bool checkpoint_read(Arena *arena, Checkpoint *checkpoint, const char *name, int64_t expert,
                     Wanted wanted, Reading *reading, const char **error);
