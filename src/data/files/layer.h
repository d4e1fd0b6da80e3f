// One layer of a checkpoint on its way from a library's arrays to a tensor. conventions.c knows the
// arrays' names, and scheme.c what the config says of them. A function of unpack.h undoes the
// library's packing, and layer.c reads a type off the result.
#pragma once

#include "data/tensor.h"

// The arrays beyond those of PlaneRole.
enum {
    PART_TENSOR_DIVISOR = PLANE_TENSOR_SCALE + 1, // a tensor-level scale that divides
    PART_GROUP_INDEX,                             // the group of each k
    PART_COLUMN_SCALES, // they multiply the activations, and so each column
    PART_SHAPE,
    PART_ORDER,  // how bitsandbytes laid out the values
    PART_BIASES, // added after scaling
    // bitsandbytes' 4 bits: their levels, how the scales are coded, and a JSON text of either kind
    PART_TABLE,
    PART_OUTER_SCALES,
    PART_OUTER_TABLE,
    PART_NF4_STATE,
    PART_FP4_STATE,
    PART_COUNT
};

// Packings whose arrays are named like those of another, so that the config has to tell.
typedef enum Packing {
    PACKING_UNSTATED,
    PACKING_GPTQ,
    PACKING_GPTQ_V2,
    PACKING_AWQ_GEMM,
    PACKING_AWQ_GEMV,
    PACKING_AWQ_GEMV_FAST,
    PACKING_ROW_PAIRS,
    PACKING_QUARK,
    PACKING_QUARK_MX,
} Packing;

enum { BLOCK_UNSTATED = -1 };

// What is said about a layer outside of its arrays. Zero is unstated, except in `block`.
typedef struct Scheme {
    const char *source; // what says it, for messages
    Packing packing;
    const Format *element, *scale; // what untyped bytes hold
    int bits;
    int64_t block[2];   // over the last two dimensions
    unsigned required;  // a bit for each part
    unsigned optional;  // those that some layers have
    bool lists_parts;   // no other part is missing
    bool has_fp4_pairs; // in I8
    bool is_transposed, is_reordered, is_swizzled, may_be_swizzled, is_widened;
    bool names_gptqmodel;
} Scheme;

#define SCHEME_UNSTATED ((Scheme){.block = {BLOCK_UNSTATED, BLOCK_UNSTATED}})

typedef struct Layer {
    Arena *arena;
    const TensorType *wanted; // decides what is left open; it may be NULL
    bool is_final;            // the tensor will be used, and not only name the type that fits
    Scheme scheme;
    const char *part_names[PART_COUNT]; // NULL where the convention has no such part
    Array stored[PART_COUNT];           // as in the file; an absent one has no format
    Array parts[PART_COUNT];            // as unpacked so far
    int zero_offset;
    bool states_zeros_minus_one; // the tensor is to have `zero: FORMAT + 1`
    bool sorts_columns;          // by their groups, as the kernel is given their order
    Array column_order;          // then: the stored column that each one was
    Tensor records;   // what an unpacker gives in place of parts, for a format of records
    const char *note; // why the type is not the usual one
} Layer;

// Brings the values to [N, K], one element an entry, and the other parts to that order.
typedef bool Unpacker(Layer *layer, const char **error);

// The tensor's type has no extents, and it may share the parts' data.
bool layer_read(Layer *layer, Unpacker *unpack, Tensor *tensor, const char **error);

// Fails with "'NAME' is DTYPE SHAPE, but should ...", or says that the part is missing.
bool layer_refuse(const Layer *layer, int part, const char **error, const char *format, ...)
    PRINTF_LIKE(4, 5);

// The first scale of the wanted type, or NULL.
static inline const Scale *layer_wanted_scale(const Layer *layer) {
    return layer->wanted && layer->wanted->scale_count ? layer->wanted->scales : NULL;
}

static inline int64_t array_rows(const Array *array) {
    return array->rank > 1 ? array->shape[array->rank - 2] : 1;
}
