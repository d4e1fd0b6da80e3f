#include "run/tensor.h"

#include "run/number.h"
#include "support/checked.h"

enum { SWIZZLE_ROWS = 128, SWIZZLE_COLUMNS = 4 };

Tensor tensor_outline(const TensorType *type, const int64_t *shape) {
    Tensor tensor = {type};
    for (int d = 0; d < type->rank; d++)
        tensor.shape[d] = shape[d];
    Plane planes[MAX_PLANES];
    int count = tensor_planes(type, planes);
    for (const Plane *plane = planes; plane < planes + count; plane++) {
        tensor.planes[plane->role] = *plane;
        tensor.arrays[plane->role] = (Array){plane->format, plane->rank};
        for (int d = 0; d < plane->rank; d++)
            tensor.arrays[plane->role].shape[d] = plane_dimension(plane, shape, d);
    }
    return tensor;
}

Tensor tensor_new(Arena *arena, const TensorType *type, const int64_t *shape) {
    Tensor tensor = tensor_outline(type, shape);
    for (Array *array = tensor.arrays; array < tensor.arrays + MAX_PLANES; array++)
        if (array->format)
            *array = array_new(arena, array->format, array->rank, array->shape);
    const Array *scale = &tensor.arrays[PLANE_TENSOR_SCALE];
    if (scale->format)
        array_set_code(scale, 0, number_encode(scale->format, 1));
    return tensor;
}

Tensor tensor_copy(Arena *arena, const Tensor *tensor) {
    Tensor copy = *tensor;
    for (Array *array = copy.arrays; array < copy.arrays + MAX_PLANES; array++)
        if (array->format)
            array->data = arena_copy(arena, array->data, (size_t)array_bytes(array));
    return copy;
}

PlaneRole tensor_role(const Tensor *tensor, int plane) {
    PlaneRole role = PLANE_VALUES;
    while (role < PLANE_TENSOR_SCALE && (!tensor_has(tensor, role) || plane-- > 0))
        role++;
    return role;
}

int64_t tensor_entry(const Tensor *tensor, PlaneRole role, const int64_t *position) {
    const Plane *plane = &tensor->planes[role];
    int64_t entry = 0;
    for (int d = 0; d < plane->rank; d++) {
        int64_t block = plane->block[d];
        if (block != BLOCK_WHOLE)
            entry = entry * tensor->arrays[role].shape[d] +
                    (block == 1 ? position[d] : position[d] / block);
    }
    return entry;
}

static double entry_value(const Tensor *tensor, PlaneRole role, const int64_t *position) {
    return array_value(&tensor->arrays[role], tensor_entry(tensor, role, position));
}

static double apply_scale(const Tensor *tensor, PlaneRole role, const int64_t *position,
                          double value) {
    if (!tensor_has(tensor, role))
        return value;
    double scale = entry_value(tensor, role, position);
    return scale_of_role(tensor->type, role)->inverse ? value / scale : value * scale;
}

double tensor_meaning(const Tensor *tensor, const int64_t *position) {
    double value = entry_value(tensor, PLANE_VALUES, position) - zero_offset_of(tensor->type);
    if (tensor_has(tensor, PLANE_ZEROS))
        value -= entry_value(tensor, PLANE_ZEROS, position);
    value = apply_scale(tensor, PLANE_SCALES, position, value);
    return apply_scale(tensor, PLANE_TENSOR_SCALE, position, value);
}

Array tensor_meanings(Arena *arena, const Tensor *tensor, const Format *format) {
    Array array = array_new(arena, format, tensor->type->rank, tensor->shape);
    int64_t position[MAX_RANK] = {0}, count = array_count(&array);
    for (int64_t i = 0; i < count; i++, position_next(position, array.shape, array.rank))
        array_set_code(&array, i, number_encode(format, tensor_meaning(tensor, position)));
    return array;
}

Array swizzled_outline(const Array *plain) {
    Array stored = *plain;
    stored.data = NULL;
    stored.shape[stored.rank - 1] = round_up(stored.shape[stored.rank - 1], SWIZZLE_COLUMNS);
    stored.shape[stored.rank - 2] = round_up(stored.shape[stored.rank - 2], SWIZZLE_ROWS);
    return stored;
}

// Tiles of 128 rows by 4 columns follow each other in row-major order. Within one, the entries of
// rows r, r + 32, r + 64 and r + 96 lie together.
int64_t swizzled_index(const Array *plain, int64_t index) {
    int64_t rows = plain->shape[plain->rank - 2], columns = array_columns(plain);
    int64_t column = index % columns, row = index / columns % rows, batch = index / columns / rows;
    int64_t tile_row = batch * ceil_div(rows, SWIZZLE_ROWS) + row / SWIZZLE_ROWS;
    int64_t tile = tile_row * ceil_div(columns, SWIZZLE_COLUMNS) + column / SWIZZLE_COLUMNS;
    return tile * SWIZZLE_ROWS * SWIZZLE_COLUMNS + row % 32 * 16 + row % SWIZZLE_ROWS / 32 * 4 +
           column % SWIZZLE_COLUMNS;
}

int64_t unswizzled_index(const Array *plain, int64_t stored) {
    int64_t rows = plain->shape[plain->rank - 2], columns = array_columns(plain);
    int64_t across = ceil_div(columns, SWIZZLE_COLUMNS), down = ceil_div(rows, SWIZZLE_ROWS);
    int64_t tile = stored / (SWIZZLE_ROWS * SWIZZLE_COLUMNS),
            at = stored % (SWIZZLE_ROWS * SWIZZLE_COLUMNS);
    int64_t row = tile / across % down * SWIZZLE_ROWS + at % 16 / 4 * 32 + at / 16;
    int64_t column = tile % across * SWIZZLE_COLUMNS + at % SWIZZLE_COLUMNS;
    return row < rows && column < columns ? (tile / across / down * rows + row) * columns + column
                                          : -1;
}

void swizzle(const Array *plain, uint8_t *swizzled) {
    for (int64_t i = 0, count = array_count(plain); i < count; i++)
        code_write(swizzled, swizzled_index(plain, i), plain->format->bits, array_code(plain, i));
}

void unswizzle(const Array *plain, const uint8_t *swizzled) {
    for (int64_t i = 0, count = array_count(plain); i < count; i++)
        array_set_code(plain, i,
                       code_read(swizzled, swizzled_index(plain, i), plain->format->bits));
}
