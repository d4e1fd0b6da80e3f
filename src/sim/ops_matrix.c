// The instructions that move the fragments of mma.sync and wmma.
#include "sim/fragments.h"
#include "sim/memory.h"
#include "sim/operands.h"

enum { ROW_BYTES = 16 };

// ldmatrix, stmatrix and movmatrix: eight lanes each name one 16-byte row of a matrix.

// Each of the `count` registers of a fragment takes eight rows.
static void start_rows(Request *request, Warp *warp, const Instr *instr, int count) {
    const Operand *address = &instr->operands[instr->destination_count];
    sim_request_start(request, warp, address, instr->immediates[0], instr->is.space, ROW_BYTES);
    request->lanes = low_bits(GROUPS * count);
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
    start_rows(&request, warp, instr, instr->is.vector);
    sim_request_load(warp, &request);
    for (int i = 0; i < instr->is.vector; i++)
        copy_matrix(operand_row(warp, instr, i), request.data + i * sizeof(Row),
                    instr->is.flags & FLAG_TRANS);
}

// Each row is 16 elements of 4, 6 or 8 bits, which go to the low bits of a byte each.
static void load_byte_matrices(Warp *warp, const Instr *instr) {
    int count = instr->destination_count, bits = instr->is.packed_bits ? instr->is.packed_bits : 8;
    Request request;
    start_rows(&request, warp, instr, count);
    request.padding = ROW_BYTES - 2 * bits;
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
    start_rows(&request, warp, instr, instr->is.vector);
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
#define LOAD_BYTES(words, type, operands, checker)                                                 \
    {"ldmatrix",         SYNC words " [" SHARED "]", type,      operands,                          \
     load_byte_matrices, 100 | ARCH_SPECIFIC,        FLOW_WARP, .check = (checker)}
#define WIDENED "b8x16 b4x16_p64|b6x16_p32"
#define FRAGMENT(name, shape, types, operands, matrix)                                             \
    {name,          SYNC "row|col [global|" SHARED "] " shape,                                     \
     types,         operands,                                                                      \
     move_fragment, 0,                                                                             \
     FLOW_WARP,     matrix,                                                                        \
     check_fragment}

const Form ptx_matrix_forms[] = {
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
