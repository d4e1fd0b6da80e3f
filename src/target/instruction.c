#include "target/instruction.h"

#include "support/arena.h"

#define M(bit) (1 << (BOX_M + (bit)))
#define N(bit) (1 << (BOX_N + (bit)))
#define K(bit) (1 << (BOX_K + (bit)))

// clang-format off
// mma.sync, by the width of its operands' elements.
static const Fragment a32 = {{K(0), K(1), M(0), M(1), M(2)}, {M(3), K(2)}};
static const Fragment b32 = {{K(0), K(1), N(0), N(1), N(2)}, {K(2)}};
static const Fragment a16 = {{K(1), K(2), M(0), M(1), M(2)}, {K(0), M(3), K(3)}};
static const Fragment b16 = {{K(1), K(2), N(0), N(1), N(2)}, {K(0), K(3)}};
static const Fragment a8  = {{K(2), K(3), M(0), M(1), M(2)}, {K(0), K(1), M(3), K(4)}};
static const Fragment b8  = {{K(2), K(3), N(0), N(1), N(2)}, {K(0), K(1), K(4)}};
static const Fragment a8_short = {{K(2), K(3), M(0), M(1), M(2)}, {K(0), K(1), M(3)}};
static const Fragment b8_short = {{K(2), K(3), N(0), N(1), N(2)}, {K(0), K(1)}};
static const Fragment a4  = {{K(3), K(4), M(0), M(1), M(2)}, {K(0), K(1), K(2), M(3), K(5)}};
static const Fragment b4  = {{K(3), K(4), N(0), N(1), N(2)}, {K(0), K(1), K(2), K(5)}};
static const Fragment c   = {{N(1), N(2), M(0), M(1), M(2)}, {N(0), M(3)}};

static const Fragment wmma_b = {{K(1), K(2), N(0), N(1), N(2)}, {K(0), K(3), N(3)}};
static const Fragment wmma_c = {{N(1), N(2), M(0), M(1), M(2)}, {N(0), M(3), N(3)}};

static const Fragment fma_a = {{0,    0,    0,    M(0), M(1)}, {0}};
static const Fragment fma_b = {{N(0), N(1), N(2), 0,    0},    {0}};
static const Fragment fma_c = {{N(0), N(1), N(2), M(0), M(1)}, {0}};

#define ONLY(id) (1U << FMT_##id)
#define INT8 (ONLY(I8) | ONLY(U8))
#define FP8 (ONLY(F8E4M3) | ONLY(F8E5M2))
#define NARROW (FP8 | ONLY(F6E3M2) | ONLY(F6E2M3) | ONLY(F4E2M1))
#define MMA(name, operands, sum, k, a, b) name, INSTRUCTION_MMA, operands, FMT_##sum, 16, 8, k, &(a), &(b), &c
#define WGMMA(name, operands, sum, k, a, b) name, INSTRUCTION_WGMMA, operands, FMT_##sum, 16, 8, k, &(a), &(b), &c, FEATURE_WGMMA
#define TCGEN05(name, operands, sum, m, k, ptx, kind) "tcgen05 " name, INSTRUCTION_TCGEN05, operands, FMT_##sum, m, 8, k, NULL, NULL, NULL, FEATURE_TCGEN05 | (FMT_##sum == FMT_I32) * FEATURE_TCGEN05_INT8, ptx, 0, kind
#define WMMA(id) "wmma m16n16k16", INSTRUCTION_WMMA, ONLY(id), FMT_F32, 16, 16, 16, &a16, &wmma_b, &wmma_c
#define FMA(id) "multiply-add", INSTRUCTION_FMA, ONLY(id), FMT_##id, 4, 8, 1, &fma_a, &fma_b, &fma_c

// Where two rows would serve, the first is the better.
const Instruction instructions[] = {
    {MMA("mma.sync m16n8k16",       ONLY(F16),    F32, 16, a16, b16)},
    {MMA("mma.sync m16n8k16",       ONLY(BF16),   F32, 16, a16, b16)},
    {MMA("mma.sync m16n8k8 tf32",   ONLY(F32),    F32, 8,  a32, b32)},
    {MMA("mma.sync m16n8k32 int8",  INT8,         I32, 32, a8,  b8)},
    {MMA("mma.sync m16n8k16 int8",  INT8,         I32, 16, a8_short, b8_short)},
    {MMA("mma.sync m16n8k64 nvfp4", ONLY(F4E2M1), F32, 64, a4,  b4), FEATURE_NARROW_MMA, 87, 0, "mxf4nvf4", false, FMT_F8E4M3, 16},
    {MMA("mma.sync m16n8k64 mxfp4", ONLY(F4E2M1), F32, 64, a4,  b4), FEATURE_NARROW_MMA, 87, 0, "mxf4nvf4", false, FMT_F8E8M0, 32},
    {MMA("mma.sync m16n8k32 mx",    NARROW,       F32, 32, a8,  b8), FEATURE_NARROW_MMA, 87, 0, "mxf8f6f4", true,  FMT_F8E8M0, 32},
    {MMA("mma.sync m16n8k32 f8f6f4", NARROW,      F32, 32, a8,  b8), FEATURE_NARROW_MMA, 87, 0, "f8f6f4",   true},
    {MMA("mma.sync m16n8k32 fp8",   FP8,          F32, 32, a8,  b8), FEATURE_FP8, 84, 128},
    {WGMMA("wgmma m64k16",          ONLY(F16),    F32, 16, a16, b16), 80},
    {WGMMA("wgmma m64k16",          ONLY(BF16),   F32, 16, a16, b16), 80},
    {WGMMA("wgmma m64k8 tf32",      ONLY(F32),    F32, 8,  a32, b32), 80},
    {WGMMA("wgmma m64k32 int8",     INT8,         I32, 32, a8,  b8),  80},
    {WGMMA("wgmma m64k32 fp8",      FP8,          F32, 32, a8,  b8),  80, 128},
    {TCGEN05("m128k16",        ONLY(F16),    F32, 128, 16, 86, "f16")},
    {TCGEN05("m128k16",        ONLY(BF16),   F32, 128, 16, 86, "f16")},
    {TCGEN05("m128k8 tf32",    ONLY(F32),    F32, 128, 8,  86, "tf32")},
    {TCGEN05("m128k32 int8",   INT8,         I32, 128, 32, 86, "i8")},
    {TCGEN05("m128k64 nvfp4",  ONLY(F4E2M1), F32, 128, 64, 88, "mxf4nvf4"), false, FMT_F8E4M3, 16},
    {TCGEN05("m128k64 mxfp4",  ONLY(F4E2M1), F32, 128, 64, 88, "mxf4"),     false, FMT_F8E8M0, 32},
    {TCGEN05("m128k32 mx",     NARROW,       F32, 128, 32, 88, "mxf8f6f4"), true,  FMT_F8E8M0, 32},
    {TCGEN05("m128k32 f8f6f4", NARROW,       F32, 128, 32, 86, "f8f6f4"),   true},
    {TCGEN05("m64k16",         ONLY(F16),    F32, 64,  16, 86, "f16")},
    {TCGEN05("m64k16",         ONLY(BF16),   F32, 64,  16, 86, "f16")},
    {TCGEN05("m64k8 tf32",     ONLY(F32),    F32, 64,  8,  86, "tf32")},
    {TCGEN05("m64k32 int8",    INT8,         I32, 64,  32, 86, "i8")},
    {WMMA(F16)}, {WMMA(BF16)},
    {FMA(F32)}, {FMA(F64)}, {FMA(I32)},
};
// clang-format on

const int instruction_count = COUNT_OF(instructions);

bool instruction_takes(const Instruction *instruction, const Target *target, const Format *a,
                       const Format *b) {
    uint32_t wanted = 1U << (a - formats) | 1U << (b - formats);
    return (instruction->operands & wanted) == wanted && target_has(target, instruction->features);
}

const Instruction *instruction_find(const Target *target, InstructionKind kind, const Format *a,
                                    const Format *b) {
    for (const Instruction *row = instructions; row < instructions + instruction_count; row++)
        if (row->kind == kind && !row->block && instruction_takes(row, target, a, b))
            return row;
    return NULL;
}

const Instruction *instruction_halved(const Instruction *whole) {
    for (const Instruction *row = instructions; row < instructions + instruction_count; row++)
        if (row->kind == whole->kind && row->operands == whole->operands && 2 * row->m == whole->m)
            return row;
    return NULL;
}

const Instruction *instruction_shortened(const Instruction *whole) {
    for (const Instruction *row = instructions; row < instructions + instruction_count; row++)
        if (row->kind == whole->kind && row->operands == whole->operands && 2 * row->k == whole->k)
            return row;
    return NULL;
}

bool instruction_is_short(const Instruction *instruction) {
    for (const Instruction *row = instructions; row < instructions + instruction_count; row++)
        if (instruction_shortened(row) == instruction)
            return true;
    return false;
}

int fragment_value_bits(const Fragment *fragment) {
    int bits = 0;
    while (bits < (int)COUNT_OF(fragment->value) && fragment->value[bits])
        bits++;
    return bits;
}

BoxCoord fragment_coord(const Fragment *fragment, int lane, int value) {
    BoxCoord coord = 0;
    for (size_t bit = 0; bit < COUNT_OF(fragment->lane); bit++)
        coord ^= lane >> bit & 1 ? fragment->lane[bit] : 0;
    for (size_t bit = 0; bit < COUNT_OF(fragment->value); bit++)
        coord ^= value >> bit & 1 ? fragment->value[bit] : 0;
    return coord;
}
