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
static const Fragment c   = {{N(1), N(2), M(0), M(1), M(2)}, {N(0), M(3)}};

static const Fragment wmma_b = {{K(1), K(2), N(0), N(1), N(2)}, {K(0), K(3), N(3)}};
static const Fragment wmma_c = {{N(1), N(2), M(0), M(1), M(2)}, {N(0), M(3), N(3)}};

static const Fragment fma_a = {{0,    0,    0,    M(0), M(1)}, {0}};
static const Fragment fma_b = {{N(0), N(1), N(2), 0,    0},    {0}};
static const Fragment fma_c = {{N(0), N(1), N(2), M(0), M(1)}, {0}};

const Instruction instructions[] = {
    {"mma.sync m16n8k16",      INSTRUCTION_MMA,  {FMT_F16, FMT_F16},       FMT_F32, 16, 8,  16, &a16,   &b16,    &c},
    {"mma.sync m16n8k16",      INSTRUCTION_MMA,  {FMT_BF16, FMT_BF16},     FMT_F32, 16, 8,  16, &a16,   &b16,    &c},
    {"mma.sync m16n8k8 tf32",  INSTRUCTION_MMA,  {FMT_F32, FMT_F32},       FMT_F32, 16, 8,  8,  &a32,   &b32,    &c},
    {"mma.sync m16n8k32 int8", INSTRUCTION_MMA,  {FMT_I8, FMT_U8},         FMT_I32, 16, 8,  32, &a8,    &b8,     &c},
    {"mma.sync m16n8k32 fp8",  INSTRUCTION_MMA,  {FMT_F8E4M3, FMT_F8E5M2}, FMT_F32, 16, 8,  32, &a8,    &b8,     &c,
     FEATURE_FP8, 84, 128},
    {"wgmma m64k16",           INSTRUCTION_WGMMA, {FMT_F16, FMT_F16},       FMT_F32, 16, 8, 16, &a16,   &b16,    &c, FEATURE_WGMMA, 80},
    {"wgmma m64k16",           INSTRUCTION_WGMMA, {FMT_BF16, FMT_BF16},     FMT_F32, 16, 8, 16, &a16,   &b16,    &c, FEATURE_WGMMA, 80},
    {"wgmma m64k8 tf32",       INSTRUCTION_WGMMA, {FMT_F32, FMT_F32},       FMT_F32, 16, 8, 8,  &a32,   &b32,    &c, FEATURE_WGMMA, 80},
    {"wgmma m64k32 int8",      INSTRUCTION_WGMMA, {FMT_I8, FMT_U8},         FMT_I32, 16, 8, 32, &a8,    &b8,     &c, FEATURE_WGMMA, 84},
    {"wgmma m64k32 fp8",       INSTRUCTION_WGMMA, {FMT_F8E4M3, FMT_F8E5M2}, FMT_F32, 16, 8, 32, &a8,    &b8,     &c, FEATURE_WGMMA, 80, 128},
    {"wmma m16n16k16",         INSTRUCTION_WMMA, {FMT_F16, FMT_F16},       FMT_F32, 16, 16, 16, &a16,   &wmma_b, &wmma_c},
    {"wmma m16n16k16",         INSTRUCTION_WMMA, {FMT_BF16, FMT_BF16},     FMT_F32, 16, 16, 16, &a16,   &wmma_b, &wmma_c},
    {"multiply-add",           INSTRUCTION_FMA,  {FMT_F32, FMT_F32},       FMT_F32, 4,  8,  1,  &fma_a, &fma_b,  &fma_c},
    {"multiply-add",           INSTRUCTION_FMA,  {FMT_F64, FMT_F64},       FMT_F64, 4,  8,  1,  &fma_a, &fma_b,  &fma_c},
    {"multiply-add",           INSTRUCTION_FMA,  {FMT_I32, FMT_I32},       FMT_I32, 4,  8,  1,  &fma_a, &fma_b,  &fma_c},
};
// clang-format on

const int instruction_count = COUNT_OF(instructions);

static bool takes(const Instruction *instruction, const Format *format) {
    return format == &formats[instruction->operands[0]] ||
           format == &formats[instruction->operands[1]];
}

const Instruction *instruction_find(const Target *target, InstructionKind kind, const Format *a,
                                    const Format *b) {
    for (const Instruction *row = instructions; row < instructions + instruction_count; row++)
        if (row->kind == kind && takes(row, a) && takes(row, b) &&
            target_has(target, row->features))
            return row;
    return NULL;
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
