#include "data/files/fit.h"

#include "data/files/fields.h"
#include "data/number.h"
#include "data/quantize.h"
#include "data/record.h"
#include "support/failure.h"
#include "support/text.h"

#include <math.h>
#include <string.h>

// Returns whether the format holds the number exactly.
static bool set_exactly(const Array *array, int64_t index, double value) {
    array_set_code(array, index, number_encode(array->format, value));
    double stored = array_value(array, index);
    return stored == value || (isnan(stored) && isnan(value));
}

static bool cannot_hold(Arena *arena, const char *holder, const Array *numbers, int64_t index,
                        const char **error) {
    const Format *format = numbers->format;
    uint64_t code = array_code(numbers, index);
    const char *number =
        format_is_float(format)
            ? arena_printf(arena, "%.*g", format->bits == 64 ? 15 : 9, array_value(numbers, index))
        : format == FORMAT(U64)
            ? arena_printf(arena, "%llu", (unsigned long long)code)
            : arena_printf(arena, "%lld", (long long)integer_wrap(format, code));
    return FAIL(arena, error, "%s cannot hold %s%s%s", holder, number, numbers->rank ? ", at " : "",
                numbers->rank ? position_string(arena, numbers, index) : "");
}

// Rounds to nearest, and returns whether the format has room for the number.
static bool set_rounded(const Array *array, int64_t index, double value) {
    const Format *format = array->format;
    uint64_t code = number_encode(format, format_is_integer(format) ? rint(value) : value);
    // A storage format saturates even an infinity, whose code follows that of its largest value.
    array_set_code(array, index, code + (isinf(value) && format->role == ROLE_STORAGE));
    return number_in_range(format, value);
}

// Integers do not go through a double, which would round the widest.
static bool fit_number(const Array *numbers, const Array *into, int64_t index) {
    if (!format_is_integer(numbers->format) || !format_is_integer(into->format))
        return set_rounded(into, index, array_value(numbers, index));
    int64_t value = integer_wrap(numbers->format, array_code(numbers, index));
    array_set_code(into, index, (uint64_t)value);
    return integer_wrap(into->format, (uint64_t)value) == value &&
           (array_value(numbers, index) < 0) == (array_value(into, index) < 0);
}

bool plane_fit(Arena *arena, const Array *numbers, PlaneRole role, const Array *into,
               const char **error) {
    if (numbers->format == into->format && array_columns(numbers) == array_columns(into)) {
        memcpy(into->data, numbers->data, (size_t)array_bytes(into));
        return true;
    }
    bool is_scale = role == PLANE_SCALES || role == PLANE_TENSOR_SCALE;
    for (int64_t i = 0, count = array_count(into); i < count; i++)
        if (!fit_number(numbers, into, i) ||
            (is_scale && array_value(into, i) == 0 && array_value(numbers, i) != 0))
            return cannot_hold(arena, into->format->name, numbers, i, error);
    return true;
}

bool tensor_check_signs(Arena *arena, const Tensor *tensor, const char **error) {
    const Array *scales = &tensor->arrays[PLANE_SCALES];
    if (tensor->type->element != FORMAT(F4E2M1) || scales->format != FORMAT(F8E4M3))
        return true;
    for (int64_t i = 0, count = array_count(scales); i < count; i++)
        if (scales->data[i] > INT8_MAX && signbit(array_value(scales, i)))
            return cannot_hold(arena, "a block scale of NVFP4 has no sign, and", scales, i, error);
    return true;
}

static bool quantize(Arena *arena, const Array *numbers, const TensorType *wanted,
                     FitOptions options, Tensor *tensor, const char **error) {
    Recipe recipe = options.recipe ? *options.recipe : recipe_default(wanted);
    *tensor = tensor_new(arena, wanted, numbers->shape);
    int64_t lost = tensor_fill_quantized(tensor, numbers, recipe, options.tensor_scale);
    if (lost < 0)
        return true;
    const char *holder = tensor_type_string(arena, wanted);
    if (options.tensor_scale)
        holder = arena_printf(arena, "with the tensor_scale %g, %s", *options.tensor_scale, holder);
    return cannot_hold(arena, holder, numbers, lost, error);
}

static bool dequantize(Arena *arena, const Tensor *stored, const Array *into, const char **error) {
    int64_t position[MAX_RANK] = {0}, count = array_count(into);
    for (int64_t i = 0; i < count; i++, position_next(position, into->shape, into->rank))
        if (!set_rounded(into, i, tensor_meaning(stored, position))) {
            Array meanings = tensor_meanings(arena, stored, FORMAT(F64));
            return cannot_hold(arena, into->format->name, &meanings, i, error);
        }
    return true;
}

// Each of the functions below returns what stands in the way, or NULL.

// Shorter blocks can repeat the scales of longer ones.
static const char *check_blocks(const Tensor *stored, const Tensor *tensor) {
    if (tensor_has(stored, PLANE_SCALES) != tensor_has(tensor, PLANE_SCALES))
        return tensor_has(stored, PLANE_SCALES) ? "the type has no block scales"
                                                : "the file has no block scales";
    for (int d = 0; d < stored->planes[PLANE_SCALES].rank; d++) {
        int64_t have = stored->planes[PLANE_SCALES].block[d];
        int64_t want = tensor->planes[PLANE_SCALES].block[d];
        if (stored->arrays[PLANE_SCALES].shape[d] > 1 && (want == BLOCK_WHOLE || have % want != 0))
            return "the blocks differ";
    }
    return NULL;
}

// The stored entry that covers entry `index` of the new tensor's plane.
static double stored_entry(const Tensor *stored, const Tensor *tensor, PlaneRole role,
                           int64_t index) {
    const Array *array = &tensor->arrays[role];
    int64_t position[MAX_RANK] = {0};
    position_of_index(index, array->shape, array->rank, position);
    for (int d = 0; d < array->rank; d++)
        position[d] *= tensor->planes[role].block[d];
    return array_value(&stored->arrays[role], tensor_entry(stored, role, position));
}

// Copies a plane that has the same format and entries in both.
static bool copy_alike(const Tensor *stored, const Tensor *tensor, PlaneRole role) {
    const Array *have = &stored->arrays[role], *want = &tensor->arrays[role];
    bool is_alike = have->format == want->format && have->rank == want->rank &&
                    memcmp(stored->planes[role].block, tensor->planes[role].block,
                           have->rank * sizeof(int64_t)) == 0;
    if (is_alike)
        memcpy(want->data, have->data, (size_t)array_bytes(want));
    return is_alike;
}

static const char *fit_scales(Arena *arena, const Tensor *stored, const Tensor *tensor,
                              PlaneRole role) {
    if (!tensor_has(stored, role))
        return NULL;
    const Array *have = &stored->arrays[role];
    if (!tensor_has(tensor, role))
        return array_is_all(have, 1) ? NULL : "the type has no tensor-level scale";
    if (role == PLANE_TENSOR_SCALE && tensor->planes[role].rank == 0 && array_count(have) != 1 &&
        (array_count(have) == 0 || !array_is_all(have, array_value(have, 0))))
        return "the type has one second scale for all matrices";
    const Array *array = &tensor->arrays[role];
    bool flips =
        scale_of_role(stored->type, role)->inverse != scale_of_role(tensor->type, role)->inverse;
    if (!flips && copy_alike(stored, tensor, role))
        return NULL;
    for (int64_t i = 0, count = array_count(array); i < count; i++) {
        double scale = stored_entry(stored, tensor, role, i);
        if (flips)
            scale = 1 / scale;
        if (flips && role == PLANE_TENSOR_SCALE && number_in_range(FORMAT(F32), scale))
            scale = number_round(FORMAT(F32), scale);
        if (!set_exactly(array, i, scale))
            return arena_printf(arena, "%s cannot hold the scale %.9g", array->format->name, scale);
    }
    return NULL;
}

// Sets `*shift`, which is added to each value so that value - zero stays the same.
static const char *fit_zeros(Arena *arena, const Tensor *stored, const Tensor *tensor,
                             double *shift) {
    const Array *have = &stored->arrays[PLANE_ZEROS], *want = &tensor->arrays[PLANE_ZEROS];
    double offset = (double)zero_offset_of(stored->type) - zero_offset_of(tensor->type);
    if (!want->format) {
        int64_t count = have->format ? array_count(have) : 0;
        if (count > 0 && !array_is_all(have, array_value(have, 0)))
            return "the type has no plane of zero points";
        *shift = -(offset + (count ? array_value(have, 0) : 0));
        return NULL;
    }
    const Format *from = stored->type->element, *to = tensor->type->element;
    if (format_is_integer(from) && format_is_integer(to) && from->bits == to->bits)
        *shift = to->lowest - from->lowest;
    if (offset + *shift == 0 && copy_alike(stored, tensor, PLANE_ZEROS))
        return NULL;
    for (int64_t i = 0, count = array_count(want); i < count; i++) {
        double zero = have->format ? stored_entry(stored, tensor, PLANE_ZEROS, i) : 0;
        if (!set_exactly(want, i, zero + offset + *shift))
            return arena_printf(arena, "the type cannot hold the zero point %g",
                                zero + zero_offset_of(stored->type) + *shift);
    }
    return NULL;
}

static const char *fit_values(Arena *arena, const Array *have, const Array *want, double shift) {
    if (have->format == want->format && shift == 0) {
        memcpy(want->data, have->data, (size_t)array_bytes(want));
        return NULL;
    }
    for (int64_t i = 0, count = array_count(want); i < count; i++) {
        double value = shift == 0 ? array_value(have, i) : array_value(have, i) + shift;
        if (!set_exactly(want, i, value))
            return arena_printf(arena, "%s cannot hold the element %g", want->format->name, value);
    }
    return NULL;
}

// Another declaration fits if it has records of the same size, and reads these very ones alike.
static const char *fit_records(Arena *arena, const Tensor *stored, const Tensor *tensor) {
    const Record *have = stored->type->element->record, *want = tensor->type->element->record;
    if (!have || !want)
        return have ? "the file has records" : "the file has no records";
    if (records_match(have, want)) {
        records_copy(stored, tensor);
        return NULL;
    }
    if (have->length != want->length || have->bytes != want->bytes)
        return "the records differ in size";
    Tensor bytes =
        tensor_new(arena, &(TensorType){&have->packed, stored->type->rank}, stored->shape);
    records_copy(stored, &bytes);
    bytes.type = &(TensorType){&want->packed, stored->type->rank};
    records_copy(&bytes, tensor);
    for (int64_t i = 0, count = tensor_count(stored); i < count; i++) {
        double meant = record_meaning(stored, i), read = record_meaning(tensor, i);
        if (meant != read && !(isnan(meant) && isnan(read)))
            return arena_printf(arena, "it would read %.9g as %.9g", meant, read);
    }
    return NULL;
}

static const char *fit_losslessly(Arena *arena, const Tensor *stored, const Tensor *tensor) {
    if (stored->type->element->record || tensor->type->element->record)
        return fit_records(arena, stored, tensor);
    double shift = 0;
    const char *obstacle = check_blocks(stored, tensor);
    if (!obstacle)
        obstacle = fit_scales(arena, stored, tensor, PLANE_SCALES);
    if (!obstacle)
        obstacle = fit_scales(arena, stored, tensor, PLANE_TENSOR_SCALE);
    if (!obstacle)
        obstacle = fit_zeros(arena, stored, tensor, &shift);
    return obstacle ? obstacle : fit_values(arena, stored->arrays, tensor->arrays, shift);
}

// Each row of no elements still gets its scale, so a file of a few bytes could ask for terabytes.
static bool check_empty(Arena *arena, const Array *values, const TensorType *wanted,
                        const char **error) {
    enum { MOST_SCALES = 1 << 20 };
    Tensor outline = tensor_outline(wanted, values->shape);
    if (array_count(values) > 0 || array_count(&outline.arrays[PLANE_SCALES]) <= MOST_SCALES)
        return true;
    return FAIL(arena, error, "it is %s, and an empty tensor has at most %s scales",
                shape_string(arena, values->shape, values->rank), format_count(arena, MOST_SCALES));
}

static bool fit_plain(Arena *arena, const Array *values, const TensorType *wanted,
                      FitOptions options, Tensor *tensor, const char **error) {
    if (wanted->element->record)
        return FAIL(arena, error,
                    "it does not fit %s: the file has plain %s, and a format does not say how to "
                    "quantize\n  help: give a file that holds such records, or the planes one by "
                    "one, as in NAME.%s",
                    tensor_type_string(arena, wanted), values->format->name,
                    format_is_planar(wanted->element) ? wanted->element->record->fields->name
                                                      : "bytes");
    if (wanted->scale_count && format_is_wide_float(values->format))
        return quantize(arena, values, wanted, options, tensor, error);
    if (wanted->scale_count)
        return FAIL(arena, error,
                    "it does not fit %s: the file has %s codes but no scales\n  help: give floats "
                    "to be quantized, or each plane: NAME.values, NAME.scales and so on",
                    tensor_type_string(arena, wanted), values->format->name);
    *tensor = tensor_new(arena, wanted, values->shape);
    return plane_fit(arena, values, PLANE_VALUES, tensor->arrays, error);
}

bool tensor_fit(Arena *arena, const Tensor *stored, const TensorType *wanted, FitOptions options,
                Tensor *tensor, const char **error) {
    int rank = stored->type->rank;
    bool is_scalar =
        wanted->rank == 0 && tensor_count(stored) == 1 && !tensor_is_scaled(stored->type);
    if (rank != wanted->rank && !is_scalar)
        return FAIL(arena, error, "it is %s, but %s has %d dimension%s%s",
                    shape_string(arena, stored->shape, rank), tensor_type_string(arena, wanted),
                    wanted->rank, wanted->rank == 1 ? "" : "s",
                    rank == 3 && wanted->rank == 2 ? "; NAME[0] selects the first matrix" : "");
    if (!check_empty(arena, stored->arrays, wanted, error))
        return false;
    if (!tensor_is_scaled(stored->type))
        return fit_plain(arena, stored->arrays, wanted, options, tensor, error);
    *tensor = tensor_new(arena, wanted, stored->shape);
    if (!tensor_is_scaled(wanted) && format_is_wide_float(wanted->element))
        return dequantize(arena, stored, tensor->arrays, error);
    const char *obstacle = fit_losslessly(arena, stored, tensor);
    if (!obstacle)
        return true;
    TensorType fitting = *stored->type;
    if (fitting.element->record && !format_is_planar(wanted->element))
        fitting.element = &fitting.element->record->packed;
    memcpy(fitting.shape, wanted->shape, sizeof(fitting.shape));
    return FAIL(arena, error, "it does not fit %s: %s\n  help: the type that fits is %s",
                tensor_type_string(arena, wanted), obstacle, tensor_type_string(arena, &fitting));
}
