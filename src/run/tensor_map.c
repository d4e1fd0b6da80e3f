#include "run/tensor_map.h"

#include "run/driver.h"
#include "support/checked.h"

#include <assert.h>

enum { MAX_BOX = 256, SPACED_ROW = 128 };

static const char *check_box(Arena *arena, const TensorMap *map) {
    int row_bytes = map->box[0] * map->element_bytes, swizzle = map->swizzle_bytes;
    if (map->rank < 1 || map->rank > TSR_MAP_RANK)
        return arena_printf(arena, "its rank must be 1 to 5, and is %d", map->rank);
    if (!is_power_of_two(map->element_bytes) || map->element_bytes > 8)
        return arena_printf(arena, "its elements must have 1, 2, 4 or 8 bytes, and have %d",
                            map->element_bytes);
    if (swizzle != 0 && swizzle != 32 && swizzle != 64 && swizzle != 128)
        return arena_printf(arena, "its swizzle must span 32, 64 or 128 bytes, and spans %d",
                            swizzle);
    for (int i = 0; i < map->rank; i++)
        if (map->box[i] < 1 || map->box[i] > MAX_BOX)
            return arena_printf(arena, "each side of its box must be 1 to 256, and one is %d",
                                map->box[i]);
    if (row_bytes % TENSOR_MAP_ALIGNMENT)
        return arena_printf(arena, "a row of its box must be a multiple of 16 bytes, and has %d",
                            row_bytes);
    if (map->packed_bits && (map->box[0] != SPACED_ROW || swizzle % SPACED_ROW))
        return "packed values need boxes of 128, and a swizzle of 128 bytes or none";
    if (swizzle && row_bytes > swizzle)
        return arena_printf(arena, "a row of its box must fit the %d-byte swizzle, and has %d",
                            swizzle, row_bytes);
    return NULL;
}

static tsr_view view_of(const Placement *placement) {
    tsr_view view = {placement->address, placement->outer_rank,
                     .row_entries = array_columns(&placement->stored), placement->row_bytes};
    for (int d = 0; d < view.rank; d++) {
        view.sizes[d] = placement->stored.shape[d];
        view.strides[d] = placement_stride(placement, d);
    }
    return view;
}

const char *map_describe(Arena *arena, const TensorMap *map, const Placement *placement,
                         MapDescription *description) {
    *description = (MapDescription){map, placement};
    const char *broken = check_box(arena, map);
    if (broken || placement->size == 0)
        return broken;
    assert(map->rank == placement->outer_rank + 1);
    tsr_view view = view_of(placement);
    tsr_breach breach = tsr_shape_map(&view, map_element_bits(map), &description->shape);
    return breach.rule ? arena_printf(arena, "%s %lld", breach.rule, (long long)breach.number)
                       : NULL;
}

int map_element_bits(const TensorMap *map) {
    return map->packed_bits ? map->packed_bits : 8 * map->element_bytes;
}

int map_alignment(const TensorMap *map) {
    return TENSOR_MAP_ALIGNMENT << (map->packed_bits != 0);
}

int map_data_type(const TensorMap *map) {
    if (map->packed_bits)
        return map->packed_bits == 4 ? CUDA_MAP_SPACED_4_BITS : CUDA_MAP_SPACED_6_BITS;
    static const int types[] = {
        [1] = CUDA_MAP_UINT8, [2] = CUDA_MAP_UINT16, [4] = CUDA_MAP_UINT32, [8] = CUDA_MAP_UINT64};
    return types[map->element_bytes];
}

int map_swizzle(const TensorMap *map) {
    static const int swizzles[] = {
        [32] = CUDA_SWIZZLE_32B, [64] = CUDA_SWIZZLE_64B, [128] = CUDA_SWIZZLE_128B};
    return swizzles[map->swizzle_bytes];
}
