// Undoes each library's packing, and reads a type off the resulting shapes.
#include "run/files/layer.h"

#include "run/failure.h"
#include "run/number.h"
#include "run/stored.h"
#include "support/checked.h"

// Where nibble j of an AWQ word belongs is {0, 2, 4, 6, 1, 3, 5, 7}; this is the inverse.
static const int AWQ_NIBBLE_OF_COLUMN[8] = {0, 4, 1, 5, 2, 6, 3, 7};

static bool unexpected(const Layer *layer, int part, const char *expected, const char **error) {
    const Array *array = &layer->parts[part];
    if (!array->format)
        return FAIL(layer->arena, error, "the file lacks '%s'", layer->part_names[part]);
    return FAIL(layer->arena, error, "'%s' is %s %s, but should %s", layer->part_names[part],
                array->format->safetensors, shape_string(layer->arena, array->shape, array->rank),
                expected);
}

static const Format *unsigned_format(int64_t bits) {
    for (const Format *format = formats; format < formats + FORMAT_COUNT; format++)
        if (format->kind == KIND_UNSIGNED && format->bits == bits && bits <= 8)
            return format;
    return NULL;
}

static bool is_matrix(const Array *array, const Format *format) {
    return array->format && array->rank == 2 && (!format || array->format == format);
}

// How a matrix of I32 words holds a matrix of narrow fields.
typedef struct WordLayout {
    bool down;       // a word's fields are neighbours down a column, and not along a row
    bool transposed; // the result is the transpose of the fields
    const int *order;
} WordLayout;

static Array unpack_words(Arena *arena, const Array *words, const Format *format, WordLayout layout,
                          int64_t rows, int64_t columns) {
    Array result = array_new(arena, format, 2, (int64_t[]){rows, columns});
    int per_word = 32 / format->bits;
    for (int64_t i = 0; i < rows * columns; i++) {
        int64_t at[2] = {i / columns, i % columns};
        int64_t row = at[layout.transposed], column = at[!layout.transposed];
        int64_t *packed = layout.down ? &row : &column;
        int field = (int)(*packed % per_word);
        *packed /= per_word;
        uint64_t word = array_code(words, row * words->shape[1] + column);
        array_set_code(&result, i,
                       word >> (layout.order ? layout.order[field] : field) * format->bits);
    }
    return result;
}

static Array transpose(Arena *arena, const Array *matrix) {
    int64_t rows = matrix->shape[1], columns = matrix->shape[0];
    Array result = array_new(arena, matrix->format, 2, (int64_t[]){rows, columns});
    for (int64_t i = 0; i < rows * columns; i++)
        array_set_code(&result, i, array_code(matrix, i % columns * rows + i / columns));
    return result;
}

static bool all_equal(const Array *array, double value) {
    for (int64_t i = 0, count = array_count(array); i < count; i++)
        if (array_value(array, i) != value)
            return false;
    return true;
}

// Version 1 stores zero points minus one, and version 2 as they are. No name tells which, so the
// type does. A type without a plane of them fits only symmetric weights, where the value tells.
static int gptq_zero_offset(const Layer *layer) {
    const Array *zeros = &layer->parts[PLANE_ZEROS];
    if (layer->wanted->scale_count && layer->wanted->scales[0].zero_format)
        return layer->wanted->scales[0].zero_offset != 0;
    return !all_equal(zeros, (zeros->format->largest + 1) / 2);
}

// Both have scales [K / group, N]. Only GPTQ's codes have N columns too.
static bool unpack_gptq_or_awq(Layer *layer, const char **error) {
    Array *values = &layer->parts[PLANE_VALUES], *scales = &layer->parts[PLANE_SCALES];
    Array *zeros = &layer->parts[PLANE_ZEROS];
    if (!is_matrix(values, FORMAT(I32)))
        return unexpected(layer, PLANE_VALUES, "be a matrix of I32 words", error);
    if (!is_matrix(scales, NULL) || scales->shape[1] == 0)
        return unexpected(layer, PLANE_SCALES, "be a matrix", error);
    int64_t groups = scales->shape[0], n = scales->shape[1];
    const Format *format =
        is_matrix(zeros, FORMAT(I32)) && zeros->shape[0] == groups && zeros->shape[1] * 32 % n == 0
            ? unsigned_format(zeros->shape[1] * 32 / n)
            : NULL;
    if (!format)
        return unexpected(layer, PLANE_ZEROS, "hold 2, 4 or 8 bits for each scale", error);
    bool is_gptq = values->shape[1] == n;
    if (!is_gptq && (values->shape[1] * 8 != n || format->bits != 4))
        return unexpected(layer, PLANE_VALUES, "be GPTQ's [K/8, N] or AWQ's [K, N/8]", error);
    const int *order = is_gptq ? NULL : AWQ_NIBBLE_OF_COLUMN;
    int64_t k = is_gptq ? values->shape[0] * 32 / format->bits : values->shape[0];
    *values = unpack_words(layer->arena, values, format, (WordLayout){is_gptq, true, order}, n, k);
    *zeros = unpack_words(layer->arena, zeros, format, (WordLayout){false, true, order}, n, groups);
    *scales = transpose(layer->arena, scales);
    layer->zero_offset = is_gptq ? gptq_zero_offset(layer) : 0;
    return true;
}

// compressed-tensors' integers: values packed along K, and zero points along N.
static bool unpack_word_rows(Layer *layer, const char **error) {
    Array *values = &layer->parts[PLANE_VALUES], *zeros = &layer->parts[PLANE_ZEROS];
    const Array *shape = &layer->parts[PART_SHAPE];
    if (values->rank != 2)
        return unexpected(layer, PLANE_VALUES, "be a matrix", error);
    if (!shape->format || array_count(shape) != 2 || !format_is_integer(shape->format))
        return unexpected(layer, PART_SHAPE, "hold N and K", error);
    int64_t n = values->shape[0], k = integer_wrap(shape->format, array_code(shape, 1));
    const Format *format = NULL;
    for (int bits = 8; bits >= 2 && k >= 0; bits /= 2) // a short row may fit several: prefer 4
        if (ceil_div(size_mul(k, bits), 32) == values->shape[1] && format != FORMAT(U4))
            format = unsigned_format(bits);
    if (!format || array_value(shape, 0) != (double)n)
        return unexpected(layer, PLANE_VALUES, "match the N and K that its weight_shape gives",
                          error);
    *values = unpack_words(layer->arena, values, format, (WordLayout){0}, n, k);
    if (!zeros->format) {
        layer->zero_offset = 1 << (format->bits - 1);
        return true;
    }
    if (!is_matrix(zeros, FORMAT(I32)) || zeros->shape[0] != ceil_div(n * format->bits, 32))
        return unexpected(layer, PLANE_ZEROS, "be I32 words packed along N", error);
    *zeros =
        unpack_words(layer->arena, zeros, format, (WordLayout){.down = true}, n, zeros->shape[1]);
    return true;
}

// U8 beside 8-bit scales is FP4, unless the type names another narrow float. Elsewhere it is what
// the type says.
static bool reinterpret_bytes(Layer *layer, const char **error) {
    Array *values = &layer->parts[PLANE_VALUES];
    const Format *element = layer->wanted->element;
    bool is_narrow_float = format_is_float(element) && element->bits < 8;
    if (!is_narrow_float && layer->parts[PLANE_SCALES].format->bits == 8)
        element = FORMAT(F4E2M1);
    if (element->bits >= 8)
        return true;
    int64_t row_bits = size_mul(array_columns(values), 8);
    if (values->rank < 1 || row_bits % element->bits != 0)
        return unexpected(layer, PLANE_VALUES,
                          arena_printf(layer->arena, "hold whole rows of %s", element->name),
                          error);
    values->shape[values->rank - 1] = row_bits / element->bits;
    values->format = element;
    return true;
}

static bool unpack_values(Layer *layer, const char **error) {
    Array *values = &layer->parts[PLANE_VALUES], *zeros = &layer->parts[PLANE_ZEROS];
    if (layer->packing == PACKING_WORDS)
        return unpack_gptq_or_awq(layer, error);
    if (layer->packing == PACKING_ROWS && values->format == FORMAT(I32))
        return unpack_word_rows(layer, error);
    if (zeros->format && all_equal(zeros, 0))
        zeros->format = NULL;
    if (layer->packing == PACKING_BLOCKS) {
        if (values->rank < 2 || array_columns(values) * values->format->bits % 8 != 0)
            return unexpected(layer, PLANE_VALUES, "end in [blocks, bytes]", error);
        values->rank--;
        values->shape[values->rank - 1] *= values->shape[values->rank];
    }
    return values->format != FORMAT(U8) || reinterpret_bytes(layer, error);
}

// Activation ordering gives each k a group of its own choosing, which no block length expresses.
static bool check_group_index(Layer *layer, const char **error) {
    const Array *index = &layer->parts[PART_GROUP_INDEX];
    int64_t k = array_columns(&layer->parts[PLANE_VALUES]), group = 0;
    if (!index->format)
        return true;
    if (array_count(index) != k)
        return unexpected(layer, PART_GROUP_INDEX, "have an entry for each of K", error);
    for (int64_t i = 0; i < k; i++)
        group += array_value(index, i) == 0;
    for (int64_t i = 0; i < k; i++) {
        int64_t expected = group ? i / group : 0;
        if (array_value(index, i) != (double)expected)
            return FAIL(layer->arena, error,
                        "'%s' permutes the groups (entry %lld is %g), as activation ordering does; "
                        "a Scale's blocks are runs of neighbours, so quantize without desc_act",
                        layer->part_names[PART_GROUP_INDEX], (long long)i, array_value(index, i));
    }
    layer->group = group;
    return true;
}

static bool unswizzle_scales(Layer *layer, const char **error) {
    const Array *values = &layer->parts[PLANE_VALUES];
    Array *scales = &layer->parts[PLANE_SCALES], plain = *values;
    if (values->rank < 2 || (!layer->is_swizzled && !layer->may_be_swizzled))
        return true;
    int64_t group = layer->group ? layer->group : scales->format == FORMAT(F8E8M0) ? 32 : 16;
    plain.format = scales->format;
    plain.shape[plain.rank - 1] = ceil_div(array_columns(values), group);
    Array stored = stored_outline(PLANE_SWIZZLED, &plain);
    bool size_fits = array_count(&stored) == array_count(scales);
    bool looks_plain = array_count(&plain) == array_count(scales) &&
                       array_columns(&plain) == array_columns(scales);
    if (!layer->is_swizzled &&
        (!size_fits || (looks_plain && layer->wanted->scales[0].layout != LAYOUT_SWIZZLED)))
        return true;
    if (!size_fits)
        return unexpected(layer, PLANE_SCALES, "fill whole 128x4 tiles, as it is swizzled", error);
    plain = array_new(layer->arena, plain.format, plain.rank, plain.shape);
    restore_array(PLANE_SWIZZLED, &plain, scales->data);
    *scales = plain;
    layer->is_swizzled = true;
    return true;
}

static bool block_explains(int64_t block, int64_t length, int64_t entries) {
    return (block == BLOCK_WHOLE ? 1 : ceil_div(length, block)) == entries;
}

// The block length that gives `entries` scales to `length` elements, or -1. Several may; libraries
// use powers of two, but the type's own length wins if it divides evenly.
static int64_t infer_block(int64_t length, int64_t entries, int64_t wanted) {
    if (block_explains(wanted, length, entries) && (entries <= 1 || length % wanted == 0))
        return wanted;
    if (entries == 1)
        return BLOCK_WHOLE;
    for (int64_t block = 1; block <= length; block *= 2)
        if (block_explains(block, length, entries))
            return block;
    if (block_explains(wanted, length, entries))
        return wanted;
    return entries > 0 && length > 0 && length % entries == 0 ? length / entries : -1;
}

static bool infer_first_scale(Layer *layer, Scale *scale, const char **error) {
    const Array *values = &layer->parts[PLANE_VALUES], *zeros = &layer->parts[PLANE_ZEROS];
    Array *scales = &layer->parts[PLANE_SCALES];
    const Scale *wanted = layer->wanted->scale_count ? layer->wanted->scales : NULL;
    *scale = (Scale){scales->format, .layout = layer->is_swizzled ? LAYOUT_SWIZZLED : LAYOUT_PLAIN,
                     .zero_format = zeros->format, .zero_offset = layer->zero_offset};
    if (zeros->format && array_count(zeros) != array_count(scales))
        return unexpected(layer, PLANE_ZEROS, "have an entry for each scale", error);
    if (array_count(scales) == 1 && !layer->parts[PLANE_TENSOR_SCALE].format &&
        (!wanted || wanted->per_tensor)) {
        scale->per_tensor = true;
        layer->parts[PLANE_TENSOR_SCALE] = *scales;
        return true;
    }
    for (int d = 0; d < values->rank; d++) { // [N] stands for [N, 1]
        int64_t entries = d < scales->rank ? scales->shape[d] : 1;
        bool is_stated = d == values->rank - 1 && layer->group;
        scale->block[d] =
            is_stated ? layer->group
                      : infer_block(values->shape[d], entries, wanted ? wanted->block[d] : 1);
        if (scale->block[d] < 0 || !block_explains(scale->block[d], values->shape[d], entries) ||
            scales->rank > values->rank)
            return unexpected(layer, PLANE_SCALES,
                              arena_printf(layer->arena, "divide %s %s into blocks",
                                           values->format->name,
                                           shape_string(layer->arena, values->shape, values->rank)),
                              error);
    }
    return true;
}

static bool unpack_scaled(Layer *layer, TensorType *type, const char **error) {
    Array *scales = &layer->parts[PLANE_SCALES];
    const Array *tensor_scale = &layer->parts[PLANE_TENSOR_SCALE];
    if (scales->format == FORMAT(U8))
        scales->format = FORMAT(F8E8M0);
    if (!scales->format->can_scale)
        return unexpected(layer, PLANE_SCALES, "have the dtype of a scale", error);
    if (tensor_scale->format &&
        (!tensor_scale->format->can_scale || array_count(tensor_scale) != 1))
        return unexpected(layer, PLANE_TENSOR_SCALE, "be one float", error);
    type->scale_count = tensor_scale->format ? 2 : 1;
    type->scales[1] = (Scale){tensor_scale->format, true, .inverse = layer->tensor_scale_divides};
    return unpack_values(layer, error) && check_group_index(layer, error) &&
           unswizzle_scales(layer, error) && infer_first_scale(layer, type->scales, error);
}

bool layer_unpack(Layer *layer, Tensor *tensor, const char **error) {
    TensorType *type = ARENA_NEW(layer->arena, TensorType);
    const Array *values = &layer->parts[PLANE_VALUES];
    if (values->rank > MAX_RANK)
        return unexpected(layer, PLANE_VALUES, "have at most 6 dimensions", error);
    if (layer->packing != PACKING_NONE && !unpack_scaled(layer, type, error))
        return false;
    type->element = values->format;
    type->rank = values->rank;
    *tensor = tensor_outline(type, values->shape);
    for (PlaneRole role = 0; role <= PLANE_TENSOR_SCALE; role++)
        if (tensor_has(tensor, role))
            tensor->arrays[role].data = layer->parts[role].data;
    return true;
}
