// What decides a launch, apart from any driver. tensorc's own launcher uses this text, and so does
// each header that it generates; it is both C99 and C++.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TSR_MAX_STRIDES = 5, TSR_MAX_WINDOWS = 8, TSR_MAP_RANK = 5 };

// A plane where it lies: dense rows, along `rank` outer dimensions.
typedef struct tsr_view {
    uint64_t address;
    int rank;
    int64_t sizes[TSR_MAX_STRIDES], strides[TSR_MAX_STRIDES];
    int64_t row_entries, row_bytes;
    bool is_empty;
    uint64_t solid_end; // all from `address` up to here is the plane's own
} tsr_view;

// As cuTensorMapEncodeTiled takes them: innermost first, and strides from dimension 1 on.
typedef struct tsr_map_shape {
    uint64_t dimensions[TSR_MAP_RANK], strides[TSR_MAP_RANK - 1];
} tsr_map_shape;

// A limit that is broken, and the number that breaks it. `rule` is NULL if all is well.
typedef struct tsr_breach {
    const char *rule;
    int64_t number;
} tsr_breach;

static inline tsr_breach tsr_breach_of(const char *rule, int64_t number) {
    tsr_breach breach = {rule, number};
    return breach;
}

// Describes a plane that is not empty. Elements of 4 or 6 bits are spaced out by the copy.
static inline tsr_breach tsr_shape_map(const tsr_view *view, int element_bits,
                                       tsr_map_shape *shape) {
    bool is_spaced = element_bits < 8;
    int64_t misaligned = is_spaced ? 31 : 15, past = (int64_t)(view->address & 31) & misaligned;
    int64_t row =
        is_spaced ? view->row_entries : (view->row_bytes * 8 + element_bits - 1) / element_bits;
    if (past)
        return tsr_breach_of(is_spaced
                                 ? "its address must be a multiple of 32 bytes, and is off by"
                                 : "its address must be a multiple of 16 bytes, and is off by",
                             past);
    if (is_spaced && row % 128)
        return tsr_breach_of("a row must be a multiple of 128 values, and has", row);
    for (int i = 0; i <= view->rank; i++) {
        int64_t size = i ? view->sizes[view->rank - i] : row;
        if (size > INT64_C(1) << 32)
            return tsr_breach_of("each dimension must be at most 2^32, and one is", size);
        shape->dimensions[i] = (uint64_t)size;
    }
    for (int i = 0; i < view->rank; i++) {
        int64_t stride = view->strides[view->rank - 1 - i];
        if (stride >= INT64_C(1) << 40)
            return tsr_breach_of("each stride must be below 2^40 bytes, and one is", stride);
        if (stride & misaligned)
            return tsr_breach_of(is_spaced
                                     ? "each stride must be a multiple of 32 bytes, and one is"
                                     : "each stride must be a multiple of 16 bytes, and one is",
                                 stride);
        if (stride < view->row_bytes)
            return tsr_breach_of("each stride must span a row, and one is", stride);
        shape->strides[i] = (uint64_t)stride;
    }
    return tsr_breach_of(NULL, 0);
}

// A block for each combination of steps, with whole clusters along the last window but one. A count
// past the 2^31 - 1 that a launch allows comes out as 2^31.
static inline int64_t tsr_count_blocks(const int64_t *steps, int window_count, int cluster) {
    int64_t blocks = 1, too_many = INT64_C(1) << 31;
    for (int i = 0; i < window_count; i++) {
        int64_t count = steps[i] < too_many ? steps[i] : too_many;
        blocks *= cluster > 1 && i == window_count - 2 ? (count + cluster - 1) / cluster * cluster
                                                       : count;
        blocks = blocks < too_many ? blocks : too_many;
    }
    return blocks;
}

// The blocks to launch of a persistent grid: the whole clusters that fit, and at least one.
static inline int64_t tsr_fit_blocks(int64_t blocks, int64_t resident_blocks, int cluster) {
    int64_t most = resident_blocks > cluster ? resident_blocks / cluster * cluster : cluster;
    return blocks < most ? blocks : most;
}

// Compute capabilities are written as 90 for 9.0. An `a` target runs only on its own.
static inline bool tsr_device_runs(int capability, const char *target) {
    int wanted = 0;
    for (target += sizeof "sm_" - 1; *target >= '0' && *target <= '9'; target++)
        wanted = 10 * wanted + (*target - '0');
    return *target == 'a' ? capability == wanted : capability >= wanted;
}
