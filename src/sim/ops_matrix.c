// mma.sync, wmma, and the instructions that move their fragments.
//
// Lane l is in group g = l / 4, at place t = l % 4. A register holds e elements, lowest bits first.
// Element j of register r of an mma fragment is
//   A: row g + 8 * (r % 2), k = e * t + j + 4 * e * (r / 2)
//   B: column g,            k = e * t + j + 4 * e * r
// and value i of the accumulator is row g + 8 * (i / 2), column 2 * t + i % 2.
// The ISA leaves wmma's fragments unspecified. Here they are those of two mma tiles side by side.
#include "sim/fragments.h"
#include "sim/memory.h"

enum { GROUPS = 8, PLACES = 4, ROW_BYTES = 16, MAX_OPERAND_REGISTERS = 4 };

static int per_register(const PtxType *type) {
    return 32 / type->bits;
}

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

// An f16 wmma names only its accumulators' types.
static const PtxType *input_type(const Instr *instr, int which) {
    const PtxType *type = instr->is.types[2] ? instr->is.types[1 + which] : ptx_type("f16", 3);
    bool fills_bytes = type->kind == KIND_FLOAT && type->bits == 4 && instr->is.depth == 32;
    return fills_bytes ? &ptx_e2m1_in_byte : type;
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

static void check_padding(Warp *warp, const Operand *registers, int count, const PtxType *type) {
    for (int i = 0; has_padding(type) && i < count; i++)
        FOR_LANES (lane)
            sim_check_padding(warp, lane, type, warp->rows[registers[i].row][lane]);
}

double sim_decode_scale(Warp *warp, int lane, const PtxType *type, uint8_t code) {
    if (!type->format->scale_only && code & 0x80)
        sim_fail(warp, lane, "the ue4m3 scale 0x%02x has its top bit set", code);
    return float_decode(*type->format, code);
}

// `data` is a scale register followed by its byte-id and thread-id. Within each group of four
// lanes, one lane serves each of the operand's `halves`.
static void unpack_scales(Warp *warp, const Operand *data, const TileScales *scales, int halves,
                          double *values) {
    char name = halves == 2 ? 'a' : 'b';
    int byte = (int)sim_read_uniform(warp, &data[1], "a byte-id");
    int thread = (int)sim_read_uniform(warp, &data[2], "a thread-id");
    if (byte >= MAX_SCALES || byte % scales->count)
        sim_fail(warp, -1, "byte-id-%c is %d, which .scale_vec::%dX does not allow", name, byte,
                 scales->count);
    if (thread >= PLACES / halves)
        sim_fail(warp, -1, "thread-id-%c is %d, and may be at most %d", name, thread,
                 PLACES / halves - 1);
    for (int block = 0; block < scales->count; block++) {
        for (int i = 0; i < halves * GROUPS; i++) {
            int lane = PLACES * (i % GROUPS) + halves * thread + i / GROUPS;
            *values++ = sim_decode_scale(warp, lane, scales->type,
                                         warp->rows[data->row][lane] >> 8 * (byte + block));
        }
    }
}

static void multiply_scaled(Warp *warp, const Instr *instr, MatrixTile *tile) {
    const Operand *data = instr->operands + instr->operand_count - 6;
    TileScales scales;
    scales.type = instr->is.types[4];
    scales.count = instr->is.scale_count ? instr->is.scale_count : tile->depth / 32;
    unpack_scales(warp, data, &scales, 2, (double *)scales.a);
    unpack_scales(warp, data + 3, &scales, 1, (double *)scales.b);
    sim_tile_multiply_scaled(tile, &scales);
}

static DotModel model_for(const Warp *warp, const PtxType *type) {
    const PtxTarget *target = warp->block->grid->module->target;
    return type->bits == 32 ? target->tf32 : type->bits == 16 ? target->half : target->fp8;
}

// Multiplies `tiles` tiles side by side: one for mma, two for wmma.
static void multiply_tiles(Warp *warp, const Instr *instr, int tiles) {
    const Operand *a = instr->operands + instr->group_sizes[0], *b = a + instr->group_sizes[1];
    const Operand *c = b + instr->group_sizes[2];
    MatrixTile tile;
    tile.depth = instr->is.depth;
    tile.sum_type = instr->is.types[0];
    tile.a_type = input_type(instr, 0);
    tile.b_type = input_type(instr, 1);
    DotModel model = model_for(warp, tile.a_type);
    if (tiles == 2 && tile.a_type->bits == 32)
        model.group = 4; // ptxas makes k4 steps of a tf32 wmma
    int b_count = tile.depth / PLACES / per_register(tile.b_type);
    int sum_count = instr->destination_count / tiles;
    Row results[8];
    check_padding(warp, a, instr->group_sizes[1], tile.a_type);
    check_padding(warp, b, instr->group_sizes[2], tile.b_type);
    sim_unpack_operand(warp, a, tile.a_type, tile.depth, 2, (float *)tile.a);
    for (int i = 0; i < tiles; i++) {
        sim_unpack_operand(warp, b + i * b_count, tile.b_type, tile.depth, 1, (float *)tile.b);
        sim_unpack_sums(warp, c + i * sum_count, &tile);
        if (instr->is.types[4])
            multiply_scaled(warp, instr, &tile);
        else
            sim_tile_multiply(&tile, model);
        sim_pack_sums(&tile, instr->is.flags & FLAG_SATFINITE, &results[i * sum_count]);
    }
    for (int i = 0; i < instr->destination_count; i++)
        memcpy(operand_row(warp, instr, i), results[i], sizeof(Row));
    warp->block->stats.tensor_instructions++;
}

static void mma(Warp *warp, const Instr *instr) {
    multiply_tiles(warp, instr, 1);
}

static void wmma(Warp *warp, const Instr *instr) {
    multiply_tiles(warp, instr, 2);
}

static void mma_doubles(Warp *warp, const Instr *instr) {
    double a[LANES], b[LANES], sums[LANES];
    uint64_t results[2][LANES];
    sim_read_floats(warp, &instr->operands[2], 0, false, a);
    sim_read_floats(warp, &instr->operands[3], 0, false, b);
    for (int i = 0; i < 2; i++) {
        sim_read_floats(warp, &instr->operands[4 + i], 0, false, sums);
        FOR_LANES (lane) {
            int row = lane / PLACES, column = 2 * (lane % PLACES) + i;
            for (int k = 0; k < PLACES; k++)
                sums[lane] = fma(a[row * PLACES + k], b[column * PLACES + k], sums[lane]);
            results[i][lane] = bits_of(sums[lane]);
        }
    }
    sim_write_lanes(warp, &instr->operands[0], results[0]);
    sim_write_lanes(warp, &instr->operands[1], results[1]);
    warp->block->stats.tensor_instructions++;
}

static const char *check_groups(const Instr *instr, int sums, int a, int b) {
    const uint16_t *sizes = instr->group_sizes;
    bool fits = sizes[0] == sums && sizes[1] == a && sizes[2] == b && sizes[3] == sums;
    return fits ? NULL : "a fragment has the wrong number of registers";
}

// A form takes its modifiers in any order, but these two name A's layout and then B's.
static const char *check_row_col(const Instr *instr, int sums, int a, int b) {
    if (!memmem(instr->text, instr->text_length, ".row.col", strlen(".row.col")))
        return "the layouts must be .row.col";
    return check_groups(instr, sums, a, b);
}

static const char *check_mma(const Instr *instr) {
    int b = instr->is.depth / PLACES / per_register(input_type(instr, 0));
    if (instr->is.types[4] && (instr->group_sizes[5] != 2 || instr->group_sizes[7] != 2))
        return "a scale selector must be {byte-id, thread-id}";
    return check_row_col(instr, 4 / per_register(instr->is.types[0]), 2 * b, b);
}

static const char *check_mma_doubles(const Instr *instr) {
    return check_row_col(instr, 2, 1, 1);
}

// An f16 operand of wmma takes twice the registers that it needs.
static int wmma_operand_registers(const PtxType *type, int depth) {
    return type->format == &ptx_f16 ? 8 : depth / 2 / per_register(type);
}

static const char *check_wmma(const Instr *instr) {
    int inputs = wmma_operand_registers(input_type(instr, 0), instr->is.depth);
    return check_groups(instr, 8 / per_register(instr->is.types[0]), inputs, inputs);
}

// ldmatrix, stmatrix and movmatrix: eight lanes each name one 16-byte row of a matrix.

static void start_rows(Request *request, Warp *warp, const Instr *instr, const Operand *address) {
    sim_request_start(request, warp, address, instr->immediates[0], instr->is.space, ROW_BYTES);
    request->lanes = low_bits(GROUPS * instr->is.vector);
    sim_request_require_spaces(warp, request, 1 << SPACE_SHARED);
}

// A plain fragment is the eight rows one after another.
VECTORIZED static void copy_matrix(void *to, const void *from, bool transposed) {
    uint16_t rows[GROUPS][GROUPS], columns[GROUPS][GROUPS];
    memcpy(rows, from, sizeof rows);
    if (transposed)
        for (int i = 0; i < GROUPS; i++)
            for (int j = 0; j < GROUPS; j++)
                columns[i][j] = rows[j][i];
    memcpy(to, transposed ? columns : rows, sizeof rows);
}

static void load_matrices(Warp *warp, const Instr *instr) {
    Request request;
    start_rows(&request, warp, instr, &instr->operands[instr->is.vector]);
    sim_request_load(warp, &request);
    for (int i = 0; i < instr->is.vector; i++)
        copy_matrix(operand_row(warp, instr, i), request.data + i * sizeof(Row),
                    instr->is.flags & FLAG_TRANS);
}

// Each row is 16 elements of 4, 6 or 8 bits, which go to the low bits of a byte each.
static void load_byte_matrices(Warp *warp, const Instr *instr) {
    int count = instr->destination_count, bits = instr->is.packed_bits ? instr->is.packed_bits : 8;
    Request request;
    start_rows(&request, warp, instr, &instr->operands[count]);
    request.lanes = low_bits(GROUPS * count);
    request.padding = ROW_BYTES - 2 * bits;
    sim_request_require_spaces(warp, &request, 1 << SPACE_SHARED);
    sim_request_load(warp, &request);
    for (int i = 0; i < count; i++) {
        uint8_t *bytes = (uint8_t *)operand_row(warp, instr, i);
        for (int at = 0; at < GROUPS * ROW_BYTES; at++) {
            int row = GROUPS * i + at / ROW_BYTES, element = at % ROW_BYTES;
            if (instr->is.flags & FLAG_TRANS) {
                row = i / 2 * ROW_BYTES + at % ROW_BYTES;
                element = i % 2 * GROUPS + at / ROW_BYTES;
            }
            bytes[at] = packed_element(request.data + row * ROW_BYTES, element, bits);
        }
    }
}

static const char *check_square_matrices(const Instr *instr) {
    return instr->destination_count == 2 * instr->is.vector
               ? NULL
               : "each 16x16 matrix takes two registers";
}

static void store_matrices(Warp *warp, const Instr *instr) {
    Request request;
    start_rows(&request, warp, instr, &instr->operands[0]);
    for (int i = 0; i < instr->is.vector; i++)
        copy_matrix(request.data + i * sizeof(Row), operand_row(warp, instr, 1 + i),
                    instr->is.flags & FLAG_TRANS);
    sim_request_store(warp, &request, TOUCH_WRITE);
}

static void transpose_matrix(Warp *warp, const Instr *instr) {
    copy_matrix(operand_row(warp, instr, 0), operand_row(warp, instr, 1), true);
}

// wmma.load and wmma.store go through a dense copy of the matrix as it lies in memory.

enum { MATRIX_A, MATRIX_B, MATRIX_SUMS };

typedef struct DenseMatrix {
    int line_count, line_length, element_bytes; // a line is a row, or a column under .col
    uint8_t bytes[16 * 16 * 4];
} DenseMatrix;

static int fragment_registers(const Instr *instr) {
    const PtxType *type = instr->is.types[0];
    return instr->form->variant == MATRIX_SUMS ? 8 / per_register(type)
                                               : wmma_operand_registers(type, instr->is.depth);
}

static const char *check_fragment(const Instr *instr) {
    return instr->group_sizes[instr->destination_count == 0] == fragment_registers(instr)
               ? NULL
               : "the fragment has the wrong number of registers";
}

static void shape_matrix(const Instr *instr, DenseMatrix *matrix) {
    int rows = instr->form->variant == MATRIX_B ? instr->is.depth : 16;
    int columns = instr->form->variant == MATRIX_A ? instr->is.depth : 16;
    bool by_column = instr->is.flags & FLAG_COLUMN;
    matrix->line_count = by_column ? columns : rows;
    matrix->line_length = by_column ? rows : columns;
    matrix->element_bytes = instr->is.types[0]->bits / 8;
}

// Finds value `i` of a lane's fragment.
static uint8_t *matrix_element(const Instr *instr, DenseMatrix *matrix, int lane, int i) {
    int e = per_register(instr->is.types[0]), g = lane / PLACES, t = lane % PLACES;
    int steps = instr->is.depth / PLACES / e, row, column;
    if (instr->form->variant == MATRIX_SUMS) {
        row = g + 8 * (i / 2 % 2);
        column = 2 * t + i % 2 + 8 * (i / 4);
    } else if (instr->form->variant == MATRIX_A) {
        row = g + 8 * (i / e % 2);
        column = e * t + i % e + PLACES * e * (i / e / 2 % steps);
    } else {
        row = e * t + i % e + PLACES * e * (i / e % steps);
        column = g + 8 * (i / e / steps % 2);
    }
    int index = instr->is.flags & FLAG_COLUMN ? column * matrix->line_length + row
                                              : row * matrix->line_length + column;
    return &matrix->bytes[index * matrix->element_bytes];
}

// Moves the matrix in pieces of up to 16 bytes, with neighbouring lanes on neighbouring lines.
static void move_matrix(Warp *warp, const Instr *instr, DenseMatrix *matrix, bool stores) {
    int count = fragment_registers(instr), size = count == 2 ? 8 : ROW_BYTES;
    int line_bytes = matrix->line_length * matrix->element_bytes;
    uint64_t stride = line_bytes;
    if (instr->operand_count > count + 1)
        stride = (uint64_t)sim_read_uniform(warp, &instr->operands[count + 1], "the stride") *
                 matrix->element_bytes;
    Request request;
    sim_request_start(&request, warp, &instr->operands[stores ? 0 : count], instr->immediates[0],
                      instr->is.space, size);
    sim_request_require_spaces(warp, &request, 1 << SPACE_SHARED | 1 << SPACE_GLOBAL);
    uint64_t base = request.addresses[0];
    FOR_LANES (lane)
        if (request.addresses[lane] != base)
            sim_fail(warp, lane, "the address differs between the lanes of the warp");
    if ((base | stride) % (4 * count))
        sim_warn(warp, "the ISA asks that each row or column be aligned to the fragment's size");
    for (int first = 0; first < matrix->line_count * line_bytes / size; first += LANES) {
        uint8_t *pieces[LANES];
        FOR_LANES (lane) {
            int line = (first + lane) % matrix->line_count;
            int offset = (first + lane) / matrix->line_count * size;
            request.addresses[lane] = base + line * stride + offset;
            pieces[lane] = &matrix->bytes[line * line_bytes + offset];
            if (stores)
                memcpy(request.data + lane * size, pieces[lane], size);
        }
        if (stores) {
            sim_request_store(warp, &request, TOUCH_WRITE);
            continue;
        }
        sim_request_load(warp, &request);
        FOR_LANES (lane)
            memcpy(pieces[lane], request.data + lane * size, size);
    }
}

// wmma.load has destinations, and wmma.store has none.
static void move_fragment(Warp *warp, const Instr *instr) {
    DenseMatrix matrix;
    bool stores = instr->destination_count == 0;
    shape_matrix(instr, &matrix);
    if (!stores)
        move_matrix(warp, instr, &matrix, false);
    int e = per_register(instr->is.types[0]), bytes = matrix.element_bytes;
    for (int i = 0; i < fragment_registers(instr) * e; i++) {
        uint32_t *row = operand_row(warp, instr, stores + i / e);
        FOR_LANES (lane) {
            uint8_t *held = (uint8_t *)&row[lane] + i % e * bytes;
            uint8_t *stored = matrix_element(instr, &matrix, lane, i);
            memcpy(stores ? stored : held, stores ? held : stored, bytes);
        }
    }
    if (stores)
        move_matrix(warp, instr, &matrix, true);
}

#define SYNC "sync aligned "
#define SHARED "shared|shared::cta"
#define FP8 "e4m3|e5m2"
#define MMA(shapes, types, sm)                                                                     \
    {"mma", SYNC "row col " shapes, types, "Dr Sr Sr Sr", mma, sm, FLOW_WARP, .check = check_mma}
#define F8F6F4 FP8 "|e3m2|e2m3|e2m1"
#define SM_120A (120 | ONE_FAMILY)
#define SCALED_MMA(words, inputs, scale)                                                           \
    {"mma",                                                                                        \
     SYNC "row col block_scale " words,                                                            \
     "f32 " inputs " " inputs " f32 " scale,                                                       \
     "Dr Sr Sr Sr su Sh su Sh",                                                                    \
     mma,                                                                                          \
     SM_120A,                                                                                      \
     FLOW_WARP,                                                                                    \
     .check = check_mma}
#define LOAD_BYTES(words, type, operands, checker)                                                 \
    {"ldmatrix",         SYNC words " [" SHARED "]", type,      operands,                          \
     load_byte_matrices, 100 | ARCH_SPECIFIC,        FLOW_WARP, .check = (checker)}
#define WIDENED "b8x16 b4x16_p64|b6x16_p32"
#define WMMA(shape, types)                                                                         \
    {"wmma.mma",         SYNC "row|col row|col " shape, types, "Dr Sr Sr Sr", wmma, 0, FLOW_WARP,  \
     .check = check_wmma}
#define FRAGMENT(name, shape, types, operands, matrix)                                             \
    {name,          SYNC "row|col [global|" SHARED "] " shape,                                     \
     types,         operands,                                                                      \
     move_fragment, 0,                                                                             \
     FLOW_WARP,     matrix,                                                                        \
     check_fragment}

const Form ptx_matrix_forms[] = {
    MMA("m16n8k8|m16n8k16", "f32 f16 f16 f32", 80),
    MMA("m16n8k8|m16n8k16", "f16 f16 f16 f16", 80),
    MMA("m16n8k8|m16n8k16", "f32 bf16 bf16 f32", 80),
    MMA("m16n8k4|m16n8k8", "f32 tf32 tf32 f32", 80),
    MMA("m16n8k16|m16n8k32", "f32 " FP8 " " FP8 " f32", 89),
    MMA("m16n8k16|m16n8k32", "f16 " FP8 " " FP8 " f16", 89),
    MMA("m16n8k32 kind::f8f6f4", "f32 " F8F6F4 " " F8F6F4 " f32", SM_120A),
    MMA("m16n8k32 kind::f8f6f4", "f16 " F8F6F4 " " F8F6F4 " f16", SM_120A),
    SCALED_MMA("m16n8k32 kind::mxf8f6f4 [scale_vec::1X]", F8F6F4, "ue8m0"),
    SCALED_MMA("m16n8k64 kind::mxf4 [scale_vec::2X]", "e2m1", "ue8m0"),
    SCALED_MMA("m16n8k64 kind::mxf4nvf4 scale_vec::2X", "e2m1", "ue8m0"),
    SCALED_MMA("m16n8k64 kind::mxf4nvf4 scale_vec::4X", "e2m1", "ue4m3"),
    MMA("m16n8k16|m16n8k32 [satfinite]", "s32 s8|u8 s8|u8 s32", 80),
    MMA("m16n8k32|m16n8k64 [satfinite]", "s32 s4|u4 s4|u4 s32", 80),
    {"mma", SYNC "row col m8n8k4 [rn]", "f64 f64 f64 f64", "Dq Sq Sq Sq", mma_doubles, 80,
     FLOW_WARP, .check = check_mma_doubles},
    WMMA("m16n16k16", "f32 f32"),
    WMMA("m16n16k16", "f16 f16"),
    WMMA("m16n16k16", "f32 bf16 bf16 f32"),
    WMMA("m16n16k8", "f32 tf32 tf32 f32"),
    WMMA("m16n16k16 [satfinite]", "s32 s8 s8 s32"),
    WMMA("m16n16k16 [satfinite]", "s32 u8 u8 s32"),
    FRAGMENT("wmma.load.a", "m16n16k16", "f16|bf16|s8|u8", "Dr m su?", MATRIX_A),
    FRAGMENT("wmma.load.a", "m16n16k8", "tf32", "Dr m su?", MATRIX_A),
    FRAGMENT("wmma.load.b", "m16n16k16", "f16|bf16|s8|u8", "Dr m su?", MATRIX_B),
    FRAGMENT("wmma.load.b", "m16n16k8", "tf32", "Dr m su?", MATRIX_B),
    FRAGMENT("wmma.load.c", "m16n16k16", "f16|f32|s32", "Dr m su?", MATRIX_SUMS),
    FRAGMENT("wmma.load.c", "m16n16k8", "f32", "Dr m su?", MATRIX_SUMS),
    FRAGMENT("wmma.store.d", "m16n16k16", "f16|f32|s32", "m Sr su?", MATRIX_SUMS),
    FRAGMENT("wmma.store.d", "m16n16k8", "f32", "m Sr su?", MATRIX_SUMS),
    {"ldmatrix", SYNC "m8n8 x1|x2|x4 [trans] [" SHARED "]", "b16", "Du m", load_matrices, 80,
     FLOW_WARP},
    LOAD_BYTES("m8n16 x1|x2|x4 " WIDENED, "", "Du m", NULL),
    LOAD_BYTES("m16n16 x1|x2 trans " WIDENED, "", "Dr m", check_square_matrices),
    LOAD_BYTES("m16n16 x1|x2 trans", "b8", "Dr m", check_square_matrices),
    {"stmatrix", SYNC "m8n8 x1|x2|x4 [trans] [" SHARED "]", "b16", "m Su", store_matrices, 90,
     FLOW_WARP},
    {"movmatrix", SYNC "m8n8 trans", "b16", "du su", transpose_matrix, 80, FLOW_WARP},
    {0},
};
