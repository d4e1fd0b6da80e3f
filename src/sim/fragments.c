// The fragments of mma.sync.
//
// Lane l is in group g = l / 4, at place t = l % 4. A register holds e elements, lowest bits first.
// Element j of register r of an mma fragment is
//   A: row g + 8 * (r % 2), k = e * t + j + 4 * e * (r / 2)
//   B: column g,            k = e * t + j + 4 * e * r
// and value i of the accumulator is row g + 8 * (i / 2), column 2 * t + i % 2.
#include "sim/fragments.h"

enum { MAX_OPERAND_REGISTERS = 4 };

// A register's lanes in the order [place][group]. Loops that are left rolled become shuffles.
INLINE void order_by_place(const uint32_t *restrict row, uint32_t *restrict words) {
#pragma GCC unroll 1
    for (int group = 0; group < GROUPS; group++)
        for (int place = 0; place < PLACES; place++)
            words[place * GROUPS + group] = row[group * PLACES + place];
}

VECTORIZED void sim_unpack_operand(const Warp *warp, const Operand *registers, const PtxType *type,
                                   int depth, int halves, float *matrix) {
    int e = per_register(type), steps = depth / PLACES / e, count = steps * halves;
    Row words[MAX_OPERAND_REGISTERS];
    float values[MAX_OPERAND_REGISTERS][PLACES][GROUPS];
    for (int r = 0; r < count; r++)
        order_by_place(warp->rows[registers[r].row], words[r]);
    for (int j = 0; j < e; j++) {
        sim_decode_operands(type, (uint32_t *)words, j * type->bits, count * LANES,
                            (float *)values);
        for (int step = 0, r = 0; step < steps; step++)
            for (int half = 0; half < halves; half++, r++)
                for (int t = 0; t < PLACES; t++)
                    memcpy(&matrix[((e * (PLACES * step + t) + j) * halves + half) * GROUPS],
                           values[r][t], sizeof values[r][t]);
    }
}

// The sums go through words in the tile's order, where value i of each lane is column 2t + i % 2.
VECTORIZED void sim_unpack_sums(const Warp *warp, const Operand *registers, MatrixTile *tile) {
    uint32_t words[PLACES][2][2][GROUPS];
    bool is_packed = tile->sum_type->bits == 16;
    for (int i = 0; i < 4; i++) {
        const uint32_t *row = warp->rows[registers[is_packed ? i / 2 : i].row];
        int shift = is_packed ? 16 * (i % 2) : 0;
#pragma GCC unroll 1
        for (int g = 0; g < GROUPS; g++)
            for (int t = 0; t < PLACES; t++)
                words[t][i % 2][i / 2][g] = row[g * PLACES + t] >> shift;
    }
    sim_decode_sums(tile->sum_type, (uint32_t *)words, TILE_SUMS, (double *)tile->sums);
}

VECTORIZED void sim_pack_sums(const MatrixTile *tile, bool saturate, Row *restrict rows) {
    uint32_t words[PLACES][2][2][GROUPS];
    sim_encode_sums(tile->sum_type, (const double *)tile->sums, saturate, TILE_SUMS,
                    (uint32_t *)words);
    for (int i = 0; i < 4; i++) {
#pragma GCC unroll 1
        for (int g = 0; g < GROUPS; g++)
            for (int t = 0; t < PLACES; t++)
                rows[i][g * PLACES + t] = words[t][i % 2][i / 2][g];
    }
    for (int i = 0; tile->sum_type->bits == 16 && i < 2; i++)
        FOR_LANES (lane)
            rows[i][lane] = rows[2 * i][lane] | rows[2 * i + 1][lane] << 16;
}

static bool has_padding(const PtxType *type) {
    return type->kind == KIND_FLOAT && type->bits == 8 && format_bits(*type->format) < 8;
}

// Bits beside an FP6 or FP4 element nearly always mean that it lies in the wrong place.
void sim_check_padding(Warp *warp, int lane, const PtxType *type, uint32_t word) {
    if (!has_padding(type))
        return;
    int low = type->format->padding, bits = format_bits(*type->format);
    if (word & ~((low_bits(bits) << low) * 0x01010101))
        sim_fail(warp, lane,
                 "an operand holds 0x%08x, but each %s must lie in bits %d:%d of its byte, with "
                 "zeros around it",
                 word, type->name, low + bits - 1, low);
}

void sim_check_fragment_padding(Warp *warp, const Operand *registers, int count,
                                const PtxType *type) {
    for (int i = 0; has_padding(type) && i < count; i++)
        FOR_LANES (lane)
            sim_check_padding(warp, lane, type, warp->rows[registers[i].row][lane]);
}

double sim_decode_scale(Warp *warp, int lane, const PtxType *type, uint8_t code) {
    if (!type->format->scale_only && code & 0x80)
        sim_fail(warp, lane, "the ue4m3 scale 0x%02x has its top bit set", code);
    return float_decode(*type->format, code);
}
