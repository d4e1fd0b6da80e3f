#include "target/gpu.h"

#include "support/checked.h"

enum { SM_REGISTERS = 65536, SHARED_STEP = 128, SHARED_RESERVED = 1024 };

// In the order of the targets. The limits of an SM are those of CUDA 13's architecture traits. The
// peaks are the vendor's, at boost clock, without sparsity, and with 32-bit sums. A family has its
// first GPU. The B300 is faster in FP4 only with an instruction of depth 96, which is not used.
// clang-format off
#define B200 {"B200", 148, 2048, 32, 1.98, 7.700, {37.5, 75, 1125, 2250, 4500, 9000}}
#define RTX_PRO_6000 {"RTX PRO 6000 Blackwell", 188, 1536, 24, 2.62, 1.792, {1.97, 126, 251.9, 503.8, 1008, 2015}}
static const GpuModel models[] = {
    // GPU                     SMs  threads blocks GHz TB/s f64  f32   tf32   16-bit 8-bit  4-bit
    {"A100 SXM 80 GB",         108, 2048, 32, 1.41, 2.039, {9.7,  19.5, 156,   312,   624}},
    {"A40",                    84,  1536, 16, 1.74, 0.696, {0.59, 37.4, 74.8,  149.7, 299.3}},
    {"L40S",                   142, 1536, 24, 2.52, 0.864, {1.4,  91.6, 183,   362,   733}},
    {"H100 SXM",               132, 2048, 32, 1.98, 3.350, {33.5, 66.9, 494.7, 989.4, 1979}},
    B200, B200,
    {"B300",                   148, 2048, 32, 1.98, 7.700, {1.2,  75,   1125,  2250,  4500, 9000}},
    RTX_PRO_6000, RTX_PRO_6000,
    {"DGX Spark",              48,  1536, 24, 2.54, 0.273, {0.49, 31,   62.5,  125,   250,  500}},
};
// clang-format on
_Static_assert(sizeof models / sizeof *models == TARGET_COUNT, "each target needs a row");

const char *const unit_names[UNIT_COUNT] = {"f64",
                                            "f32",
                                            "tf32 tensor cores",
                                            "16-bit tensor cores",
                                            "8-bit tensor cores",
                                            "4-bit tensor cores"};

const GpuModel *gpu_model(const Target *target) {
    return &models[target - targets];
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
                       instruction->operands >> FMT_F8E4M3 & 1 && wide_family(target);
    if (widest == 32)
        return UNIT_TF32;
    if (widest == 16 || is_emulated)
        return UNIT_16;
    return widest == 4 ? UNIT_4 : UNIT_8;
}

int blocks_by_registers(int warps, int registers) {
    int per_warp = (int)round_up(registers, REGISTER_STEP) * WARP_SIZE;
    return SM_REGISTERS / SM_QUARTERS / per_warp * SM_QUARTERS / warps;
}

int blocks_with_room(const Target *target, int warps, int64_t shared_bytes, int tensor_columns) {
    const GpuModel *gpu = gpu_model(target);
    int64_t blocks = min_i64(gpu->blocks_per_sm, gpu->threads_per_sm / WARP_SIZE / warps);
    blocks = min_i64(blocks, target->shared_bytes_per_sm / shared_footprint(shared_bytes));
    return (int)max_i64(min_i64(blocks, TMEM_COLUMNS / max_i64(tensor_columns, 1)), 1);
}

int registers_for(int warps, int blocks) {
    int64_t in_quarter = max_i64(ceil_div((int64_t)warps * blocks, SM_QUARTERS), 1);
    int64_t share = SM_REGISTERS / SM_QUARTERS / WARP_SIZE / in_quarter;
    return (int)max_i64(min_i64(share / REGISTER_STEP * REGISTER_STEP, MOST_REGISTERS), 1);
}

int64_t shared_footprint(int64_t bytes) {
    return round_up(size_add(bytes, SHARED_RESERVED), SHARED_STEP);
}
