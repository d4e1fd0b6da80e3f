// tcgen05.mma, which one thread issues. Row m of the accumulator is lane m, except that 64 rows
// take 16 lanes of each quarter. In a pair, each block has its own 128 rows and half of B's
// columns. The product is computed at once, and is out of reach until the wait for its commit.
#include "sim/fragments.h"
#include "sim/memory.h"
#include "sim/operands.h"
#include "sim/tensor_memory.h"

enum { OPERAND_D, OPERAND_A, OPERAND_B, OPERAND_DESCRIPTOR, OPERAND_EXTRA };
enum { A_COLUMNS = DEPTH_BYTES / 4, MAX_SLABS = MAX_COLUMNS / SLAB_LINES };

typedef struct Product {
    Warp *warp;
    int lane;
    MmaShape shape;
    uint32_t d, bands;     // the accumulator's address and where its rows are
    uint32_t a, scales[2]; // tensor-memory addresses, as far as the instruction has them
    SharedMatrix a_matrix; // unless `a_in_tensor`
    bool a_in_tensor;
    double sum_factor; // 0 to ignore the old accumulator
    Block *owner;      // whose rows are being computed
    float b[MAX_SLABS][MAX_DEPTH][SLAB_LINES];
} Product;

static SharedMatrix operand_matrix(const Product *product, int side) {
    Warp *warp = product->warp;
    SharedMatrix matrix =
        sim_decode_tensor_matrix(warp, product->lane, &warp->instr->operands[OPERAND_A + side]);
    matrix.type = product->shape.types[side];
    matrix.transposed = product->shape.transposed[side];
    if (product->shape.depth == 32 && matrix.type->kind == KIND_FLOAT)
        matrix.packed_bits = format_bits(*matrix.type->format);
    return matrix;
}

static void read_slab(const Product *product, SharedMatrix matrix, Block *owner, uint32_t line,
                      float *values) {
    uint32_t offsets[MAX_SLAB_CHUNKS];
    matrix.owner = owner;
    int count = sim_read_slab(product->warp, &matrix, line, values, offsets);
    sim_shadow_read_tensor(product->warp, product->lane, owner, offsets, count,
                           matrix.packed_bits ? CHUNK_BYTES - 2 * matrix.packed_bits : 0);
}

static void read_a_from_shared(const Product *product, uint32_t row, MatrixTile *tile) {
    for (int half = 0; half < TILE_ROWS; half += SLAB_LINES) {
        float values[MAX_DEPTH][SLAB_LINES];
        read_slab(product, product->a_matrix, product->owner, row + half, (float *)values);
        for (int k = 0; k < tile->depth; k++)
            memcpy(&tile->a[k][half], values[k], sizeof values[k]);
    }
}

// A row is eight columns. Under the f8f6f4 kinds each element has a byte, as for mma.sync.
static void read_a_from_tensor(const Product *product, uint32_t first_lane, MatrixTile *tile) {
    int bits = 8 * DEPTH_BYTES / tile->depth;
    const PtxType *type = bits > tile->a_type->bits ? &ptx_e2m1_in_byte : tile->a_type;
    uint32_t codes[MAX_DEPTH][TILE_ROWS];
    for (int k = 0; k < tile->depth; k++) {
        const uint32_t *words =
            &product->owner->tensor->words[(product->a & UINT16_MAX) + k * bits / 32][first_lane];
        for (int row = 0; row < TILE_ROWS; row++) {
            sim_check_padding(product->warp, product->lane, type, words[row]);
            codes[k][row] = words[row] >> k * bits % 32;
        }
    }
    sim_decode_operands(type, (uint32_t *)codes, 0, tile->depth * TILE_ROWS, (float *)tile->a);
}

// The scales of row or column i are in lane i % 32 of column i / 32, again in every quarter.
static void read_scales(const Product *product, int side, uint32_t first, uint32_t count,
                        double *values) {
    const MmaShape *shape = &product->shape;
    for (int block = 0; block < shape->scale_count; block++) {
        int shift = 8 * (shape->scale_ids[side] + block);
        for (uint32_t i = first; i < first + count; i++) {
            uint32_t column = product->scales[side] + i / LANES;
            const uint32_t *word = &product->owner->tensor->words[column][i % LANES];
            for (int copy = LANES; copy < TENSOR_LANES; copy += LANES)
                if ((uint8_t)((word[copy] ^ *word) >> shift))
                    sim_fail(product->warp, product->lane,
                             "the scales in column %u differ between lanes %u and %u, and must "
                             "repeat every 32 lanes",
                             column, i % LANES, i % LANES + copy);
            *values++ =
                sim_decode_scale(product->warp, product->lane, shape->scale_type, *word >> shift);
        }
    }
}

VECTORIZED static void load_sums(const Product *product, uint32_t (*words)[TENSOR_LANES],
                                 uint32_t first_lane, MatrixTile *tile) {
    double *sums = (double *)tile->sums;
    if (product->sum_factor == 0) {
        memset(tile->sums, 0, sizeof tile->sums);
        return;
    }
    for (int column = 0; column < TILE_COLUMNS; column++)
        sim_decode_sums(tile->sum_type, &words[column][first_lane], TILE_ROWS, tile->sums[column]);
    for (int i = 0; i < TILE_SUMS; i++)
        sums[i] *= product->sum_factor;
}

// The lanes of the band that disable-output-lane leaves to be written.
static uint32_t enabled_rows(const Product *product, uint32_t first_lane) {
    const Instr *instr = product->warp->instr;
    if (instr->group_sizes[OPERAND_EXTRA] == 1)
        return low_bits(TILE_ROWS);
    uint32_t bit = product->owner->rank % instr->is.cta_group * TENSOR_LANES + first_lane;
    const uint32_t *masks = operand_row(product->warp, instr, OPERAND_EXTRA + (int)bit / 32);
    return ~masks[product->lane] >> bit % 32 & low_bits(TILE_ROWS);
}

VECTORIZED static void store_sums(const Product *product, uint32_t (*words)[TENSOR_LANES],
                                  uint32_t first_lane, const MatrixTile *tile) {
    uint32_t codes[TILE_COLUMNS][TILE_ROWS], enabled = enabled_rows(product, first_lane);
    sim_encode_sums(tile->sum_type, (const double *)tile->sums, product->shape.saturated, TILE_SUMS,
                    (uint32_t *)codes);
    for (int column = 0; column < TILE_COLUMNS; column++) {
        uint32_t *lanes = &words[column][first_lane];
        FOR_ROWS (row)
            lanes[row] = enabled >> row & 1 ? codes[column][row] : lanes[row];
    }
}

static void multiply_band(const Product *product, uint32_t row, uint32_t first_lane,
                          TileScales *scales) {
    const MmaShape *shape = &product->shape;
    MatrixTile tile;
    tile.depth = shape->depth;
    tile.a_type = shape->types[0];
    tile.b_type = shape->types[1];
    tile.sum_type = shape->sum_type;
    if (product->a_in_tensor)
        read_a_from_tensor(product, first_lane, &tile);
    else
        read_a_from_shared(product, row, &tile);
    if (shape->negated)
        sim_tile_negate(&tile);
    read_scales(product, 0, row, TILE_ROWS, (double *)scales->a);
    for (uint32_t slab = 0; slab < shape->columns / SLAB_LINES; slab++) {
        __auto_type words =
            &product->owner->tensor->words[(product->d & UINT16_MAX) + slab * SLAB_LINES];
        memcpy(tile.b, product->b[slab], tile.depth * sizeof *tile.b);
        read_scales(product, 1, slab * SLAB_LINES, SLAB_LINES, (double *)scales->b);
        load_sums(product, words, first_lane, &tile);
        if (shape->scale_count)
            sim_tile_multiply_scaled(&tile, scales);
        else
            sim_tile_multiply(&tile, (DotModel){tile.depth, 25, 23});
        store_sums(product, words, first_lane, &tile);
    }
}

static void touch_input(const Product *product, uint32_t bands, uint32_t column, uint32_t columns) {
    sim_tensor_touch(&(TensorAccess){product->warp, product->lane, TENSOR_MMA, product->owner,
                                     bands, column, columns, .reads = true});
}

static void multiply_in_block(const Product *product) {
    const MmaShape *shape = &product->shape;
    if (product->a_in_tensor)
        touch_input(product, product->bands, product->a & UINT16_MAX, A_COLUMNS);
    if (shape->scale_count) {
        touch_input(product, ALL_BANDS, product->scales[0], shape->rows / LANES);
        touch_input(product, ALL_BANDS, product->scales[1], (shape->columns + LANES - 1) / LANES);
    }
    uint32_t chain = (product->d & UINT16_MAX) | shape->columns << 9 | shape->rows << 15 |
                     (uint32_t)shape->depth << 23;
    sim_tensor_touch(&(TensorAccess){product->warp, product->lane, TENSOR_MMA, product->owner,
                                     product->bands, product->d & UINT16_MAX, shape->columns,
                                     product->sum_factor != 0, true, chain});
    TileScales scales = {.type = shape->scale_type, .count = shape->scale_count};
    uint32_t row = 0;
    FOR_BITS (band, product->bands) {
        multiply_band(product, row, band * BAND_LANES, &scales);
        row += TILE_ROWS;
    }
}

// The immediates are the offsets of D and A, and then those of the scales or scale-input-d.
static void read_operands(Product *product, const Instr *instr) {
    Warp *warp = product->warp;
    int lane = product->lane;
    const MmaShape *shape = &product->shape;
    uint32_t other_lane = shape->rows == TENSOR_LANES ? 0 : BAND_LANES;
    product->d = sim_tensor_address(warp, lane, instr->operands, instr->immediates[0], other_lane);
    product->bands = !other_lane ? ALL_BANDS : product->d >> 16 ? 0xaa : 0x55;
    product->a = 0;
    product->a_matrix = (SharedMatrix){0};
    product->a_in_tensor = instr->is.flags & FLAG_ADDRESSED;
    if (product->a_in_tensor) {
        product->a = sim_tensor_address(warp, lane, &instr->operands[OPERAND_A],
                                        instr->immediates[1], other_lane);
        if (product->a >> 16 != product->d >> 16 || shape->transposed[0])
            sim_fail(warp, lane, "an A in tensor memory must be K-major, and in the lanes of D");
    } else {
        product->a_matrix = operand_matrix(product, 0);
    }
    for (int side = 0; shape->scale_count && side < 2; side++)
        product->scales[side] = sim_tensor_address(
            warp, lane, &instr->operands[OPERAND_EXTRA + side], instr->immediates[2 + side], 0);
    bool accumulates = operand_row(warp, instr, instr->operand_count - 1)[lane] & 1;
    product->sum_factor = ldexp(accumulates, shape->scale_count ? 0 : -(int)instr->immediates[2]);
}

static void multiply(Warp *warp, const Instr *instr) {
    FOR_BITS (lane, warp->active) {
        Block *blocks[2];
        uint32_t count = sim_tensor_blocks(warp, lane, blocks);
        Product product; // too large to clear
        product.warp = warp;
        product.lane = lane;
        product.shape =
            sim_decode_mma(warp, lane, operand_row(warp, instr, OPERAND_DESCRIPTOR)[lane]);
        read_operands(&product, instr);
        SharedMatrix b = operand_matrix(&product, 1);
        uint32_t slabs = product.shape.columns / SLAB_LINES / count;
        for (uint32_t i = 0; i < count; i++)
            for (uint32_t slab = 0; slab < slabs; slab++)
                read_slab(&product, b, blocks[i], slab * SLAB_LINES,
                          (float *)product.b[i * slabs + slab]);
        for (uint32_t i = 0; i < count; i++) {
            product.owner = blocks[i];
            multiply_in_block(&product);
        }
        warp->block->stats.tensor_instructions++;
    }
}

static const char *check_dense(const Instr *instr) {
    bool masks = instr->operand_count > OPERAND_EXTRA + 1;
    if (masks && instr->group_sizes[OPERAND_EXTRA] != 4 * instr->is.cta_group)
        return "disable-output-lane takes four registers for each block";
    return (uint64_t)instr->immediates[2] > 15 ? "scale-input-d must be 0 to 15" : NULL;
}

// clang-format off
#define COLLECTOR " [collector::a::discard] " // which is what no qualifier means
#define ONLY_100A (100 | ONE_TARGET)
#define DENSE(words, rest, kind, sm)                                                               \
    {"tcgen05.mma", CTA_GROUP COLLECTOR words, "", "m Mq sq su sp" rest, multiply, sm, FLOW_PLAIN, \
     kind, check_dense},                                                                           \
    {"tcgen05.mma", CTA_GROUP COLLECTOR words, "", "m Mq sq su Sr sp" rest, multiply, sm,          \
     FLOW_PLAIN, kind, check_dense}
#define SCALED(words, kind, sm)                                                                    \
    {"tcgen05.mma", CTA_GROUP COLLECTOR "block_scale " words, "", "m Mq sq su m m sp", multiply,   \
     sm, FLOW_PLAIN, kind}
// clang-format on

const Form ptx_tensor_mma_forms[] = {
    DENSE("kind::f16", " i?", MMA_F16, SM_100A),
    DENSE("kind::tf32", " i?", MMA_TF32, SM_100A),
    DENSE("kind::f8f6f4", "", MMA_F8F6F4, SM_100A),
    DENSE("kind::i8", "", MMA_I8, ONLY_100A),
    SCALED("kind::mxf8f6f4 [block32]", MMA_MXF8F6F4, SM_100A),
    SCALED("kind::mxf8f6f4 scale_vec::1X", MMA_MXF8F6F4, ONLY_100A),
    SCALED("kind::mxf4 [block32]", MMA_MXF4, SM_100A),
    SCALED("kind::mxf4 scale_vec::2X", MMA_MXF4, ONLY_100A),
    SCALED("kind::mxf4nvf4 block16|block32", MMA_MXF4NVF4, SM_100A),
    SCALED("kind::mxf4nvf4 scale_vec::2X|scale_vec::4X", MMA_MXF4NVF4, ONLY_100A),
    {0},
};
