#include "target/target.h"

#include <stddef.h>
#include <string.h>

#define KIB(count) ((int64_t)(count) << 10)
#define GIB(count) ((int64_t)(count) << 30)

enum {
    HOPPER = FEATURE_FP8 | FEATURE_STMATRIX | FEATURE_TMA | FEATURE_DEPENDENT_LAUNCH |
             FEATURE_BF16_ATOMICS,
    BLACKWELL = HOPPER | FEATURE_NARROW_CONVERT | FEATURE_BLOCK_SCALED_MMA | FEATURE_SECTOR_LOADS,
    SM_10X = BLACKWELL | FEATURE_MULTICAST | FEATURE_TCGEN05 | FEATURE_PAIRED_F32,
    SM_12X = BLACKWELL | FEATURE_NARROW_MMA,
};

// A device takes the last that it runs, so a family's target comes before those of its members.
// clang-format off
const Target targets[TARGET_COUNT] = {
    // name     PTX  shared: block  SM        global    features
    {"sm_80",   70,  KIB(163),      KIB(164), GIB(80),  0},
    {"sm_86",   71,  KIB(99),       KIB(100), GIB(48),  0},
    {"sm_89",   78,  KIB(99),       KIB(100), GIB(48),  FEATURE_FP8},
    {"sm_90a",  80,  KIB(227),      KIB(228), GIB(141), HOPPER | FEATURE_MULTICAST | FEATURE_WGMMA},
    {"sm_100f", 88,  KIB(227),      KIB(228), GIB(288), SM_10X},
    {"sm_100a", 86,  KIB(227),      KIB(228), GIB(192), SM_10X | FEATURE_TCGEN05_INT8},
    {"sm_103a", 88,  KIB(227),      KIB(228), GIB(288), SM_10X},
    {"sm_120f", 88,  KIB(99),       KIB(100), GIB(128), SM_12X},
    {"sm_120a", 87,  KIB(99),       KIB(100), GIB(96),  SM_12X},
    {"sm_121a", 88,  KIB(99),       KIB(100), GIB(128), SM_12X},
};
// clang-format on

const Target *target_named(const char *name) {
    for (const Target *target = targets; target < targets + TARGET_COUNT; target++)
        if (strcmp(target->name, name) == 0)
            return target;
    return NULL;
}
