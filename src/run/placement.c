#include "run/placement.h"

#include "run/failure.h"
#include "support/checked.h"

#include <string.h>

// Row `row` of a placement, as an array of its own.
static Array host_row(const Placement *placement, int64_t row) {
    const Array *array = placement->array;
    Array part = {array->format, array->rank - placement->outer_rank};
    memcpy(part.shape, array->shape + placement->outer_rank, part.rank * sizeof(int64_t));
    part.data = row && array->data ? array->data + row * array_bytes(&part) : array->data;
    return part;
}

static uint8_t *new_image(Arena *arena, const Placement *placement) {
    uint8_t *image = memset(arena_alloc(arena, placement->size, 1), PADDING_BYTE, placement->size);
    for (int64_t row = 0; row < placement->rows; row++) {
        Array host = host_row(placement, row);
        if (placement->swizzled)
            swizzle(&host, image + row * placement->pitch);
        else
            memcpy(image + row * placement->pitch, host.data, (size_t)placement->row_bytes);
    }
    return image;
}

Placement placement_new(Arena *arena, const Argument *pointer, const Tensor *tensor,
                        RowLayout layout, int64_t alignment) {
    PlaneRole role = tensor_role(tensor, pointer->plane);
    const Array *array = &tensor->arrays[role];
    bool swizzled = tensor->planes[role].swizzled;
    Placement placement = {pointer, role, array, swizzled,
                           array->rank - (swizzled ? 2 : array->rank > 0)};
    Array row = host_row(&placement, 0);
    if (swizzled)
        row = swizzled_outline(&row);
    placement.rows = shape_count(array->shape, placement.outer_rank);
    placement.pitch = placement.row_bytes = array_bytes(&row);
    int64_t element_bytes = ceil_div(array->format->bits, 8);
    if (layout == ROWS_ALIGNED)
        placement.pitch = round_up(placement.pitch, alignment);
    if (layout == ROWS_OFFSET) { // an odd count of elements
        placement.pitch = size_mul((placement.pitch / element_bytes + 1) | 1, element_bytes);
        placement.offset = element_bytes;
    }
    if (placement.rows == 0 || placement.row_bytes == 0)
        return placement;
    placement.size = size_add(size_mul(placement.rows - 1, placement.pitch), placement.row_bytes);
    bool differs = pointer->param->is_mut || swizzled || placement.pitch != placement.row_bytes;
    placement.image = differs && array->data ? new_image(arena, &placement) : array->data;
    return placement;
}

int64_t placement_stride(const Placement *placement, int dimension) {
    return size_mul(placement->pitch, shape_count(placement->array->shape + dimension + 1,
                                                  placement->outer_rank - dimension - 1));
}

Slot placement_slot(const Placement *placement, int64_t entry) {
    Array row = host_row(placement, 0);
    int64_t count = array_count(&row);
    return (Slot){entry / count,
                  placement->swizzled ? swizzled_index(&row, entry % count) : entry % count};
}

int64_t placement_entry(const Placement *placement, Slot slot) {
    Array row = host_row(placement, 0);
    int64_t count = array_count(&row), place = slot.place;
    if (placement->swizzled)
        place = place * row.format->bits < 8 * placement->row_bytes ? unswizzled_index(&row, place)
                                                                    : -1;
    return place >= 0 && place < count ? slot.row * count + place : -1;
}

void placement_undefine(Arena *arena, Placement *placement) {
    int bits = placement->array->format->bits;
    placement->is_defined = ARENA_ARRAY(arena, bool, placement->size);
    for (int64_t at = 0; at < placement->size; at++)
        placement->is_defined[at] =
            placement_entry(placement,
                            (Slot){at / placement->pitch, at % placement->pitch * 8 / bits}) < 0;
}

// After copying, the plane is laid out afresh: any difference was not the kernel's to write.
bool placement_collect(Arena *arena, const Placement *placement, const char **error) {
    const char *name = placement->pointer->name;
    int unused_bits = (int)(-array_columns(placement->array) * placement->array->format->bits & 7);
    for (int64_t row = 0; row < placement->rows; row++) {
        Array host = host_row(placement, row);
        const uint8_t *bytes = placement->image + row * placement->pitch;
        if (placement->swizzled) {
            unswizzle(&host, bytes);
            continue;
        }
        uint8_t *last = &host.data[placement->row_bytes - 1], before = *last;
        memcpy(host.data, bytes, (size_t)placement->row_bytes);
        if (*last != before && *last >> (8 - unused_bits))
            return FAIL(arena, error, "the kernel set the unused bits that end row %lld of '%s'",
                        (long long)row, name);
    }
    const uint8_t *fresh = new_image(arena, placement);
    for (int64_t at = 0; at < placement->size; at++)
        if (fresh[at] != placement->image[at])
            return FAIL(arena, error, "the kernel wrote padding, at byte %lld of '%s'",
                        (long long)at, name);
    return true;
}
