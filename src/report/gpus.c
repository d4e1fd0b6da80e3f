#include "report/gpus.h"

#include "support/arena.h"

#include <string.h>

// The limits of an SM are those of CUDA 13's architecture traits. The peaks are the vendor's, at
// boost clock, without sparsity, and with 32-bit sums.
// clang-format off
static const GpuModel models[] = {
    // target   GPU              SM: threads blocks TB/s  f64   f32   tf32   16-bit 8-bit  4-bit
    {"sm_80",   "A100 SXM 80 GB",         2048, 32, 2.039, {9.7,  19.5, 156,   312,   624}},
    {"sm_86",   "A40",                    1536, 16, 0.696, {0.59, 37.4, 74.8,  149.7, 299.3}},
    {"sm_89",   "L40S",                   1536, 24, 0.864, {1.4,  91.6, 183,   362,   733}},
    {"sm_90a",  "H100 SXM",               2048, 32, 3.350, {33.5, 66.9, 494.7, 989.4, 1979}},
    {"sm_100a", "B200",                   2048, 32, 7.700, {37.5, 75,   1125,  2250,  4500, 9000}},
    {"sm_120a", "RTX PRO 6000 Blackwell", 1536, 24, 1.792, {1.97, 126,  251.9, 503.8, 1008, 2015}},
};
// clang-format on

const char *const unit_names[UNIT_COUNT] = {"f64",
                                            "f32",
                                            "tf32 tensor cores",
                                            "16-bit tensor cores",
                                            "8-bit tensor cores",
                                            "4-bit tensor cores"};

const GpuModel *gpu_model(const Target *target) {
    for (const GpuModel *model = models; model < models + COUNT_OF(models); model++)
        if (strcmp(model->target, target->name) == 0)
            return model;
    return NULL;
}

Unit unit_of(const Instruction *instruction, const Target *target) {
    if (instruction->kind == INSTRUCTION_FMA)
        return instruction->accumulator == FMT_F64 ? UNIT_F64 : UNIT_F32;
    int widest = 0;
    for (int id = 0; id < FORMAT_COUNT; id++)
        if (instruction->operands >> id & 1 && formats[id].bits > widest)
            widest = formats[id].bits;
    // Where the tensor cores have a newer instruction, ptxas makes FP8 mma.sync out of f16 ones.
    bool is_emulated = instruction->kind == INSTRUCTION_MMA &&
                       instruction->operands >> FMT_F8E4M3 & 1 &&
                       target->features & (FEATURE_WGMMA | FEATURE_TCGEN05);
    if (widest == 32)
        return UNIT_TF32;
    if (widest == 16 || is_emulated)
        return UNIT_16;
    return widest == 4 ? UNIT_4 : UNIT_8;
}
