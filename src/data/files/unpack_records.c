// Packings that no `Scale` describes. Each becomes the planes of a format of `std.formats`.
#include "data/files/unpack.h"

#include "data/files/fields.h"
#include "data/files/standard.h"
#include "data/number.h"
#include "data/record.h"
#include "support/checked.h"

#include <jansson.h>

static Tensor planar_outline(Arena *arena, const char *format, const Array *codes) {
    TensorType *type = ARENA_NEW(arena, TensorType);
    *type = (TensorType){&standard_type(arena, format)->element->record->planar, codes->rank};
    return tensor_outline(type, codes->shape);
}

// bitsandbytes

typedef struct QuantState {
    Array codes; // an outline
    json_int_t block, outer_block;
    double offset;
} QuantState;

static bool read_state(const Layer *layer, int part, QuantState *state, const char **error) {
    const Array *text = &layer->parts[part];
    json_t *shape = NULL,
           *json = text->format == FORMAT(U8)
                       ? json_loadb((const char *)text->data, array_bytes(text), 0, NULL)
                       : NULL;
    bool is_valid = json_unpack(json, "{s:o, s:I, s?I, s?F}", "shape", &shape, "blocksize",
                                &state->block, "nested_blocksize", &state->outer_block,
                                "nested_offset", &state->offset) == 0 &&
                    json_array_size(shape) >= 1 && json_array_size(shape) <= MAX_RANK &&
                    state->block > 0;
    state->codes = (Array){FORMAT(U4), is_valid ? (int)json_array_size(shape) : 0};
    for (int d = 0; d < state->codes.rank; d++) {
        state->codes.shape[d] = json_integer_value(json_array_get(shape, d));
        is_valid &= state->codes.shape[d] > 0 && state->codes.shape[d] <= INT32_MAX;
    }
    json_decref(json);
    return is_valid ||
           layer_refuse(layer, part, error, "be JSON with a \"shape\" and a \"blocksize\"");
}

static bool check_floats(const Layer *layer, int part, int64_t count, const char **error) {
    const Array *array = &layer->parts[part];
    return (array->format && format_is_wide_float(array->format) && array_count(array) == count) ||
           layer_refuse(layer, part, error, "be %lld floats", (long long)count);
}

static bool check_maxima(const Layer *layer, const QuantState *state, const char **error) {
    const Array *maxima = &layer->parts[PLANE_SCALES];
    int64_t blocks = ceil_div(array_count(&state->codes), state->block);
    if (state->outer_block <= 0 && !layer->parts[PART_OUTER_SCALES].format &&
        !layer->parts[PART_OUTER_TABLE].format)
        return check_floats(layer, PLANE_SCALES, blocks, error);
    if (maxima->format != FORMAT(U8) || array_count(maxima) != blocks || state->outer_block <= 0)
        return layer_refuse(layer, PLANE_SCALES, error,
                            "be %lld U8 codes, with a \"nested_blocksize\"", (long long)blocks);
    return check_floats(layer, PART_OUTER_TABLE, UINT8_MAX + 1, error) &&
           check_floats(layer, PART_OUTER_SCALES, ceil_div(blocks, state->outer_block), error);
}

// The library rounds to f32 after each step.
static double block_maximum(const Layer *layer, const QuantState *state, int64_t block) {
    const Array *parts = layer->parts;
    if (state->outer_block <= 0)
        return array_value(&parts[PLANE_SCALES], block);
    double level = array_value(&parts[PART_OUTER_TABLE], parts[PLANE_SCALES].data[block]);
    return number_round(FORMAT(F32), level * array_value(&parts[PART_OUTER_SCALES],
                                                         block / state->outer_block)) +
           number_round(FORMAT(F32), state->offset);
}

// Whether the file's levels are those of the format.
static bool has_levels(const Layer *layer, const Format *format) {
    const Array *levels = &layer->parts[PART_TABLE];
    Tensor probe =
        tensor_new(layer->arena, &(TensorType){format, 1}, (int64_t[]){format->record->length});
    array_set_code(&probe.arrays[field_role(0)], 0, number_encode(FORMAT(F32), 1));
    for (int64_t code = 0; code < array_count(levels); code++) {
        array_set_code(&probe.arrays[field_role(1)], 0, code);
        if (record_meaning(&probe, 0) != array_value(levels, code))
            return false;
    }
    return true;
}

static void swap_nibbles(const uint8_t *bytes, int64_t count, uint8_t *swapped) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        swapped[i] = (uint8_t)(bytes[i] << 4 | bytes[i] >> 4);
}

bool unpack_bitsandbytes_4bit(Layer *layer, const char **error) {
    bool is_fp4 = layer->parts[PART_FP4_STATE].format;
    const char *name = is_fp4 ? "BnbFP4" : "NF4";
    int part = is_fp4 ? PART_FP4_STATE : PART_NF4_STATE;
    QuantState state = {0};
    if (!read_state(layer, part, &state, error))
        return false;
    const Array *bytes = &layer->parts[PLANE_VALUES];
    if (array_bytes(bytes) != array_bytes(&state.codes))
        return layer_refuse(layer, PLANE_VALUES, error, "hold 4 bits for each of %s",
                            shape_string(layer->arena, state.codes.shape, state.codes.rank));
    Tensor outline = planar_outline(layer->arena, name, &state.codes);
    int length = outline.type->element->record->length;
    if (state.block % length != 0 || array_columns(&state.codes) % length != 0)
        return layer_refuse(layer, part, error,
                            "give blocks and rows that are multiples of %s's %d", name, length);
    if (!check_maxima(layer, &state, error) || !check_floats(layer, PART_TABLE, 1 << 4, error))
        return false;
    if (!has_levels(layer, outline.type->element))
        return layer_refuse(layer, PART_TABLE, error, "hold the levels of %s", name);
    layer->records = tensor_new(layer->arena, outline.type, outline.shape);
    const Array *maxima = &layer->records.arrays[field_role(0)],
                *codes = &layer->records.arrays[field_role(1)];
    for (int64_t i = 0, count = array_count(maxima); i < count; i++)
        array_set_code(
            maxima, i,
            number_encode(FORMAT(F32), block_maximum(layer, &state, i * length / state.block)));
    swap_nibbles(bytes->data, array_bytes(codes), codes->data);
    return true;
}

// MLX

// The shapes give only the bits of a whole group. Returns 0 unless one width suits all that is
// known.
static int affine_width(const Layer *layer, int64_t group_bits) {
    static const int widths[] = {2, 3, 4, 5, 6, 8};
    const Scheme *scheme = &layer->scheme;
    const Record *wanted = layer->wanted ? layer->wanted->element->record : NULL;
    int64_t stated = scheme->block[1] > 0      ? scheme->block[1]
                     : wanted && !scheme->bits ? wanted->length
                                               : 0;
    int found = 0, count = 0;
    for (const int *bits = widths; bits < widths + COUNT_OF(widths); bits++) {
        int64_t group = group_bits / *bits;
        if (group * *bits == group_bits && (group == 32 || group == 64 || group == 128) &&
            (!scheme->bits || scheme->bits == *bits) && (!stated || stated == group)) {
            found = *bits;
            count++;
        }
    }
    return count == 1 ? found : 0;
}

bool unpack_mlx_affine(Layer *layer, const char **error) {
    const Array *words = &layer->parts[PLANE_VALUES], *scales = &layer->parts[PLANE_SCALES];
    const Array *biases = &layer->parts[PART_BIASES];
    bool has_rows = format_is_wide_float(scales->format) && scales->rank == words->rank &&
                    words->rank >= 1 && words->rank <= MAX_RANK && array_columns(scales) > 0;
    for (int d = 0; has_rows && d < words->rank - 1; d++)
        has_rows = scales->shape[d] == words->shape[d];
    if (!has_rows)
        return layer_refuse(layer, PLANE_SCALES, error, "be floats, with a row for each of '%s'",
                            layer->part_names[PLANE_VALUES]);
    bool is_alike = biases->format == scales->format && biases->rank == scales->rank;
    for (int d = 0; is_alike && d < scales->rank; d++)
        is_alike = biases->shape[d] == scales->shape[d];
    if (!is_alike)
        return layer_refuse(layer, PART_BIASES, error,
                            "have the dtype and the shape of the scales");
    int64_t row_bits = fields_in_row(words, 1), groups = array_columns(scales);
    int bits = row_bits % groups ? 0 : affine_width(layer, row_bits / groups);
    if (!bits)
        return layer_refuse(layer, PLANE_VALUES, error,
                            "have a config whose \"bits\" and \"group_size\" give %lld groups",
                            (long long)groups);
    Array codes = fields_of_rows(layer->arena, words, integer_format(KIND_UNSIGNED, bits), bits,
                                 row_bits / bits);
    layer->records =
        planar_outline(layer->arena,
                       arena_printf(layer->arena, "MLXAffine<%s, %s, %lld>", codes.format->name,
                                    scales->format->name, (long long)(row_bits / bits / groups)),
                       &codes);
    const Array *fields[] = {scales, biases, &codes};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        layer->records.arrays[field_role((int)i)].data = fields[i]->data;
    return true;
}
