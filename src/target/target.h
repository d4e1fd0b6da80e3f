// The GPUs that tensorc compiles for: one row each, in target.c.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum Feature {
    FEATURE_FP8 = 1 << 0, // mma.sync and cvt for f8e4m3 and f8e5m2
    FEATURE_STMATRIX = 1 << 1,
    FEATURE_TMA = 1 << 2,
    FEATURE_NARROW_CONVERT = 1 << 3, // cvt for FP6, FP4 and f8e8m0
    FEATURE_BLOCK_SCALED_MMA = 1 << 4,
    FEATURE_WGMMA = 1 << 5,
    FEATURE_MULTICAST = 1 << 6,         // TMA to several blocks of a cluster
    FEATURE_NARROW_MMA = 1 << 7,        // mma.sync for FP6 and FP4, and with block scales
    FEATURE_TCGEN05 = 1 << 8,           // and its tensor memory
    FEATURE_SECTOR_LOADS = 1 << 9,      // a thread loads 32 bytes at once
    FEATURE_PAIRED_F32 = 1 << 10,       // one instruction multiplies or adds two f32 values
    FEATURE_DEPENDENT_LAUNCH = 1 << 11, // an entry may start before the one before it has ended
    FEATURE_BF16_ATOMICS = 1 << 12,
    FEATURE_TCGEN05_INT8 = 1 << 13,
} Feature;

typedef struct Target {
    const char *name;
    int ptx_version; // the lowest ISA that knows the target, times ten
    int64_t shared_bytes_per_block, shared_bytes_per_sm;
    int64_t global_bytes; // of the largest GPU of this kind; a file or a flag may say otherwise
    unsigned features;
} Target;

enum { TARGET_COUNT = 10, WARP_SIZE = 32, MAX_WARPS = 32 };
// Tensor memory is this many lanes by this many columns of 32 bits.
enum { TMEM_LANES = 128, TMEM_COLUMNS = 512 };

// The first is the default.
extern const Target targets[TARGET_COUNT];

// NULL if there is none.
const Target *target_named(const char *name);

static inline bool target_has(const Target *target, unsigned features) {
    return (target->features & features) == features;
}
