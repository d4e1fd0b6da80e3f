// One layer of a checkpoint on its way from a library's arrays to a tensor. checkpoint.c finds the
// arrays by their names; unpack.c brings them into one shape and works out the type.
#pragma once

#include "run/tensor.h"

typedef enum Packing {
    PACKING_NONE,   // an array with no companions
    PACKING_NATIVE, // native.h
    PACKING_BYTES,  // [N, K] in the element's dtype, or the U8 bytes of those rows
    PACKING_BLOCKS, // the same, with each block's bytes as a last dimension
    PACKING_ROWS,   // PACKING_BYTES, or I32 words along K that hold unsigned values
    PACKING_WORDS,  // I32 words of the transposed matrix: along K for GPTQ, along N for AWQ
} Packing;

// The arrays beyond those of PlaneRole.
enum { PART_GROUP_INDEX = MAX_PLANES, PART_SHAPE, PART_COUNT };

typedef struct Layer {
    Arena *arena;
    const char *name;
    const TensorType *wanted; // decides what the names and shapes leave open
    Packing packing;
    Array parts[PART_COUNT]; // an absent one has no format
    const char *part_names[PART_COUNT];
    bool tensor_scale_divides;
    bool may_be_swizzled, is_swizzled; // the second is what metadata says
    int64_t group;                     // the block length along K, where the file says it; or 0
    int zero_offset;
} Layer;

// The tensor's type has no extents, and it may share the parts' data.
bool layer_unpack(Layer *layer, Tensor *tensor, const char **error);
