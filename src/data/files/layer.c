// Reads a type off a layer's unpacked arrays.
#include "data/files/layer.h"

#include "data/files/columns.h"
#include "data/files/fields.h"
#include "data/number.h"
#include "data/stored.h"
#include "support/checked.h"
#include "support/failure.h"

#include <string.h>

bool layer_refuse(const Layer *layer, int part, const char **error, const char *format, ...) {
    Arena *arena = layer->arena;
    const Array *array = &layer->stored[part];
    if (!array->format)
        return FAIL(arena, error, "the checkpoint lacks '%s'", layer->part_names[part]);
    va_list arguments;
    va_start(arguments, format);
    const char *expected = arena_vprintf(arena, format, arguments);
    va_end(arguments);
    return FAIL(arena, error, "'%s' is %s %s, but should %s", layer->part_names[part],
                array->format->safetensors, shape_string(arena, array->shape, array->rank),
                expected);
}

// A dtype speaks for itself. A model may keep a few layers in another one than its config has.
static bool scheme_describes(const Scheme *scheme, const Format *values) {
    const Format *element = scheme->element;
    if (!element || values == element || scheme->packing != PACKING_UNSTATED)
        return true;
    if (format_is_integer(element))
        return values == FORMAT(I32);
    return values == FORMAT(U8) || (format_is_float(values) && values->bits == element->bits);
}

static bool check_parts(Layer *layer, const char **error) {
    Scheme *scheme = &layer->scheme;
    if (!scheme_describes(scheme, layer->parts[PLANE_VALUES].format))
        *scheme = (Scheme){scheme->source, .block = {BLOCK_UNSTATED, BLOCK_UNSTATED},
                           .has_fp4_pairs = scheme->has_fp4_pairs};
    for (int part = 0; part < PART_COUNT; part++)
        if (scheme->required >> part & 1 && layer->part_names[part] && !layer->parts[part].format)
            return FAIL(layer->arena, error, "the checkpoint lacks '%s', which %s calls for",
                        layer->part_names[part], scheme->source);
    Array *scales = &layer->parts[PLANE_SCALES];
    if (layer->part_names[PART_TABLE]) // its scales are codes of their own
        return true;
    if (scales->format == FORMAT(U8))
        scales->format = scheme->scale ? scheme->scale : FORMAT(F8E8M0);
    return !scales->format || scales->format->can_scale ||
           layer_refuse(layer, PLANE_SCALES, error, "have the dtype of a scale");
}

// It has the last entries of the shape, once or for each expert.
static bool check_shape(const Layer *layer, const char **error) {
    const Array *shape = &layer->parts[PART_SHAPE], *values = &layer->parts[PLANE_VALUES];
    if (values->rank > MAX_RANK)
        return layer_refuse(layer, PLANE_VALUES, error, "have at most %d dimensions", MAX_RANK);
    int64_t count = shape->format ? array_count(shape) : 0;
    if (!shape->format ||
        (count >= 2 && array_value(shape, count - 2) == (double)array_rows(values) &&
         array_value(shape, count - 1) == (double)array_columns(values)))
        return true;
    return layer_refuse(layer, PLANE_VALUES, error, "match the N and K in '%s'",
                        layer->part_names[PART_SHAPE]);
}

// Whether they are the same but for dimensions of length 1.
static bool same_squeezed(const Array *a, const Array *b) {
    for (int i = 0, j = 0;; i++, j++) {
        while (i < a->rank && a->shape[i] == 1)
            i++;
        while (j < b->rank && b->shape[j] == 1)
            j++;
        if (i == a->rank || j == b->rank || a->shape[i] != b->shape[j])
            return i == a->rank && j == b->rank;
    }
}

// A type has zero points only for integers, and of at most 8 bits.
static bool narrow_zeros(Layer *layer, const char **error) {
    Array *zeros = &layer->parts[PLANE_ZEROS], wide = *zeros;
    const Format *element = layer->parts[PLANE_VALUES].format;
    if (zeros->format && !layer->states_zeros_minus_one && array_count(zeros) > 0 &&
        array_is_all(zeros, 0))
        zeros->format = NULL;
    if (!zeros->format)
        return true;
    if (!same_squeezed(zeros, &layer->parts[PLANE_SCALES]))
        return layer_refuse(layer, PLANE_ZEROS, error, "have an entry for each scale");
    bool is_valid = format_is_integer(element) && format_is_integer(wide.format);
    if (is_valid && (wide.format->bits > 8 || format_is_bit_stream(wide.format))) {
        *zeros = array_new(layer->arena, zero_format_for(element), wide.rank, wide.shape);
        for (int64_t i = 0, count = array_count(zeros); i < count && is_valid; i++) {
            array_set_code(zeros, i, (uint64_t)integer_wrap(wide.format, array_code(&wide, i)));
            is_valid = number_in_range(element, array_value(&wide, i));
        }
    }
    return is_valid || layer_refuse(layer, PLANE_ZEROS, error, "hold %s",
                                    format_is_integer(element) ? "integers in the values' range"
                                                               : "only zeros, beside floats");
}

static bool unswizzle_scales(Layer *layer, const char **error) {
    Scheme *scheme = &layer->scheme;
    const Array *values = &layer->parts[PLANE_VALUES];
    Array *scales = &layer->parts[PLANE_SCALES], plain = *values;
    scheme->is_swizzled &= values->rank >= 2 && scales->format->bits == 8;
    if (values->rank < 2 || scales->format->bits != 8 ||
        (!scheme->is_swizzled && !scheme->may_be_swizzled))
        return true;
    int64_t usual = scales->format == FORMAT(F8E8M0) ? 32 : 16;
    plain.format = scales->format;
    plain.shape[plain.rank - 1] =
        ceil_div(array_columns(values), scheme->block[1] > 0 ? scheme->block[1] : usual);
    Array stored = stored_outline(PLANE_SWIZZLED, &plain);
    bool size_fits = array_count(&stored) == array_count(scales);
    bool looks_plain = array_count(&plain) == array_count(scales) &&
                       array_columns(&plain) == array_columns(scales);
    const Scale *wanted = layer_wanted_scale(layer);
    if (!scheme->is_swizzled &&
        (!size_fits || (looks_plain && (!wanted || wanted->layout != LAYOUT_SWIZZLED))))
        return true;
    if (!size_fits)
        return layer_refuse(layer, PLANE_SCALES, error,
                            "fill whole 128x4 tiles, as it is swizzled");
    plain = array_new(layer->arena, plain.format, plain.rank, plain.shape);
    restore_array(PLANE_SWIZZLED, &plain, scales->data);
    *scales = plain;
    scheme->is_swizzled = true;
    return true;
}

static int64_t stated_block(const Layer *layer, int dimension) {
    int from_end = layer->parts[PLANE_VALUES].rank - dimension;
    return from_end <= 2 ? layer->scheme.block[2 - from_end] : BLOCK_UNSTATED;
}

static int64_t entries_for(int64_t block, int64_t length) {
    return block == BLOCK_WHOLE ? 1 : ceil_div(length, block);
}

// The shape with the values' rank that the scales stand for. Libraries add and drop dimensions of
// length 1: [N] is [N, 1], and ModelOpt's [N/128, 1, K/128, 1] has two dimensions.
static bool find_scale_shape(const Layer *layer, Array *outline) {
    const Array *values = &layer->parts[PLANE_VALUES], *scales = &layer->parts[PLANE_SCALES];
    *outline = *values;
    bool is_stated = values->rank >= 2;
    for (int d = max_i64(values->rank - 2, 0); d < values->rank && is_stated; d++) {
        is_stated = stated_block(layer, d) != BLOCK_UNSTATED;
        if (is_stated)
            outline->shape[d] = entries_for(stated_block(layer, d), values->shape[d]);
    }
    if (is_stated && same_squeezed(outline, scales))
        return true;
    int rank = values->rank;
    for (int d = 0; d < rank; d++)
        outline->shape[d] = d < scales->rank ? scales->shape[d] : 1;
    if (rank >= 2 && scales->rank == rank + 2 && scales->shape[rank - 1] == 1)
        outline->shape[rank - 1] = scales->shape[rank];
    for (int d = 0; d < rank && scales->rank < rank; d++)
        if (outline->shape[d] != 1 && outline->shape[d] != values->shape[d])
            return false;
    return same_squeezed(outline, scales);
}

static bool misfit_scales(const Layer *layer, const char **error) {
    const Array *values = &layer->parts[PLANE_VALUES];
    bool is_stated = layer->scheme.source && layer->scheme.block[1] != BLOCK_UNSTATED;
    return layer_refuse(
        layer, PLANE_SCALES, error, "divide %s %s into %s", values->format->name,
        shape_string(layer->arena, values->shape, values->rank),
        is_stated ? arena_printf(layer->arena, "the blocks that %s gives", layer->scheme.source)
                  : "blocks");
}

// Rows of packed zero points start on a byte, so they may have to move.
static void reshape(Arena *arena, Array *array, const Array *outline) {
    Array old = *array;
    array->rank = outline->rank;
    memcpy(array->shape, outline->shape, sizeof(array->shape));
    if (!old.format || old.format->bits >= 8 || array_columns(&old) == array_columns(array))
        return;
    *array = array_new(arena, old.format, outline->rank, outline->shape);
    for (int64_t i = 0, count = array_count(array); i < count; i++)
        array_set_code(array, i, array_code(&old, i));
}

static bool shape_scales(Layer *layer, const char **error) {
    Array outline;
    if (!find_scale_shape(layer, &outline))
        return misfit_scales(layer, error);
    reshape(layer->arena, &layer->parts[PLANE_SCALES], &outline);
    reshape(layer->arena, &layer->parts[PLANE_ZEROS], &outline);
    return true;
}

// The entry of a part along K for entry `index` of a plane that also has K columns.
static double column_entry(const Array *part, const Array *plane, int64_t index) {
    int64_t k = array_columns(plane), matrix = index / k / array_rows(plane);
    return array_value(part, (matrix * k + index % k) % array_count(part));
}

// Gives the planes of scales and zero points an entry for each k: that of the group which `index`
// names, or else of its block. A stack gets a matrix of them for each of its own.
static void spread_columns(Layer *layer, const Array *index, Scale *scale) {
    const Array *values = &layer->parts[PLANE_VALUES];
    int last = values->rank - 1;
    for (int part = PLANE_SCALES; part <= PLANE_ZEROS; part++) {
        Array *plane = &layer->parts[part], old = *plane;
        if (!old.format)
            continue;
        *plane = array_new(layer->arena, old.format, values->rank, values->shape);
        int64_t position[MAX_RANK] = {0}, entry[MAX_RANK];
        for (int64_t i = 0, count = array_count(plane); i < count; i++) {
            for (int d = 0; d <= last; d++)
                entry[d] = scale->block[d] == BLOCK_WHOLE ? 0 : position[d] / scale->block[d];
            if (index && last >= 0)
                entry[last] = (int64_t)column_entry(index, plane, i);
            array_set_code(plane, i, array_code(&old, position_index(entry, old.shape, old.rank)));
            position_next(position, values->shape, values->rank);
        }
    }
    for (int d = 0; d <= last; d++)
        scale->block[d] = 1;
}

// An index whose groups are runs of neighbours only states their length, and -1 is "no index".
// Either way it is dropped.
static bool check_group_index(Layer *layer, const char **error) {
    Array *index = &layer->parts[PART_GROUP_INDEX];
    int64_t k = array_columns(layer->parts), groups = array_columns(&layer->parts[PLANE_SCALES]);
    if (!index->format)
        return true;
    if (!check_columns(layer, PART_GROUP_INDEX, error))
        return false;
    if (array_is_all(index, -1)) {
        index->format = NULL;
        return true;
    }
    int64_t group = 0;
    while (group < k && array_value(index, group) == 0)
        group++;
    bool is_regular = group > 0 && ceil_div(k, group) == groups;
    for (int64_t i = 0, count = array_count(index); i < count; i++) {
        double entry = array_value(index, i);
        if (!format_is_integer(index->format) || entry < 0 || entry >= (double)groups)
            return layer_refuse(layer, PART_GROUP_INDEX, error, "hold groups from 0 to %lld",
                                (long long)groups - 1);
        is_regular = is_regular && (int64_t)entry == i % k / group;
    }
    layer->scheme.block[1] = is_regular ? group : BLOCK_UNSTATED;
    index->format = is_regular ? NULL : index->format;
    return true;
}

// The block length that gives `entries` scales to `length` elements, or BLOCK_UNSTATED. Several
// may. The type's own wins if it divides evenly. Floats' blocks are otherwise powers of two, but
// a group of integers may be anything, and is not guessed.
static int64_t infer_block(int64_t length, int64_t entries, int64_t wanted, bool is_integer) {
    bool may_be_wanted = entries_for(wanted, length) == entries;
    if (may_be_wanted && (entries <= 1 || length % wanted == 0))
        return wanted;
    if (entries == 1 || entries == length)
        return entries == 1 ? BLOCK_WHOLE : 1;
    int64_t even = entries > 0 && length > 0 && length % entries == 0 ? length / entries : 0;
    for (int64_t block = 1; block <= length; block *= 2)
        if (entries_for(block, length) == entries)
            return is_integer && even && even != block && wanted != block ? BLOCK_UNSTATED : block;
    return may_be_wanted ? wanted : even ? even : BLOCK_UNSTATED;
}

static bool find_blocks(const Layer *layer, Scale *scale, const char **error) {
    const Array *values = &layer->parts[PLANE_VALUES], *scales = &layer->parts[PLANE_SCALES];
    const Scale *wanted = layer_wanted_scale(layer);
    bool is_one = array_rows(scales) == 1 && array_columns(scales) == 1;
    for (int d = 0; d < values->rank; d++) {
        int64_t length = values->shape[d], entries = scales->shape[d];
        int64_t block = stated_block(layer, d);
        if (d == values->rank - 1 && layer->parts[PART_GROUP_INDEX].format)
            continue;
        // One scale for a matrix can mean nothing else, whatever the config has.
        if (block == BLOCK_UNSTATED || (is_one && entries_for(block, length) != 1))
            block = infer_block(length, entries, wanted ? wanted->block[d] : 1,
                                format_is_integer(values->format));
        if (block == BLOCK_UNSTATED && entries > 0 && length > 0 && length % entries == 0)
            return layer_refuse(layer, PLANE_SCALES, error,
                                "have a config, or a type, that says how long its blocks are");
        if (block == BLOCK_UNSTATED || entries_for(block, length) != entries)
            return misfit_scales(layer, error);
        scale->block[d] = block;
    }
    return true;
}

// Multiplies each scale by the factor for its entry, in f32.
static void fold_scales(Layer *layer, int part,
                        double (*factor)(const Array *part, const Array *plane, int64_t index)) {
    Array *scales = &layer->parts[PLANE_SCALES], old = *scales;
    *scales = array_new(layer->arena, FORMAT(F32), old.rank, old.shape);
    for (int64_t i = 0, count = array_count(scales); i < count; i++) {
        double scale = array_value(&old, i), by = factor(&layer->parts[part], scales, i);
        scale = part == PART_TENSOR_DIVISOR ? scale / by : scale * by;
        array_set_code(scales, i, number_encode(FORMAT(F32), scale));
    }
    layer->parts[part].format = NULL;
    layer->scheme.is_swizzled = false;
}

// Only blocks of one element can hold groups that are scattered, or a factor for each column.
static bool apply_columns(Layer *layer, Scale *scale, const char **error) {
    const Array *index = &layer->parts[PART_GROUP_INDEX];
    const Array *factors = &layer->parts[PART_COLUMN_SCALES];
    if (index->format) {
        spread_columns(layer, index, scale);
        layer->note = arena_printf(layer->arena,
                                   "'%s' permutes the groups, as activation ordering does, and a "
                                   "Scale's blocks are runs of neighbours; a kernel that is also "
                                   "given LAYER.column_order gets the columns sorted",
                                   layer->part_names[PART_GROUP_INDEX]);
    }
    if (factors->format && !check_columns(layer, PART_COLUMN_SCALES, error))
        return false;
    if (factors->format && !array_is_all(factors, 1)) {
        spread_columns(layer, NULL, scale);
        fold_scales(layer, PART_COLUMN_SCALES, column_entry);
        layer->note = arena_printf(layer->arena,
                                   "'%s' gives each column a factor of its own; a kernel that is "
                                   "also given it gets the weights without",
                                   layer->part_names[PART_COLUMN_SCALES]);
    }
    return true;
}

static double expert_entry(const Array *part, const Array *plane, int64_t index) {
    return array_value(part, index / (array_count(plane) / plane->shape[0]));
}

// Experts whose second scales differ keep them, unless the type has them folded into the first.
static bool find_second_scale(Layer *layer, TensorType *type, const char **error) {
    Array *parts = layer->parts;
    int part = parts[PLANE_TENSOR_SCALE].format ? PLANE_TENSOR_SCALE : PART_TENSOR_DIVISOR;
    const Array *second = &parts[part];
    if (!second->format)
        return true;
    if (part == PLANE_TENSOR_SCALE && parts[PART_TENSOR_DIVISOR].format)
        return layer_refuse(layer, PART_TENSOR_DIVISOR, error, "not stand beside '%s'",
                            layer->part_names[part]);
    int64_t count = array_count(second);
    bool is_stacked = parts[PLANE_VALUES].rank == 3 && count == parts[PLANE_VALUES].shape[0] &&
                      count == parts[PLANE_SCALES].shape[0] && count > 0;
    if (!second->format->can_scale || (count != 1 && !is_stacked))
        return layer_refuse(layer, part, error, "be one float, or one for each expert");
    Scale scale = {second->format, true, .inverse = part == PART_TENSOR_DIVISOR};
    if (count > 1 && !array_is_all(second, array_value(second, 0))) {
        scale.per_tensor = false;
        scale.block[0] = type->scales[0].block[0] = 1;
        layer->note =
            arena_printf(layer->arena, "'%s' differs between the experts", layer->part_names[part]);
    }
    const Scale *wanted = layer_wanted_scale(layer);
    if (!scale.per_tensor && wanted && layer->wanted->scale_count == 1 &&
        wanted->format == FORMAT(F32)) {
        fold_scales(layer, part, expert_entry);
        return true;
    }
    type->scales[type->scale_count++] = scale;
    parts[PLANE_TENSOR_SCALE] = *second;
    return true;
}

static bool find_scales(Layer *layer, TensorType *type, const char **error) {
    const Array *scales = &layer->parts[PLANE_SCALES];
    const Scale *wanted = layer_wanted_scale(layer);
    Scale *first = &type->scales[type->scale_count++];
    if (!narrow_zeros(layer, error) || !unswizzle_scales(layer, error) ||
        !shape_scales(layer, error) || !check_group_index(layer, error) ||
        !find_blocks(layer, first, error) || !apply_columns(layer, first, error) ||
        !find_second_scale(layer, type, error))
        return false;
    if (array_count(scales) == 1 && type->scale_count == 1 && (!wanted || wanted->per_tensor)) {
        *first = (Scale){.per_tensor = true};
        layer->parts[PLANE_TENSOR_SCALE] = *scales;
    } else if (layer->scheme.is_swizzled) {
        first->layout = LAYOUT_SWIZZLED;
    }
    first->format = scales->format;
    first->zero_format = layer->parts[PLANE_ZEROS].format;
    first->zero_offset = layer->states_zeros_minus_one ? 1 : layer->zero_offset;
    return true;
}

// A plane that is stored minus one cannot hold a zero point of 0. But q * scale is also
// ((largest - q) - largest) * -scale, so such a block is turned over.
static void subtract_one(Arena *arena, Tensor *tensor) {
    *tensor = tensor_copy(arena, tensor);
    const Array *values = &tensor->arrays[PLANE_VALUES], *zeros = &tensor->arrays[PLANE_ZEROS];
    const Array *scales =
        &tensor->arrays[tensor_has(tensor, PLANE_SCALES) ? PLANE_SCALES : PLANE_TENSOR_SCALE];
    uint64_t largest = (uint64_t)values->format->largest;
    bool turns_any = false;
    for (int64_t i = 0, blocks = array_count(zeros); i < blocks; i++)
        turns_any |= array_code(zeros, i) == 0;
    int64_t position[MAX_RANK] = {0}, count = turns_any ? array_count(values) : 0;
    for (int64_t i = 0; i < count; i++, position_next(position, values->shape, values->rank))
        if (array_code(zeros, tensor_entry(tensor, PLANE_ZEROS, position)) == 0)
            array_set_code(values, i, largest - array_code(values, i));
    for (int64_t i = 0, blocks = array_count(zeros); i < blocks; i++) {
        uint64_t zero = array_code(zeros, i);
        if (zero == 0)
            array_set_code(scales, i, number_encode(scales->format, -array_value(scales, i)));
        array_set_code(zeros, i, (zero ? zero : largest) - 1);
    }
}

bool layer_read(Layer *layer, Unpacker *unpack, Tensor *tensor, const char **error) {
    TensorType *type = ARENA_NEW(layer->arena, TensorType);
    const Array *values = &layer->parts[PLANE_VALUES];
    if (!check_parts(layer, error) || !unpack(layer, error))
        return false;
    if (layer->records.type) {
        *tensor = layer->records;
        return !layer->sorts_columns ||
               sort_columns(layer, tensor->shape[tensor->type->rank - 1], error);
    }
    if (!check_shape(layer, error) ||
        (layer->sorts_columns && !sort_columns(layer, array_columns(values), error)) ||
        !find_scales(layer, type, error))
        return false;
    type->element = values->format;
    type->rank = values->rank;
    *tensor = tensor_outline(type, values->shape);
    for (PlaneRole role = 0; role <= PLANE_TENSOR_SCALE; role++)
        if (tensor_has(tensor, role))
            tensor->arrays[role].data = layer->parts[role].data;
    if (layer->states_zeros_minus_one)
        subtract_one(layer->arena, tensor);
    return true;
}
