// wgmma.mma_async. Warp w of the warpgroup has rows 16w to 16w + 15, as a row of mma tiles: its A
// fragment and each eight columns of its accumulator are laid out as for mma.sync.
// The product is computed when the fourth warp arrives, and is out of reach until the wait.
#include "sim/fragments.h"
#include "sim/memory.h"
#include "sim/tensor_map.h"

// A slab is eight rows of A or columns of B, with 32 bytes of k each.
enum { SLAB_LINES = 8, DEPTH_BYTES = 32, SLAB_CHUNKS = 16, MAX_COLUMNS = 256, A_REGISTERS = 4 };
#define DESCRIPTOR_FIELDS UINT64_C(0xc00e3fff3fff3fff)

typedef struct SharedMatrix {
    const PtxType *type;
    uint32_t start, leading, stride, width; // in bytes; a width of 16 is no swizzle
    bool transposed;                        // m or n runs fastest, not k
} SharedMatrix;

static bool has_a_in_registers(const Instr *instr) {
    return instr->group_sizes[1] > 1;
}

static uint64_t uniform_value(Warp *first, const Operand *operand, const char *what) {
    uint64_t values[LANES], expected = 0;
    for (Warp *warp = first; warp < first + WARPGROUP_WARPS; warp++) {
        sim_read_lanes(warp, operand, values);
        expected = warp == first ? values[0] : expected;
        FOR_LANES (lane)
            if (values[lane] != expected)
                sim_fail(warp, lane, "%s differs between the threads of the warpgroup", what);
    }
    return expected;
}

static SharedMatrix read_descriptor(Warp *first, const Operand *operand, const PtxType *type,
                                    bool transposed) {
    static const uint32_t widths[] = {16, 128, 64, 32};
    uint64_t bits = uniform_value(first, operand, "a matrix descriptor");
    if (bits >> 49 & 7)
        sim_fail(first, -1, "a base offset in a matrix descriptor is not simulated");
    if (bits & ~DESCRIPTOR_FIELDS)
        sim_warn(first, "a matrix descriptor has bits set outside its fields");
    return (SharedMatrix){type,
                          (bits & 0x3fff) << 4,
                          (bits >> 16 & 0x3fff) << 4,
                          (bits >> 32 & 0x3fff) << 4,
                          widths[bits >> 62],
                          transposed};
}

// The address of the chunk that starts at row or column `line`, and at `k`.
static uint32_t chunk_address(const SharedMatrix *matrix, uint32_t line, uint32_t k) {
    uint32_t width = matrix->width, size = matrix->type->bits / 8, offset;
    bool swizzled = width > CHUNK_BYTES;
    if (matrix->transposed)
        offset = line * size / width * (swizzled ? matrix->leading : matrix->stride) +
                 k / 8 * (swizzled ? matrix->stride : matrix->leading) + k % 8 * width +
                 line * size % width;
    else
        offset = line / 8 * matrix->stride + line % 8 * width +
                 (swizzled ? k * size : k * size / CHUNK_BYTES * matrix->leading);
    return swizzle_address(matrix->start + offset, width);
}

// Decodes the slab from `first_line` on as [k][line], and lists where its chunks are.
static void read_slab(Warp *warp, const SharedMatrix *matrix, uint32_t first_line, double *values,
                      uint32_t offsets[SLAB_CHUNKS]) {
    const PtxType *type = matrix->type;
    int size = type->bits / 8, per_chunk = CHUNK_BYTES / size, count = SLAB_CHUNKS * per_chunk;
    uint64_t codes[DEPTH_BYTES * SLAB_LINES] = {0};
    for (int chunk = 0; chunk < SLAB_CHUNKS; chunk++) {
        int line = matrix->transposed ? 0 : chunk / 2;
        int k = matrix->transposed ? chunk : chunk % 2 * per_chunk;
        const uint8_t *bytes =
            sim_locate(warp, -1, SPACE_SHARED, chunk_address(matrix, first_line + line, k),
                       CHUNK_BYTES, false);
        offsets[chunk] = bytes - warp->block->shared;
        uint64_t *code = &codes[k * SLAB_LINES + line];
        for (int i = 0; i < per_chunk; i++, code += matrix->transposed ? 1 : SLAB_LINES)
            copy_bytes((uint8_t *)code, bytes + i * size, size);
    }
    if (type->kind == KIND_FLOAT)
        for (int i = 0; i < count; i += LANES)
            sim_decode_lanes(type->format, codes + i, 0, values + i);
    else
        for (int i = 0; i < count; i++)
            values[i] = (int32_t)extend(codes[i], 8, type->kind == KIND_SIGNED);
}

static void read_a_from_shared(Warp *warp, const SharedMatrix *matrix, MatrixTile *tile) {
    for (int half = 0; half < TILE_ROWS; half += SLAB_LINES) {
        double values[DEPTH_BYTES][SLAB_LINES];
        uint32_t offsets[SLAB_CHUNKS];
        read_slab(warp, matrix, warp->index % WARPGROUP_WARPS * TILE_ROWS + half, (double *)values,
                  offsets);
        sim_shadow_read_async(warp, ALL_LANES, READER_WGMMA, offsets, SLAB_CHUNKS);
        for (int k = 0; k < tile->depth; k++)
            memcpy(&tile->a[k][half], values[k], sizeof values[k]);
    }
}

// The immediates are the signs of A and B and then the transpositions, as far as the form has them.
static void start_tiles(Warp *first, const Instr *instr, MatrixTile *tiles) {
    const Operand *a = instr->operands + instr->destination_count;
    SharedMatrix matrix = {0};
    if (!has_a_in_registers(instr))
        matrix = read_descriptor(first, a, instr->is.types[1], instr->immediates[2]);
    for (int i = 0; i < WARPGROUP_WARPS; i++) {
        MatrixTile *tile = &tiles[i];
        tile->depth = instr->is.depth;
        tile->sum_type = instr->is.types[0];
        tile->a_type = instr->is.types[1];
        tile->b_type = instr->is.types[2];
        if (matrix.type)
            read_a_from_shared(&first[i], &matrix, tile);
        else
            sim_unpack_operand(&first[i], a, tile->a_type, tile->depth, 2, (double *)tile->a);
        if (instr->immediates[0] != instr->immediates[1])
            for (int k = 0; k < tile->depth; k++)
                for (int row = 0; row < TILE_ROWS; row++)
                    tile->a[k][row] = -tile->a[k][row];
    }
}

static void multiply_tile(Warp *warp, const Operand *sums, MatrixTile *tile, bool accumulates) {
    static const DotModel fp8 = {32, 13, 13};
    const PtxTarget *target = warp->block->grid->module->target;
    int bits = tile->a_type->bits;
    if (accumulates)
        sim_unpack_sums(warp, sums, tile);
    else
        memset(tile->sums, 0, sizeof tile->sums);
    sim_tile_multiply(tile, bits == 32 ? target->tf32 : bits == 16 ? target->half : fp8);
    Row results[4];
    sim_pack_sums(tile, warp->instr->is.flags & FLAG_SATFINITE, results);
    for (int i = 0; i < tile->sum_type->bits / 8; i++)
        memcpy(warp->rows[sums[i].row], results[i], sizeof(Row));
}

static void multiply(Warp *warp, const Instr *instr) {
    sim_claim_registers(warp, instr);
    warp->block->stats.tensor_instructions++;
    Warp *first = sim_gather_warpgroup(warp);
    if (!first)
        return;
    const Operand *b = instr->operands + instr->destination_count + instr->group_sizes[1];
    SharedMatrix matrix = read_descriptor(first, b, instr->is.types[2],
                                          instr->immediates[has_a_in_registers(instr) ? 2 : 3]);
    bool accumulates = uniform_value(first, b + 1, "scale-d");
    MatrixTile tiles[WARPGROUP_WARPS];
    uint32_t offsets[MAX_COLUMNS / SLAB_LINES * SLAB_CHUNKS];
    int slabs = instr->is.columns / SLAB_LINES;
    start_tiles(first, instr, tiles);
    for (int slab = 0; slab < slabs; slab++) {
        read_slab(first, &matrix, slab * SLAB_LINES, (double *)tiles->b,
                  offsets + slab * SLAB_CHUNKS);
        for (int i = 0; i < WARPGROUP_WARPS; i++) {
            memmove(tiles[i].b, tiles->b, instr->is.depth * sizeof *tiles->b);
            multiply_tile(&first[i], instr->operands + slab * instr->destination_count / slabs,
                          &tiles[i], accumulates);
        }
    }
    for (int i = 0; i < WARPGROUP_WARPS; i++)
        sim_shadow_read_async(&first[i], ALL_LANES, READER_WGMMA, offsets, slabs * SLAB_CHUNKS);
}

static const char *check(const Instr *instr) {
    int columns = instr->is.columns;
    bool is_float = instr->is.types[0]->kind == KIND_FLOAT;
    const int64_t *immediates = instr->immediates;
    if (!columns || columns % 8 || columns > MAX_COLUMNS)
        return "N must be a multiple of 8 up to 256";
    if (!is_float && columns > 32 && columns % 16)
        return "above 32, an integer wgmma's N must be a multiple of 16";
    if (instr->destination_count != columns * instr->is.types[0]->bits / 64 ||
        instr->group_sizes[1] != (instr->form->variant ? A_REGISTERS : 1))
        return "a fragment has the wrong number of registers";
    for (int i = 0; is_float && i < 2; i++)
        if ((immediates[i] != 1 && immediates[i] != -1) || (uint64_t)immediates[2 + i] > 1)
            return "the scales of A and B must be 1 or -1, and their transpositions 0 or 1";
    return NULL;
}

// The variant is 1 for A in registers. Only a descriptor can be transposed.
// clang-format off
#define WGMMA(shape, types, rest, transposes_a)                                                    \
    {"wgmma.mma_async", "sync aligned " shape, types, "Wr sq sq sp" rest transposes_a, multiply,   \
     90 | ONE_FAMILY, FLOW_WARP, 0, check},                                                        \
    {"wgmma.mma_async", "sync aligned " shape, types, "Wr Ar sq sp" rest, multiply,                \
     90 | ONE_FAMILY, FLOW_WARP, 1, check}
// clang-format on

const Form ptx_wgmma_forms[] = {
    WGMMA("m64n#k16", "f32|f16 f16 f16", " i i i", " i"),
    WGMMA("m64n#k16", "f32 bf16 bf16", " i i i", " i"),
    WGMMA("m64n#k8", "f32 tf32 tf32", " i i", ""),
    WGMMA("m64n#k32", "f32|f16 e4m3|e5m2 e4m3|e5m2", " i i", ""),
    WGMMA("m64n#k32 [satfinite]", "s32 s8|u8 s8|u8", "", ""),
    {0},
};
