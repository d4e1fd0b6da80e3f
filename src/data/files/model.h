// A whole model's tensors by name, from either kind of checkpoint, as kernels take them.
#pragma once

#include "data/files/checkpoint.h"
#include "data/files/fit.h"
#include "data/files/gguf.h"

typedef struct Model {
    Checkpoint *checkpoint;
    GgufModel *gguf;
    const char *file; // the one that the path led to
    ArrayNames names; // in the order of their numbers, and otherwise the alphabet's
    json_t *metadata; // a GGUF file's
    int64_t touched;  // about the elements whose pages are mapped in
} Model;

// `path` is a folder, a .safetensors or .gguf file, or an index. It is closed if this fails.
bool model_open(Arena *arena, const char *path, Model *model, const char **error);
void model_close(Model *model);

// Reads a tensor in `type`, which is text as for -D, or if that is NULL in the fastest type that
// holds it exactly. The data lasts until the model is closed, or `arena` freed.
bool model_read(Arena *arena, Model *model, const char *name, const char *type, FitOptions options,
                Reading *reading, const char **error);

// As a value for -D.
const char *model_type_string(Arena *arena, const TensorType *type);
