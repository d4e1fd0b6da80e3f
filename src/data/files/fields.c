#include "data/files/fields.h"

#include "data/number.h"
#include "data/stored.h"
#include "support/checked.h"
#include "support/failure.h"

#include <string.h>

const Format *integer_format(FormatKind kind, int bits) {
    const Format *narrowest = NULL;
    for (const Format *format = formats; format < formats + FORMAT_COUNT; format++)
        if (format->kind == kind && format->bits >= bits &&
            (!narrowest || format->bits < narrowest->bits))
            narrowest = format;
    return narrowest;
}

const Format *zero_format_for(const Format *format) {
    while (format_is_bit_stream(format))
        format = integer_format(format->kind, format->bits + 1);
    return format;
}

int64_t fields_in_row(const Array *array, int bits) {
    return size_mul(array_columns(array), array->format->bits) / bits;
}

Array fields_of_rows(Arena *arena, const Array *array, const Format *format, int bits,
                     int64_t count) {
    Array fields = *array;
    fields.format = format;
    if (fields.rank > 0)
        fields.shape[fields.rank - 1] = count;
    int64_t row_bytes = array_row_bytes(array);
    if (bits == format->bits && size_mul(count, bits) == size_mul(row_bytes, 8))
        return fields;
    fields = array_new(arena, format, fields.rank, fields.shape);
    uint64_t sign = format->kind == KIND_SIGNED ? UINT64_C(1) << (bits - 1) : 0;
    for (int64_t i = 0, total = array_count(&fields); i < total; i++) {
        uint64_t field = code_read(array->data + i / count * row_bytes, i % count, bits);
        array_set_code(&fields, i, (field ^ sign) - sign);
    }
    return fields;
}

Array array_transposed(Arena *arena, const Array *array) {
    return stored_array(arena, PLANE_TRANSPOSED, array, 0);
}

Array array_uninterleaved(Arena *arena, const Array *array) {
    Array plain = array_new(arena, array->format, array->rank, array->shape);
    restore_array(PLANE_INTERLEAVED, &plain, array->data);
    return plain;
}

bool array_is_all(const Array *array, double value) {
    int64_t count = array_count(array), period = array->format->bits; // the bytes of 8 entries
    // Without gaps, bytes that repeat the first 8 entries need no decoding.
    bool repeats = count > 8 && count * period == 8 * array_bytes(array) &&
                   memcmp(array->data, array->data + period, array_bytes(array) - period) == 0;
    for (int64_t i = 0; i < (repeats ? 8 : count); i++)
        if (array_value(array, i) != value)
            return false;
    return true;
}

// The index of the first byte above `largest`, or -1.
static int64_t first_above(const Array *bytes, int largest) {
    for (int64_t i = 0, count = array_count(bytes); i < count; i++)
        if (bytes->data[i] > largest)
            return i;
    return -1;
}

static bool decode_codes(Arena *arena, Array *array, const Format *format, const char **error) {
    int64_t wrong = first_above(array, (1 << format->bits) - 1);
    if (wrong >= 0)
        return FAIL(arena, error,
                    "%d is not a code of %s; a plane has one for each entry, not packed",
                    array->data[wrong], format->name);
    Array codes = array_new(arena, format, array->rank, array->shape);
    for (int64_t i = 0, count = array_count(array); i < count; i++)
        array_set_code(&codes, i, array->data[i]);
    *array = codes;
    return true;
}

// Small bytes could also be the numbers of a narrow integer, one each. Only the row's length tells.
static bool decode_packed(Arena *arena, Array *array, Wanted wanted, const char **error) {
    const Format *format = wanted.type->element;
    int64_t bytes = array_columns(array);
    int64_t length = wanted.row_length ? *wanted.row_length : fields_in_row(array, format->bits);
    if (format_is_integer(format) && wanted.row_length && length == bytes)
        return true;
    const char *shape = shape_string(arena, array->shape, array->rank);
    if (format_is_integer(format) && !wanted.row_length && bytes > 0 &&
        first_above(array, (int)format->largest) < 0)
        return FAIL(arena, error,
                    "it is u8 %s, which may be numbers or packed %s\n  help: give the row's length "
                    "with -D, or save numbers as int8",
                    shape, format->name);
    if (ceil_div(size_mul(length, format->bits), 8) != bytes)
        return FAIL(arena, error,
                    "it is u8 %s, so it holds packed %s, but a row of %lld takes %lld bytes\n  "
                    "help: save numbers as float32, or give a code for each entry as NAME.values",
                    shape, format->name, (long long)length,
                    (long long)ceil_div(size_mul(length, format->bits), 8));
    *array = fields_of_rows(arena, array, format, format->bits, length);
    return true;
}

bool array_decode_bytes(Arena *arena, Array *array, Wanted wanted, const char **error) {
    const Format *format =
        wanted.type && !tensor_is_scaled(wanted.type) ? wanted.type->element : NULL;
    if (format == FORMAT(BF16) && array->format == FORMAT(U16))
        array->format = format;
    if (!format || format->role == ROLE_COMPUTATIONAL || array->format != FORMAT(U8))
        return true;
    if (format->bits < 8 && !wanted.is_plane && array->rank > 0)
        return decode_packed(arena, array, wanted, error);
    return format_is_integer(format) || decode_codes(arena, array, format, error);
}
