// Packings of narrow integers in words.
#include "data/files/unpack.h"

#include "data/files/fields.h"
#include "data/number.h"
#include "support/checked.h"
#include "support/failure.h"

#include <assert.h>

static int64_t words_for(int64_t count, int bits) {
    return ceil_div(size_mul(count, bits), 32);
}

static bool has_shape(const Layer *layer, int part, const Format *format, int64_t rows,
                      int64_t columns) {
    const Array *array = &layer->parts[part];
    return array->format == format && array->rank >= 2 &&
           array->rank == layer->parts[PLANE_VALUES].rank && array_rows(array) == rows &&
           array_columns(array) == columns;
}

static void transpose(Layer *layer, int part) {
    layer->parts[part] = array_transposed(layer->arena, &layer->parts[part]);
}

static void unpack_rows(Layer *layer, int part, FormatKind kind, int bits, int64_t count) {
    layer->parts[part] =
        fields_of_rows(layer->arena, &layer->parts[part], integer_format(kind, bits), bits, count);
}

static void unpack_nibbles(Layer *layer, int part, FormatKind kind, bool is_reordered) {
    Array *array = &layer->parts[part];
    unpack_rows(layer, part, kind, 4, fields_in_row(array, 4));
    if (is_reordered)
        *array = array_uninterleaved(layer->arena, array);
}

static void crop_rows(Layer *layer, int part, int64_t count) {
    Array *array = &layer->parts[part];
    *array = fields_of_rows(layer->arena, array, array->format, array->format->bits, count);
}

static bool check_matrices(const Layer *layer, const Format *words, const char **error) {
    const Array *values = &layer->parts[PLANE_VALUES], *scales = &layer->parts[PLANE_SCALES];
    if (values->format != words || values->rank < 2)
        return layer_refuse(layer, PLANE_VALUES, error, "be a matrix of %s words",
                            words->safetensors);
    if (scales->rank != values->rank || array_columns(scales) == 0 ||
        !format_is_wide_float(scales->format))
        return layer_refuse(layer, PLANE_SCALES, error, "be a matrix of floats");
    return true;
}

static const char *as_stated(const Layer *layer) {
    return layer->scheme.source ? arena_printf(layer->arena, ", as %s says", layer->scheme.source)
                                : "";
}

// compressed-tensors

// A short row may fit several widths.
static int width_of_rows(const Layer *layer, int64_t k) {
    int wanted = layer_wanted_scale(layer) ? layer->wanted->element->bits : 4;
    const int widths[] = {layer->scheme.bits, wanted, 4, 8, 2, 3, 5, 6, 7, 1};
    for (size_t i = 0; i < (layer->scheme.bits ? 1 : COUNT_OF(widths)); i++)
        if (widths[i] >= 1 && widths[i] <= 8 &&
            words_for(k, widths[i]) == array_columns(&layer->parts[PLANE_VALUES]))
            return widths[i];
    return 0;
}

// Packed ones run along N and have the values' offset. Others are signed numbers, which lack it.
static bool unpack_offset_zeros(Layer *layer, int bits, const char **error) {
    Array *zeros = &layer->parts[PLANE_ZEROS], numbers = *zeros;
    const Array *scales = &layer->parts[PLANE_SCALES];
    int64_t n = array_rows(&layer->parts[PLANE_VALUES]);
    int offset = 1 << (bits - 1);
    if (has_shape(layer, PLANE_ZEROS, FORMAT(I32), words_for(n, bits), array_columns(scales))) {
        transpose(layer, PLANE_ZEROS);
        unpack_rows(layer, PLANE_ZEROS, KIND_UNSIGNED, bits, n);
        transpose(layer, PLANE_ZEROS);
        return true;
    }
    if (!zeros->format || (array_count(zeros) == array_count(scales) && array_is_all(zeros, 0))) {
        zeros->format = NULL;
        layer->zero_offset = offset;
        return true;
    }
    bool is_valid = numbers.format->kind == KIND_SIGNED;
    *zeros = array_new(layer->arena, layer->parts[PLANE_VALUES].format, zeros->rank, zeros->shape);
    for (int64_t i = 0, count = array_count(zeros); i < count && is_valid; i++) {
        double zero = array_value(&numbers, i) + offset;
        is_valid = zero >= 0 && zero < 2 * offset;
        array_set_code(zeros, i, number_encode(zeros->format, zero));
    }
    return is_valid || layer_refuse(layer, PLANE_ZEROS, error,
                                    "be I32 words packed along N, or a signed %d-bit number for "
                                    "each scale",
                                    bits);
}

bool unpack_compressed_tensors(Layer *layer, const char **error) {
    const Array *values = &layer->parts[PLANE_VALUES], *shape = &layer->parts[PART_SHAPE];
    if (values->format != FORMAT(I32))
        return unpack_bytes(layer, error);
    if (values->rank < 2)
        return layer_refuse(layer, PLANE_VALUES, error, "be a matrix");
    if (!shape->format || array_count(shape) < 2 || !format_is_integer(shape->format))
        return layer_refuse(layer, PART_SHAPE, error, "hold N and K");
    int64_t k = integer_wrap(shape->format, array_code(shape, array_count(shape) - 1));
    int bits = k >= 0 ? width_of_rows(layer, k) : 0;
    if (!bits && layer->scheme.bits)
        return layer_refuse(layer, PLANE_VALUES, error, "hold rows of %lld %d-bit values%s",
                            (long long)k, layer->scheme.bits, as_stated(layer));
    if (!bits)
        return layer_refuse(layer, PLANE_VALUES, error, "hold rows of the length in '%s'",
                            layer->part_names[PART_SHAPE]);
    unpack_rows(layer, PLANE_VALUES, KIND_UNSIGNED, bits, k);
    return unpack_offset_zeros(layer, bits, error);
}

// GPTQ

// AutoGPTQ packs a zero point of 0 as -1, which sets every higher bit of its word, so the other
// zero points there are lost. Did that happen, and nothing that only a subtraction explains?
static bool has_lost_zeros(const Array *words, int bits) {
    bool has_filled_word = false;
    uint64_t ones = (UINT64_C(1) << bits) - 1;
    for (int64_t i = 0, count = array_count(words); i < count; i++) {
        uint64_t word = array_code(words, i);
        int at = 0;
        while (at + bits < 32 && (word >> at & ones) != ones)
            at += bits;
        if (at + bits < 32 && word >> at != UINT32_MAX >> at)
            return false;
        has_filled_word |= at + bits < 32;
    }
    return has_filled_word;
}

static Array array_plus(Arena *arena, const Array *array, uint64_t addend, uint64_t mask) {
    Array sum = array_new(arena, array->format, array->rank, array->shape);
    for (int64_t i = 0, count = array_count(array); i < count; i++)
        array_set_code(&sum, i, (array_code(array, i) + addend) & mask);
    return sum;
}

// GPTQModel subtracts the ones from a whole word, so a zero point of 0 borrows from the next. Three
// bits do not fill words, and each field wraps alone.
static bool unpack_gptq_zeros(Layer *layer, int bits, int64_t n, bool is_minus_one,
                              const char **error) {
    Array *zeros = &layer->parts[PLANE_ZEROS];
    uint64_t largest = (UINT64_C(1) << bits) - 1;
    if (is_minus_one && bits != 3) {
        if (!layer->scheme.names_gptqmodel && has_lost_zeros(zeros, bits))
            return FAIL(layer->arena, error,
                        "'%s' has zero points of 0 as AutoGPTQ packs them, which overwrites their "
                        "neighbours; quantize with sym=True, or with GPTQModel",
                        layer->part_names[PLANE_ZEROS]);
        *zeros = array_plus(layer->arena, zeros, UINT32_MAX / largest, UINT32_MAX);
    }
    unpack_rows(layer, PLANE_ZEROS, KIND_UNSIGNED, bits, n);
    if (is_minus_one && bits == 3)
        *zeros = array_plus(layer->arena, zeros, 1, largest);
    transpose(layer, PLANE_ZEROS);
    return true;
}

// Without a config the type tells the versions apart, if it has a plane of zero points. Otherwise
// only symmetric weights do, and the rest are taken for version 1 to name the type that fits.
static bool guess_minus_one(Layer *layer, int bits, int64_t n, bool *is_minus_one,
                            const char **error) {
    const Scale *wanted = layer_wanted_scale(layer);
    Array zeros = fields_of_rows(layer->arena, &layer->parts[PLANE_ZEROS], FORMAT(U8), bits, n);
    int middle = 1 << (bits - 1);
    *is_minus_one =
        wanted && wanted->zero_format ? wanted->zero_offset != 0 : !array_is_all(&zeros, middle);
    layer->states_zeros_minus_one = *is_minus_one;
    if (wanted || !layer->is_final || !*is_minus_one || array_is_all(&zeros, middle - 1))
        return true;
    const char *name = zero_format_for(integer_format(KIND_UNSIGNED, bits))->name;
    return FAIL(layer->arena, error,
                "no config says whether '%s' holds zero points minus one\n  help: put the model's "
                "config.json beside the file, or use a type with `zero: %s + 1`, or with `zero: "
                "%s` for gptq_v2",
                layer->part_names[PLANE_ZEROS], name, name);
}

static bool unpack_gptq_as(Layer *layer, Packing packing, const char **error) {
    const Array *values = &layer->parts[PLANE_VALUES], *scales = &layer->parts[PLANE_SCALES];
    const Array *zeros = &layer->parts[PLANE_ZEROS], *index = &layer->parts[PART_GROUP_INDEX];
    if (!check_matrices(layer, FORMAT(I32), error))
        return false;
    int64_t n = array_columns(scales), width = layer->scheme.bits;
    if (array_columns(values) != n)
        return layer_refuse(layer, PLANE_VALUES, error, "have a column for each of '%s'%s",
                            layer->part_names[PLANE_SCALES], as_stated(layer));
    if (!width && zeros->format)
        width = array_columns(zeros) * 32 / n;
    if (width >= 5 && width <= 7)
        return FAIL(layer->arena, error,
                    "'%s' is %d-bit GPTQ in bit planes (gptq_p), which tensorc does not read",
                    layer->part_names[PLANE_VALUES], (int)width);
    int bits = width >= 2 && width <= 8 ? (int)width : 4;
    if (bits != width ||
        !has_shape(layer, PLANE_ZEROS, FORMAT(I32), array_rows(scales), words_for(n, bits)))
        return layer_refuse(layer, PLANE_ZEROS, error, "hold %d bits for each scale%s", bits,
                            as_stated(layer));
    int64_t k = array_rows(values) * 32 / bits;
    if (index->format && words_for(array_columns(index), bits) == array_rows(values))
        k = array_columns(index);
    const Scale *wanted = layer_wanted_scale(layer);
    bool is_minus_one = packing == PACKING_GPTQ;
    layer->states_zeros_minus_one = wanted && wanted->zero_format && wanted->zero_offset == 1;
    if (packing == PACKING_UNSTATED && !guess_minus_one(layer, bits, n, &is_minus_one, error))
        return false;
    transpose(layer, PLANE_VALUES);
    unpack_rows(layer, PLANE_VALUES, KIND_UNSIGNED, bits, k);
    transpose(layer, PLANE_SCALES);
    return unpack_gptq_zeros(layer, bits, n, is_minus_one, error);
}

bool unpack_gptq(Layer *layer, const char **error) {
    return unpack_gptq_as(layer, PACKING_GPTQ, error);
}

bool unpack_gptq_v2(Layer *layer, const char **error) {
    return unpack_gptq_as(layer, PACKING_GPTQ_V2, error);
}

// AWQ

static bool check_awq(const Layer *layer, const Format *words, const char **error) {
    if (layer->scheme.bits && layer->scheme.bits != 4)
        return FAIL(layer->arena, error, "%s has %d-bit AWQ, which tensorc does not read",
                    layer->scheme.source, layer->scheme.bits);
    return check_matrices(layer, words, error);
}

bool unpack_awq_gemm(Layer *layer, const char **error) {
    const Array *values = &layer->parts[PLANE_VALUES], *scales = &layer->parts[PLANE_SCALES];
    if (!check_awq(layer, FORMAT(I32), error))
        return false;
    if (array_columns(values) * 8 != array_columns(scales))
        return layer_refuse(layer, PLANE_VALUES, error, "be AWQ's [K, N/8]%s",
                            layer->scheme.source ? as_stated(layer) : " or GPTQ's [K/8, N]");
    if (!has_shape(layer, PLANE_ZEROS, FORMAT(I32), array_rows(scales), array_columns(values)))
        return layer_refuse(layer, PLANE_ZEROS, error, "hold 4 bits for each scale");
    unpack_nibbles(layer, PLANE_VALUES, KIND_UNSIGNED, true);
    unpack_nibbles(layer, PLANE_ZEROS, KIND_UNSIGNED, true);
    for (int part = PLANE_VALUES; part <= PLANE_ZEROS; part++)
        transpose(layer, part);
    return true;
}

// The GEMV packings pad each row of scales with zeros.
static bool drop_padding(Layer *layer, const char **error) {
    const Array *scales = &layer->parts[PLANE_SCALES];
    int64_t group = layer->scheme.block[1], columns = array_columns(scales), used = 0;
    for (int64_t i = 0, count = array_count(scales); i < count; i++)
        if (array_value(scales, i) != 0)
            used = max_i64(used, i % columns + 1);
    int64_t groups = group == BLOCK_UNSTATED ? used
                     : group == BLOCK_WHOLE  ? 1
                                             : ceil_div(array_columns(layer->parts), group);
    if (groups < used || groups > columns)
        return layer_refuse(layer, PLANE_SCALES, error, "have %lld groups and then zeros%s",
                            (long long)groups, as_stated(layer));
    crop_rows(layer, PLANE_SCALES, groups);
    crop_rows(layer, PLANE_ZEROS, groups);
    return true;
}

bool unpack_awq_gemv(Layer *layer, const char **error) {
    const Array *scales = &layer->parts[PLANE_SCALES];
    if (!check_awq(layer, FORMAT(I32), error))
        return false;
    if (!has_shape(layer, PLANE_ZEROS, FORMAT(I32), array_rows(scales),
                   words_for(array_columns(scales), 4)))
        return layer_refuse(layer, PLANE_ZEROS, error, "hold 4 bits for each scale");
    unpack_nibbles(layer, PLANE_VALUES, KIND_UNSIGNED, false);
    unpack_nibbles(layer, PLANE_ZEROS, KIND_UNSIGNED, false);
    return drop_padding(layer, error);
}

// A stored row takes turns between four rows, 64 columns at a time. In each 32 of those, place
// 8b + 4c + a holds column 8a + 2b + c.
static void deinterleave(Layer *layer) {
    Array *values = &layer->parts[PLANE_VALUES], words = *values;
    int64_t k = array_columns(&words);
    assert(words.rank >= 2);
    words.shape[words.rank - 2] *= 4;
    *values = array_new(layer->arena, FORMAT(U4), words.rank, words.shape);
    for (int64_t i = 0, count = array_count(values); i < count; i++) {
        int64_t at = i % (4 * k), row = i / (4 * k) * 4 + at / 64 % 4;
        int64_t column =
            at / 256 * 64 + at % 64 / 32 * 32 + at % 4 * 8 + at % 32 / 8 * 2 + at % 8 / 4;
        array_set_code(values, row * k + column, code_read(words.data, i, 4));
    }
}

// Each is stored as -zero * scale, rounded to the scale's format.
static bool divide_zeros(Layer *layer, const char **error) {
    Array *zeros = &layer->parts[PLANE_ZEROS], products = *zeros;
    *zeros = array_new(layer->arena, FORMAT(U4), products.rank, products.shape);
    for (int64_t i = 0, count = array_count(zeros); i < count; i++) {
        double scale = array_value(&layer->parts[PLANE_SCALES], i);
        double product = -array_value(&products, i);
        array_set_code(zeros, i, number_encode(FORMAT(U4), product / scale + 0.5));
        if (number_round(products.format, array_value(zeros, i) * scale) != product)
            return layer_refuse(layer, PLANE_ZEROS, error, "hold whole multiples of the scales");
    }
    return true;
}

bool unpack_awq_gemv_fast(Layer *layer, const char **error) {
    const Array *values = &layer->parts[PLANE_VALUES], *scales = &layer->parts[PLANE_SCALES];
    if (!check_awq(layer, FORMAT(I16), error))
        return false;
    if (array_columns(values) % 64 != 0 || array_rows(values) * 4 != array_columns(scales))
        return layer_refuse(layer, PLANE_VALUES, error, "be AWQ's [N/4, K], in runs of 64");
    if (!has_shape(layer, PLANE_ZEROS, scales->format, array_rows(scales), array_columns(scales)) ||
        array_count(&layer->parts[PLANE_ZEROS]) != array_count(scales))
        return layer_refuse(layer, PLANE_ZEROS, error, "hold a float for each scale");
    deinterleave(layer);
    transpose(layer, PLANE_SCALES);
    transpose(layer, PLANE_ZEROS);
    return drop_padding(layer, error) && divide_zeros(layer, error);
}

bool unpack_qweight(Layer *layer, const char **error) {
    const Array *values = &layer->parts[PLANE_VALUES], *scales = &layer->parts[PLANE_SCALES];
    if (values->format == FORMAT(I16))
        return unpack_awq_gemv_fast(layer, error);
    // The others would have a scale for every word, or for every weight.
    if (array_rows(values) == array_rows(scales) && array_rows(values) > 1 &&
        !layer->parts[PART_GROUP_INDEX].format)
        return unpack_awq_gemv(layer, error);
    return array_columns(values) == array_columns(scales)
               ? unpack_gptq_as(layer, PACKING_UNSTATED, error)
               : unpack_awq_gemm(layer, error);
}

// Quark

// Zero points are packed as the values are, unless there is only one.
static bool unpack_quark_part(Layer *layer, int part, int64_t count, const char **error) {
    const Scheme *scheme = &layer->scheme;
    const Array *array = &layer->parts[part];
    if (!array->format || array->rank == 0 || scheme->bits == 8)
        return true;
    if (array->format != (scheme->bits == 4 ? FORMAT(I32) : FORMAT(U8)) ||
        count > fields_in_row(array, scheme->bits) ||
        count + 8 <= fields_in_row(array, scheme->bits))
        return layer_refuse(layer, part, error, "hold rows of %lld %d-bit values%s",
                            (long long)count, scheme->bits, as_stated(layer));
    if (scheme->bits == 4) {
        unpack_nibbles(layer, part, scheme->element->kind, scheme->is_reordered);
        crop_rows(layer, part, count);
    } else {
        unpack_rows(layer, part, scheme->element->kind, scheme->bits, count);
    }
    return true;
}

bool unpack_quark(Layer *layer, const char **error) {
    const Scheme *scheme = &layer->scheme;
    Array *values = &layer->parts[PLANE_VALUES], *zeros = &layer->parts[PLANE_ZEROS];
    int64_t entries = array_columns(&layer->parts[PLANE_SCALES]);
    if (zeros->format && array_is_all(zeros, 0))
        zeros->format = NULL;
    if (format_is_float(scheme->element) || format_is_float(values->format))
        return unpack_bytes(layer, error);
    if (scheme->bits == 8 && values->format != scheme->element)
        return layer_refuse(layer, PLANE_VALUES, error, "be %s%s", scheme->element->safetensors,
                            as_stated(layer));
    int64_t length = scheme->is_transposed ? entries : fields_in_row(values, scheme->bits);
    if (!unpack_quark_part(layer, PLANE_VALUES, length, error) ||
        !unpack_quark_part(layer, PLANE_ZEROS, entries, error))
        return false;
    for (int part = PLANE_VALUES; part <= PLANE_ZEROS && scheme->is_transposed; part++) {
        if (layer->parts[part].format && layer->parts[part].rank < 2)
            return layer_refuse(layer, part, error, "be a matrix");
        if (layer->parts[part].format)
            transpose(layer, part);
    }
    return true;
}
