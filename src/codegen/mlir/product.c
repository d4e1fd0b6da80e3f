// Tiles an instruction over a product. Operands are asked for one step of k at a time, so each
// fragment is read and decoded just before its first use.
#include "codegen/mlir/emitter.h"

#include <assert.h>

enum { MOST_REGISTERS = 8 };

// Part of an input that late multiplies take, and its first word among all those.
typedef struct Piece {
    int input;
    Coord coord;
    int first;
} Piece;

// One step readies the late operands, and the next takes them. Both walk the same multiplies, and
// so number the words alike.
typedef struct LateOperands {
    bool is_readying;
    Words words;
    Vec(Piece) pieces;
    int used;
} LateOperands;

typedef struct Multiplier {
    Emitter *emitter;
    const Node *node;
    Tile *const *inputs; // NULL where late operands stand for them
    Tile *sums;
    LateOperands *late; // while it works on those multiplies
    const Product *product;
    const Node *sides[2]; // the instruction's A and B
    Move moves[3];        // the values of an A, a B and a C fragment
    Coord outputs;        // the register bits that tell fragments of the result apart
    Coord k_steps;        // the contracted bits outside the instruction's box
    Coord outer;          // those that do not lie within a part
    int sum_count;
} Multiplier;

static const struct {
    FormatId format;
    const char *name;
} ptx_types[] = {{FMT_F16, "f16"},     {FMT_BF16, "bf16"},   {FMT_F32, "tf32"},
                 {FMT_I8, "s8"},       {FMT_U8, "u8"},       {FMT_F8E4M3, "e4m3"},
                 {FMT_F8E5M2, "e5m2"}, {FMT_F6E3M2, "e3m2"}, {FMT_F6E2M3, "e2m3"},
                 {FMT_F4E2M1, "e2m1"}};

const char *ptx_type(const Format *format) {
    size_t row = 0;
    while (&formats[ptx_types[row].format] != format)
        row++;
    return ptx_types[row].name;
}

// FP6 goes in bits 5 to 0 of its byte and FP4 in bits 5 to 2, with zeros around them.
static Val place_in_bytes(Ir *ir, const Node *operand, Val word) {
    const Buffer *buffer = operand->buffer;
    int bits = operand->format->bits;
    if (!buffer || !buffer->packed || !buffer->widened)
        word = ir_mask(ir, word, (int64_t)0x01010101 * ((1 << bits) - 1));
    return ir_shift(ir, word, 6 - bits);
}

static const Piece *late_piece(const Multiplier *m, int input, Coord coord, const Move *move,
                               int bits) {
    LateOperands *late = m->late;
    VEC_FOR (piece, &late->pieces)
        if (piece->input == input && piece->coord == coord)
            return piece;
    int count = (bits << move->value_count) / 32;
    VEC_PUSH(m->emitter->arena, &late->pieces, (Piece){input, coord, late->used});
    late->used += count;
    Val words[MOST_REGISTERS];
    if (m->inputs)
        tile_get_words(m->emitter, m->inputs[input], coord, move, bits, words);
    for (int i = 0; i < count && late->is_readying; i++)
        VEC_PUSH(m->emitter->arena, &late->words, m->inputs ? words[i] : ir_i32(m->emitter->ir, 0));
    return &late->pieces.items[late->pieces.count - 1];
}

static void get_words(const Multiplier *m, int input, Coord coord, const Move *move, int bits,
                      Val *words) {
    if (!m->late) {
        tile_get_words(m->emitter, m->inputs[input], coord, move, bits, words);
        return;
    }
    coord &= node_register_bits(m->node->inputs[input]);
    int first = late_piece(m, input, coord, move, bits)->first;
    for (int i = 0; i < (bits << move->value_count) / 32; i++)
        words[i] = m->late->words.items[first + i];
}

// Appends an operand's word of four scales along k, the first byte to use, and the lanes to use.
static int add_scales(const Multiplier *m, int side, Coord coord, Val *operands) {
    Ir *ir = m->emitter->ir;
    const Product *product = m->product;
    const Coord *lanes = product->scales[side != product->swapped].thread;
    Coord blocks = product->contracted->bits &
                   ~low_bits(product->contracted->bits, floor_log2(product->instruction->block));
    Move word = {MOVE_VECTOR, {lowest_bit(blocks), lowest_bit(blocks & (blocks - 1))}, 2};
    int lane = side == 0 ? (coord & lanes[1]) != 0
                         : ((coord & lanes[0]) != 0) + 2 * ((coord & lanes[1]) != 0);
    get_words(m, 3 + (side != product->swapped), coord & ~move_value_bits(&word), &word, 8,
              operands);
    operands[1] = ir_integer(ir, I16, pack_bits(coord, move_value_bits(&word)));
    operands[2] = ir_integer(ir, I16, lane);
    return 3;
}

// Appends one operand's registers. Returns how many.
static int add_operand(const Multiplier *m, int side, Coord coord, Val *registers) {
    Ir *ir = m->emitter->ir;
    int input = side != m->product->swapped;
    const Format *format = m->sides[side]->format;
    const Move *move = &m->moves[side];
    if (move->kind == MOVE_OPAQUE) {
        assert(m->inputs);
        int count = format == FORMAT(F16) ? 8 : 4;
        for (int i = 0; i < count; i++)
            registers[i] =
                tile_element(m->emitter, m->inputs[input], coord | move_coord(move, i)).value;
        return count;
    }
    int bits = m->product->instruction->in_bytes ? 8 : format->bits,
        count = (bits << move->value_count) / 32;
    get_words(m, input, coord, move, bits, registers);
    for (int i = 0; i < count; i++) {
        if (format->bits < bits)
            registers[i] = place_in_bytes(ir, m->sides[side], registers[i]);
        if (format == FORMAT(F16))
            registers[i] = ir_bitcast(ir, registers[i], F16X2);
        if (format == FORMAT(F32))
            registers[i] =
                ir_pure(ir, I32,
                        SPEC("nvvm.convert.float.to.tf32", "rnd = #nvvm.fp_rnd_mode<rna>",
                             ir_bitcast(ir, registers[i], F32)));
    }
    return count;
}

static const char *opaque_layout(const Node *operand) {
    while (operand->kind == NODE_RENAME)
        operand = operand->inputs[0];
    return operand->layout.rows & operand->buffer->axes.axes[1]->bits ? "row" : "col";
}

static Spec instruction_spec(const Multiplier *m, int count, const Val *operands) {
    Ir *ir = m->emitter->ir;
    const Instruction *instruction = m->product->instruction;
    const char *a = ptx_type(m->sides[0]->format), *b = ptx_type(m->sides[1]->format);
    if (instruction->kind == INSTRUCTION_WMMA && m->sides[0]->format == FORMAT(BF16))
        return ir_intrinsic(ir,
                            arena_printf(ir->arena, "nvvm.wmma.m16n16k16.mma.%s.%s.bf16",
                                         opaque_layout(m->sides[0]), opaque_layout(m->sides[1])),
                            count, operands);
    if (instruction->kind == INSTRUCTION_WMMA)
        return (Spec){
            "nvvm.wmma.mma",
            arena_printf(
                ir->arena,
                "m = 16 : i32, n = 16 : i32, k = 16 : i32, layoutA = #nvvm.mma_layout<%s>, "
                "layoutB = #nvvm.mma_layout<%s>, eltypeA = #nvvm.mma_type<%s>, "
                "eltypeB = #nvvm.mma_type<f32>",
                opaque_layout(m->sides[0]), opaque_layout(m->sides[1]), a),
            count, operands};
    if (instruction->block)
        return (Spec){"nvvm.mma.block_scale",
                      arena_printf(ir->arena,
                                   "shape = #nvvm.shape<m = 16, n = 8, k = %d>, "
                                   "multiplicandAPtxType = #nvvm.mma_type<%s>, "
                                   "multiplicandBPtxType = #nvvm.mma_type<%s>, scaleVecSize = "
                                   "#nvvm.scale_vec_size<x%d>, "
                                   "blockScaleFormat = #nvvm.block_scale_format<%s>, kind = "
                                   "#nvvm.block_scale_kind<%s>, "
                                   "operandSegmentSizes = array<i32: 4, 2, 4, 1, 1, 1, 1, 1, 1>",
                                   instruction->k, a, b, instruction->k / instruction->block,
                                   instruction->scale == FMT_F8E8M0 ? "ue8m0" : "ue4m3",
                                   instruction->ptx_kind),
                      count, operands};
    if (instruction->ptx_kind)
        return ir_intrinsic(ir,
                            arena_printf(ir->arena,
                                         "nvvm.mma.m16n8k32.row.col.kind.%s.f32.%s.%s.f32",
                                         instruction->ptx_kind, a, b),
                            count, operands);
    if (instruction->features & FEATURE_FP8) // nvvm.mma.sync does not take these types
        return ir_intrinsic(
            ir, arena_printf(ir->arena, "nvvm.mma.m16n8k32.row.col.f32.%s.%s.f32", a, b), count,
            operands);
    bool integer = instruction->accumulator == FMT_I32;
    return (Spec){
        "nvvm.mma.sync",
        arena_printf(ir->arena,
                     "shape = #nvvm.shape<m = 16, n = 8, k = %d>, layoutA = #nvvm.mma_layout<row>, "
                     "layoutB = #nvvm.mma_layout<col>, multiplicandAPtxType = #nvvm.mma_type<%s>, "
                     "multiplicandBPtxType = #nvvm.mma_type<%s>, operandSegmentSizes = array<i32: "
                     "%d, %d, 4>%s",
                     instruction->k, a, b, (count - 4) / 3 * 2, (count - 4) / 3,
                     integer ? ", intOverflowBehavior = #nvvm.mma_int_overflow<wrapped>" : ""),
        count, operands};
}

// sums += a * b, for the fragments at `coord`.
static void multiply(const Multiplier *m, Coord coord, Val *sums) {
    Ir *ir = m->emitter->ir;
    assert(m->sum_count > 0);
    if (m->product->instruction->kind == INSTRUCTION_FMA) {
        assert(m->inputs); // only an mma.sync is ever late
        Val a = tile_value(m->emitter, m->inputs[m->product->swapped], coord),
            b = tile_value(m->emitter, m->inputs[!m->product->swapped], coord);
        sums[0] =
            a->type == I32 ? ir_add(ir, ir_mul(ir, a, b), sums[0]) : emit_fma(ir, a, b, sums[0]);
        return;
    }
    Val operands[3 * MOST_REGISTERS];
    int count = add_operand(m, 0, coord, operands);
    count += add_operand(m, 1, coord, operands + count);
    for (int i = 0; i < m->sum_count; i++)
        operands[count++] = sums[i];
    for (int side = 0; side < 2 && m->product->instruction->block; side++)
        count += add_scales(m, side, coord, operands + count);
    if (!m->late || !m->late->is_readying)
        ir_effect_many(ir, sums[0]->type, instruction_spec(m, count, operands), m->sum_count, sums);
}

static void get_sums(const Multiplier *m, Tile *from, Coord output, Val *sums) {
    for (int i = 0; i < m->sum_count; i++)
        sums[i] = tile_value(m->emitter, from, output | move_coord(&m->moves[2], i));
}

static void set_sums(const Multiplier *m, Coord output, const Val *sums) {
    for (int i = 0; i < m->sum_count; i++)
        tile_set(m->sums, output | move_coord(&m->moves[2], i), (Element){sums[i], UNPACKED});
}

static Val add_scaled(Emitter *emitter, const Node *node, Val partial, Val scale, Val sum) {
    const Format *format = &formats[node->product->instruction->accumulator];
    Val value = emit_convert(emitter, (Element){partial, UNPACKED}, format, FORMAT(F32));
    return scale ? emit_fma(emitter->ir, value, scale, sum)
                 : emit_math(emitter, MATH_ADD, FORMAT(F32), (Val[]){sum, value});
}

Val add_partial_sum(Emitter *emitter, const Tile *tile, Coord coord, Val partial, Val sum) {
    Val scale = tile->node->input_count > 3 ? tile_value(emitter, tile->inputs[3], coord) : NULL;
    return add_scaled(emitter, tile->node, partial, scale, sum);
}

// NULL if parts have none.
static Val part_scale(const Multiplier *m, Coord coord) {
    Val word;
    if (m->node->input_count <= 3)
        return NULL;
    get_words(m, 3, coord, &(Move){MOVE_VECTOR}, 32, &word);
    return ir_bitcast(m->emitter->ir, word, F32);
}

// One part of k for one fragment of the result: summed from zero, scaled, and added.
static void add_part(const Multiplier *m, Coord coord, Val *sums) {
    Emitter *emitter = m->emitter;
    const Format *format = &formats[m->product->instruction->accumulator];
    Val partial[MOST_REGISTERS];
    for (int i = 0; i < m->sum_count; i++)
        partial[i] = format == FORMAT(I32) ? ir_i32(emitter->ir, 0) : ir_real(emitter->ir, F32, 0);
    FOR_SUBSETS (step, m->k_steps & m->product->part)
        if (product_has_step(m->product, coord | step))
            multiply(m, coord | step, partial);
    for (int i = 0; i < m->sum_count; i++) {
        Val scale = part_scale(m, coord | move_coord(&m->moves[2], i));
        if (!m->late || !m->late->is_readying)
            sums[i] = add_scaled(emitter, m->node, partial[i], scale, sums[i]);
    }
}

static void spread_copies(Emitter *emitter, const uint8_t *quarters, int done, int total) {
    if (quarters[0])
        issue_copies(emitter, (4 * done >= quarters[0] * total) + (4 * done >= quarters[1] * total),
                     2);
}

static Multiplier multiplier_for(Emitter *emitter, const Node *node, Tile *const *inputs,
                                 Tile *sums) {
    const Product *product = node->product;
    const Instruction *instruction = product->instruction;
    emit_needs_ptx(emitter, instruction->ptx_version);
    Multiplier m = {emitter,
                    node,
                    inputs,
                    sums,
                    NULL,
                    product,
                    {product_input(node, 0), product_input(node, 1)}};
    m.moves[0] = fragment_move(product, instruction->a, &product->operands[product->swapped]);
    m.moves[1] = fragment_move(product, instruction->b, &product->operands[!product->swapped]);
    m.moves[2] = fragment_move(product, instruction->c, &node->layout);
    m.sum_count = 1 << m.moves[2].value_count;
    m.outputs = node_register_bits(node) & ~move_value_bits(&m.moves[2]);
    m.k_steps = product_k_steps(product);
    m.outer = product->in_parts ? m.k_steps & ~product->part : m.k_steps;
    return m;
}

// Adds one step of k, or one part, to one fragment of the sums in `from`.
static void add_fragment(const Multiplier *m, Tile *from, Coord step, Coord output) {
    Val sums[MOST_REGISTERS];
    get_sums(m, from, output, sums);
    if (m->product->in_parts)
        add_part(m, step | output, sums);
    else
        multiply(m, step | output, sums);
    set_sums(m, output, sums);
}

void emit_mma(Emitter *emitter, const Stmt *stmt) {
    Tile *tile = tile_of(emitter, stmt);
    Multiplier m = multiplier_for(emitter, stmt->node, tile->inputs, tile);
    LateOperands late = {.is_readying = true};
    int done = 0, total = 1 << bit_count(m.outer | m.outputs);
    FOR_SUBSETS (step, m.outer) {
        FOR_SUBSETS (output, m.outputs) {
            done++;
            if (!product_has_step(m.product, step) || !shape_holds(&m.node->shape, output))
                continue;
            m.late = stmt->variable && !(m.product->late & ~(step | output)) ? &late : NULL;
            add_fragment(&m, step ? tile : tile->inputs[2], step, output);
            spread_copies(emitter, stmt->copy_quarters, done, total);
        }
    }
    spread_copies(emitter, stmt->copy_quarters, total, total);
    if (stmt->variable)
        emitter->late_operands[stmt->variable->id] = late.words;
}

static void walk_late(Emitter *emitter, const Stmt *stmt, LateOperands *late) {
    Tile **variable = &emitter->variables[stmt->variable->id];
    Tile *sums = tile_new(emitter, (*variable)->node);
    FOR_SUBSETS (coord, sums->registers)
        tile_set(sums, coord, tile_element(emitter, *variable, coord));
    *variable = sums;
    emit_at(emitter, stmt->span);
    Multiplier m = multiplier_for(emitter, stmt->node, NULL, sums);
    m.late = late;
    FOR_SUBSETS (step, m.outer)
        FOR_SUBSETS (output, m.outputs)
            if (!(m.product->late & ~(step | output)) && shape_holds(&m.node->shape, output))
                add_fragment(&m, sums, step, output);
}

void emit_late_mma(Emitter *emitter, const Stmt *stmt) {
    Words *words = &emitter->late_operands[stmt->variable->id];
    walk_late(emitter, stmt, &(LateOperands){.words = *words});
    *words = (Words){0};
}

void emit_clear_late(Emitter *emitter, const Stmt *stmt) {
    LateOperands zeros = {.is_readying = true};
    walk_late(emitter, stmt, &zeros);
    emitter->late_operands[stmt->variable->id] = zeros.words;
}
