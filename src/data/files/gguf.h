// GGUF files. Only the list of tensors, and the one that is asked for, are ever touched.
#pragma once

#include "data/contents.h"
#include "data/files/store.h"
#include "data/tensor.h"

#include <jansson.h>

// Reads the tensor `name`, or the only one if that is NULL, and selects `expert` unless that is
// negative. A file of a split model brings the others with it. The tensor's data may lie in
// `contents`, which is to be closed even if this fails.
bool gguf_read(Arena *arena, const char *path, const char *name, int64_t expert, Contents *contents,
               Tensor *tensor, const char **error);

// All the files of a model, for reading many tensors.
typedef struct GgufModel GgufModel;

// Adds the files' lone numbers and strings to `metadata`. Returns NULL on failure.
GgufModel *gguf_open(Arena *arena, const char *path, json_t *metadata, const char **error);
void gguf_close(GgufModel *model);
// As contents_forget.
void gguf_forget(GgufModel *model);
ArrayNames gguf_names(const GgufModel *model);
// The tensor's data lasts until the model is closed, or `arena` freed.
bool gguf_take(Arena *arena, const GgufModel *model, const char *name, Tensor *tensor,
               const char **error);
