#include "run/files/checkpoint.h"

#include "run/contents.h"
#include "run/failure.h"
#include "run/files/layer.h"
#include "run/files/native.h"

#include <string.h>

// What a library appends to a layer's name for each part. A layer follows the first row whose
// values and scales are both there.
typedef struct Convention {
    Packing packing;
    const char *suffixes[PART_COUNT];
    bool tensor_scale_divides, may_be_swizzled;
} Convention;

// clang-format off
static const Convention conventions[] = {
    // packing        values            scales               zeros                 tensor scale
    // compressed-tensors: NVFP4, MXFP4 and packed integers
    {PACKING_ROWS,   {".weight_packed", ".weight_scale",     ".weight_zero_point", ".weight_global_scale",
                      [PART_GROUP_INDEX] = ".weight_g_idx", [PART_SHAPE] = ".weight_shape"},
                     .tensor_scale_divides = true},
    // ModelOpt, and compressed-tensors' FP8 and int8
    {PACKING_BYTES,  {".weight",        ".weight_scale",     ".weight_zero_point", ".weight_scale_2",
                      [PART_GROUP_INDEX] = ".weight_g_idx"}},
    // DeepSeek, whose scale multiplies despite its name
    {PACKING_BYTES,  {".weight",        ".weight_scale_inv"}},
    // torchao
    {PACKING_BYTES,  {"._weight_qdata", "._weight_scale",    NULL,                 "._weight_per_tensor_scale"},
                     .may_be_swizzled = true},
    // gpt-oss, as released and as Transformers names it
    {PACKING_BLOCKS, {".blocks",        ".scales"}},
    {PACKING_BLOCKS, {"_blocks",        "_scales"}},
    // GPTQ and AWQ
    {PACKING_WORDS,  {".qweight",       ".scales",           ".qzeros",
                      [PART_GROUP_INDEX] = ".g_idx"}},
    {PACKING_NATIVE, {".values"}},
    {PACKING_NONE,   {".weight"}},
    {PACKING_NONE,   {""}},
};
// clang-format on

static const Convention *const conventions_end = conventions + COUNT_OF(conventions);

static const char *part_name(Arena *arena, const char *name, const Convention *convention,
                             int part) {
    const char *suffix = convention->suffixes[part];
    if (!suffix)
        return NULL;
    return arena_printf(arena, "%s%s", name, *name ? suffix : suffix + (*suffix == '.'));
}

static bool follows(Arena *arena, const Store *store, const char *name,
                    const Convention *convention) {
    const char *scales = part_name(arena, name, convention, PLANE_SCALES);
    return store_has(store, part_name(arena, name, convention, PLANE_VALUES)) &&
           (!scales || store_has(store, scales));
}

// The layer whose values are the array `array_name` by this convention, or NULL. A lone module's
// arrays have no prefix, and its name is empty.
static const char *layer_of(Arena *arena, const Store *store, const char *array_name,
                            const Convention *convention) {
    const char *suffix = convention->suffixes[PLANE_VALUES];
    size_t length = strlen(array_name), suffix_length = strlen(suffix);
    const char *name = NULL;
    if (*suffix == '.' && strcmp(array_name, suffix + 1) == 0)
        name = "";
    else if (length > suffix_length && strcmp(array_name + length - suffix_length, suffix) == 0)
        name = arena_strndup(arena, array_name, length - suffix_length);
    return name && follows(arena, store, name, convention) ? name : NULL;
}

// What a user could have meant: the quantized layers, or without any, every array.
static bool find_only_layer(Arena *arena, const Store *store, const char *missing,
                            const char **name, const char **error) {
    Vec(const char *) found = {0};
    for (const char *const *array = store_names(store); *array; array++)
        for (const Convention *convention = conventions; convention < conventions_end;
             convention++) {
            const char *layer = convention->packing == PACKING_NONE
                                    ? NULL
                                    : layer_of(arena, store, *array, convention);
            if (layer) {
                VEC_PUSH(arena, &found, layer);
                break;
            }
        }
    bool has_layers = found.count > 0;
    for (const char *const *array = store_names(store); *array && !has_layers; array++)
        VEC_PUSH(arena, &found, arena_printf(arena, "%s", *array));
    if (found.count == 0)
        return FAIL(arena, error, "the file holds no tensors");
    if (found.count == 1 && !missing) {
        *name = found.items[0];
        return true;
    }
    const char *list = contents_listed(arena, found.items, found.count);
    if (missing)
        return FAIL(arena, error, "the file has no tensor or layer '%s'; it has %s", missing, list);
    return FAIL(arena, error, "the file has %s; name one, as in FILE:%s", list, found.items[0]);
}

// `*name` may be a layer's, that with ".weight", or an array's; it becomes the layer's. An array
// that is named in full is taken alone only if the type has no use for its scales.
static const Convention *find_convention(Arena *arena, const Store *store, const char **name,
                                         const TensorType *wanted) {
    const Convention *alone = conventions_end - 1;
    if (store_has(store, *name) && wanted->scale_count == 0)
        return alone;
    const char *dot = strrchr(*name, '.');
    const char *module = dot && strcmp(dot, ".weight") == 0
                             ? arena_strndup(arena, *name, (size_t)(dot - *name))
                             : *name;
    for (const Convention *convention = conventions; convention < conventions_end; convention++) {
        const char *layer = follows(arena, store, *name, convention) ? *name
                            : follows(arena, store, module, convention)
                                ? module
                                : layer_of(arena, store, *name, convention);
        if (layer) {
            *name = layer;
            return convention;
        }
    }
    return NULL;
}

// An array with one entry along its first dimension serves every expert.
static void select_expert(Array *array, int64_t expert, int64_t expert_count) {
    if (!array->format || array->rank == 0 ||
        (array->shape[0] != expert_count && array->shape[0] != 1))
        return;
    *array = array_slice(array, array->shape[0] == 1 ? 0 : expert);
}

static bool check_expert(Arena *arena, const char *name, const Array *values, int least_rank,
                         int64_t expert, const char **error) {
    if (values->rank >= least_rank && expert < values->shape[0])
        return true;
    return FAIL(arena, error, "'%s' is %s, so it has no [%lld]", name,
                shape_string(arena, values->shape, values->rank), (long long)expert);
}

static bool select_native_expert(Arena *arena, const char *name, int64_t expert, Tensor *tensor,
                                 const char **error) {
    if (!check_expert(arena, name, tensor->arrays, 2, expert, error))
        return false;
    TensorType *type = arena_copy(arena, tensor->type, sizeof(TensorType));
    type->rank--;
    for (int i = 0; i < type->scale_count; i++)
        memmove(type->scales[i].block, type->scales[i].block + 1, type->rank * sizeof(int64_t));
    Tensor part = tensor_outline(type, tensor->shape + 1);
    for (PlaneRole role = 0; role <= PLANE_TENSOR_SCALE; role++) {
        int64_t block = tensor->planes[role].block[0], index = block ? expert / block : 0;
        if (tensor_has(tensor, role))
            part.arrays[role].data =
                tensor->arrays[role].data + index * array_bytes(&part.arrays[role]);
    }
    *tensor = part;
    return true;
}

// torchao describes each weight in the metadata.
static void read_torchao_metadata(Store *store, Layer *layer) {
    const char *key =
        arena_printf(layer->arena, "%s%sweight", layer->name, *layer->name ? "." : "");
    const char *text = store_metadata(store, layer->part_names[PLANE_VALUES], key);
    json_t *description = text ? json_loads(text, 0, NULL) : NULL;
    const json_t *data = json_object_get(description, "_data");
    const json_t *swizzled = json_object_get(data, "is_swizzled_scales");
    json_int_t group = json_integer_value(json_object_get(data, "block_size"));
    layer->group = group > 0 && group <= INT32_MAX ? group : 0;
    layer->is_swizzled = json_is_true(swizzled);
    layer->may_be_swizzled = !json_is_boolean(swizzled);
    json_decref(description);
}

static bool read_parts(Store *store, const Convention *convention, int64_t expert, Layer *layer,
                       const char **error) {
    for (int part = 0; part < PART_COUNT; part++) {
        const char *name = layer->part_names[part] =
            part_name(layer->arena, layer->name, convention, part);
        if (name && store_has(store, name) && !store_read(store, name, &layer->parts[part], error))
            return false;
    }
    if (convention->may_be_swizzled)
        read_torchao_metadata(store, layer);
    if (expert == ALL_EXPERTS)
        return true;
    if (!check_expert(layer->arena, layer->part_names[PLANE_VALUES], layer->parts, 2, expert,
                      error))
        return false;
    int64_t expert_count = layer->parts[PLANE_VALUES].shape[0];
    for (int part = 0; part < PART_COUNT; part++)
        if (part < MAX_PLANES || layer->parts[part].rank > 1)
            select_expert(&layer->parts[part], expert, expert_count);
    return true;
}

bool checkpoint_read(Arena *arena, Store *store, const char *name, int64_t expert,
                     const TensorType *wanted, Tensor *tensor, const char **error) {
    if (!name && !find_only_layer(arena, store, NULL, &name, error))
        return false;
    const Convention *convention = find_convention(arena, store, &name, wanted);
    if (!convention)
        return find_only_layer(arena, store, name, &name, error);
    if (convention->packing == PACKING_NATIVE)
        return native_read(arena, store, name, tensor, error) &&
               (expert == ALL_EXPERTS || select_native_expert(arena, name, expert, tensor, error));
    Layer layer = {arena, name, wanted, convention->packing,
                   .tensor_scale_divides = convention->tensor_scale_divides};
    return read_parts(store, convention, expert, &layer, error) &&
           layer_unpack(&layer, tensor, error);
}
