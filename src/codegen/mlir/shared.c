// Moves between registers and shared memory, as the plan's Moves describe them.
#include "codegen/mlir/emitter.h"

static const struct {
    Type type;
    const char *attributes[2]; // by whether a load may assume that the memory never changes
} word_rows[SECTOR_BYTES + 1] = {
    [1] = {I8, {"alignment = 1", "alignment = 1, invariant"}},
    [2] = {I16, {"alignment = 2", "alignment = 2, invariant"}},
    [4] = {I32, {"alignment = 4", "alignment = 4, invariant"}},
    [8] = {I32X2, {"alignment = 8", "alignment = 8, invariant"}},
    [16] = {I32X4, {"alignment = 16", "alignment = 16, invariant"}},
    [32] = {I32X8, {"alignment = 32", "alignment = 32, invariant"}},
};

void load_words(Ir *ir, Val pointer, int bytes, bool invariant, Val *words) {
    Val value = ir_effect(ir, word_rows[bytes].type,
                          SPEC("llvm.load", word_rows[bytes].attributes[invariant], pointer));
    for (int i = 0; i < ceil_div(bytes, 4); i++)
        words[i] = bytes > 4 ? ir_extract(ir, value, i, I32) : ir_resize(ir, value, I32, false);
}

void store_words(Ir *ir, Val pointer, int bytes, const Val *words) {
    Type type = word_rows[bytes].type;
    Val value =
        bytes > 4 ? ir_vector(ir, type, bytes / 4, words) : ir_resize(ir, words[0], type, false);
    ir_effect(ir, VOID, SPEC("llvm.store", word_rows[bytes].attributes[0], value, pointer));
}

// The element's place in its buffer, in units of `unit_bits`. Only where a register's part of the
// swizzle meets the thread's is there an XOR; the rest becomes the instruction's immediate.
static Val slot_offset(Emitter *emitter, const Buffer *buffer, const Move *move, Coord coord,
                       int unit_bits) {
    Ir *ir = emitter->ir;
    uint32_t mix[COORD_BITS], stride[COORD_BITS], thread_mix = 0, own_mix = 0, own_stride = 0;
    coord |= move->corner;
    FOR_BITS (bit, buffer->shape.mask) {
        int b = bit_index(bit);
        mix[b] = buffer->mix[b] * buffer->slot_bits / unit_bits;
        stride[b] = buffer->stride[b] * buffer->slot_bits / unit_bits;
        own_mix ^= coord & bit ? mix[b] : 0;
        own_stride += coord & bit ? stride[b] : 0;
    }
    for (int i = 0; i < THREAD_BITS; i++)
        thread_mix |= move->address[i] ? mix[bit_index(move->address[i])] : 0;
    Val swizzled =
        ir_xor(ir, thread_sum(emitter, move->address, mix, true), ir_i32(ir, own_mix & thread_mix));
    Val offset = ir_add(ir, swizzled, thread_sum(emitter, move->address, stride, false));
    return ir_plus(ir, offset, (own_mix & ~thread_mix) + own_stride);
}

static Val in_buffer(Emitter *emitter, const Buffer *buffer, Val stage, Val offset) {
    Ir *ir = emitter->ir;
    offset =
        ir_plus(ir, offset, buffer->offset + (buffer->ring ? buffer->ring->loop->ring_offset : 0));
    Val pointer = ir_offset(ir, emitter->shared, offset);
    int64_t constant = ir_split_offset(&pointer);
    bool has_stages = buffer->ring || buffer->holds_row;
    return ir_offset(ir, has_stages ? ir_offset(ir, pointer, stage) : pointer,
                     ir_i32(ir, constant));
}

Val shared_address(Emitter *emitter, const Buffer *buffer, const Move *move, Val stage,
                   Coord coord) {
    return in_buffer(emitter, buffer, stage, slot_offset(emitter, buffer, move, coord, 8));
}

static int move_bytes(const Buffer *buffer, const Move *move) {
    return (buffer->slot_bits << move->value_count) / 8;
}

// `unpacked` is the bits of the elements that the instruction gives a byte each, or 0.
static const char *matrix_attributes(Ir *ir, const Move *move, int unpacked, const char *more) {
    const char *type = unpacked == 4   ? "b8x16.b4x16_p64"
                       : unpacked == 6 ? "b8x16.b6x16_p32"
                                       : "b16";
    return arena_printf(ir->arena,
                        "eltType = #nvvm.ld_st_matrix_elt_type<%s>, layout = #nvvm.mma_layout<%s>, "
                        "shape = #nvvm.ld_st_matrix_shape<m = 8, n = %d>%s",
                        type, move->kind == MOVE_MATRIX ? "row" : "col", unpacked ? 16 : 8, more);
}

// wmma.load and wmma.store take the fragment's corner, and the distance between its rows.
static void move_opaque(Emitter *emitter, const Tile *holder, Tile *values, const Layout *layout,
                        Coord coord, bool loading) {
    Ir *ir = emitter->ir;
    const Buffer *buffer = holder->node->buffer;
    const Move *move = loading ? &holder->node->move : &buffer->write;
    bool by_rows = layout->rows & buffer->axes.axes[1]->bits;
    Val stride =
        ir_i32(ir, buffer->stride[bit_index(lowest_bit(by_rows ? layout->rows : layout->columns))]);
    const char *attributes = arena_printf(ir->arena,
                                          "m = 16 : i32, n = 16 : i32, k = 16 : i32, layout = "
                                          "#nvvm.mma_layout<%s>, eltype = #nvvm.mma_type<%s>",
                                          by_rows ? "row" : "col", buffer->format->name);
    Val operands[10] = {shared_address(emitter, buffer, move, holder->stage, coord), stride},
        registers[8];
    int count = buffer->format == FORMAT(BF16) ? 4 : 8;
    if (!loading) {
        for (int i = 0; i < count; i++)
            operands[1 + i] = tile_value(emitter, values, coord | move_coord(move, i));
        operands[1 + count] = stride;
        ir_effect(ir, VOID, (Spec){"nvvm.wmma.store", attributes, count + 2, operands});
        return;
    }
    char role = (char)('a' + layout->opaque - OPAQUE_A);
    Spec spec = {"nvvm.wmma.load",
                 arena_printf(ir->arena, "%s, frag = #nvvm.mma_frag<%c>", attributes, role), 2,
                 operands};
    Type type = buffer->format == FORMAT(F16) ? F16X2 : buffer->format == FORMAT(F32) ? F32 : I32;
    if (buffer->format == FORMAT(BF16)) // the nvvm.wmma operations do not take it
        spec = ir_intrinsic(ir,
                            arena_printf(ir->arena, "nvvm.wmma.m16n16k16.load.%c.%s.stride.bf16",
                                         role, by_rows ? "row" : "col"),
                            2, operands);
    ir_effect_many(ir, type, spec, count, registers);
    for (int i = 0; i < 8; i++)
        tile_set(values, coord | move_coord(move, i), (Element){registers[i % count], UNPACKED});
}

static Val load_byte_at(Emitter *emitter, const Tile *tile, Val bit) {
    Val byte;
    Val offset = ir_shift(emitter->ir, bit, -3);
    load_words(emitter->ir, in_buffer(emitter, tile->node->buffer, tile->stage, offset), 1, false,
               &byte);
    return byte;
}

// A packed element whose neighbours in its bytes belong to other threads.
static void fetch_field(Emitter *emitter, Tile *tile, Coord coord) {
    Ir *ir = emitter->ir;
    const Buffer *buffer = tile->node->buffer;
    int bits = buffer->format->bits;
    Val slot = slot_offset(emitter, buffer, &tile->node->move, coord, buffer->slot_bits);
    Val bit = ir_times(ir, slot, bits);
    if (bits != buffer->slot_bits)
        bit = ir_add(ir, ir_times(ir, ir_mask(ir, slot, -VECTOR_BYTES), 8),
                     ir_times(ir, ir_mask(ir, slot, VECTOR_BYTES - 1), bits));
    Val word = load_byte_at(emitter, tile, bit);
    if (bits != buffer->slot_bits)
        word = ir_or(ir, word,
                     ir_shift(ir, load_byte_at(emitter, tile, ir_plus(ir, bit, bits - 1)), 8));
    tile_set(tile, coord,
             (Element){ir_pure(ir, I32, SPEC("llvm.lshr", NULL, word, ir_mask(ir, bit, 7))), 0});
}

// Two bytes to a word, which is as many as a decoder takes at once.
static void keep_own_bytes(Emitter *emitter, Tile *tile, Coord coord, const Val *words) {
    Ir *ir = emitter->ir;
    Move half = tile->node->move;
    Coord upper = half.values[--half.value_count];
    Val selector = ir_plus(ir, ir_times(ir, ir_mask(ir, emitter->thread, 3), 0x11), 0x40);
    for (int i = 0; i < 2; i++)
        tile_set_words(emitter, tile, i ? coord | upper : coord, &half, tile->node->format->bits,
                       (Val[]){ir_permute_by(ir, words[2 * i], words[2 * i + 1], selector)});
}

// One in each half of a word, which is where a decoder wants them.
static void keep_own_nibbles(Emitter *emitter, Tile *tile, Coord coord, const Val *words) {
    Ir *ir = emitter->ir;
    Val shift = ir_times(ir, ir_mask(ir, emitter->thread, 3), 4);
    for (int i = 0; i < VECTOR_BYTES / 2; i++)
        tile_set(
            tile, coord | move_coord(&tile->node->move, i),
            (Element){ir_pure(ir, I32, SPEC("llvm.lshr", NULL, words[i / 2], shift)), i % 2 * 16});
}

void emit_fetch(Emitter *emitter, Tile *tile, Coord coord) {
    Ir *ir = emitter->ir;
    const Buffer *buffer = tile->node->buffer;
    const Move *move = &tile->node->move;
    int bytes = move_bytes(buffer, move),
        unpacked = buffer->packed && buffer->widened ? buffer->format->bits : 0;
    int bits = buffer->packed && !unpacked ? buffer->format->bits : buffer->slot_bits;
    if (bytes == 0 || (bits != buffer->slot_bits && bytes < VECTOR_BYTES)) {
        fetch_field(emitter, tile, coord);
        return;
    }
    coord &= ~move_value_bits(move);
    if (move->kind == MOVE_OPAQUE) {
        move_opaque(emitter, tile, tile, &tile->node->layout, coord, true);
        return;
    }
    Coord gathered = is_gathering_exchange(tile->node) ? tile->node->scanned : 0;
    Val pointer = shared_address(emitter, buffer, move, tile->stage, coord & ~gathered);
    if (gathered)
        pointer = ir_offset(ir, pointer,
                            ir_times(ir, tile_value(emitter, tile->inputs[1], coord), bytes));
    Val words[MOST_RUN_WORDS];
    if (move->kind == MOVE_QUAD) {
        load_words(ir, pointer, VECTOR_BYTES, false, words);
        if (move->values[0] == buffer->chunk[0])
            keep_own_bytes(emitter, tile, coord, words);
        else
            keep_own_nibbles(emitter, tile, coord, words);
        return;
    }
    if (move->kind == MOVE_VECTOR) {
        load_words(ir, pointer, bytes, false, words);
    } else {
        const char *count = arena_printf(ir->arena, ", num = %d : i32", bytes / 4);
        ir_effect_many(ir, I32,
                       SPEC("nvvm.ldmatrix", matrix_attributes(ir, move, unpacked, count), pointer),
                       bytes / 4, words);
    }
    tile_set_words(emitter, tile, coord, move, bits, words);
}

// A matrix move takes every lane, and where steps are coalesced the lowest lanes differ in theirs.
Val thread_writes(Emitter *emitter, const Buffer *buffer, const Layout *layout) {
    Layout writers = *layout;
    int lane_bits = buffer->write.kind == MOVE_VECTOR ? buffer->coalesced_bits : LANE_BITS;
    for (int i = 0; i < lane_bits; i++)
        writers.thread[i] = 1;
    return thread_is_first_copy(emitter, &writers);
}

void emit_store_shared(Emitter *emitter, const Stmt *stmt) {
    Ir *ir = emitter->ir;
    const Tile *tile = tile_of(emitter, stmt);
    Coord round = stmt->part;
    const Buffer *buffer = tile->node->buffer;
    const Move *move = &buffer->write;
    const Node *source = tile->node->inputs[0];
    Coord moves = node_register_bits(source) & ~move_value_bits(move) & ~buffer->rounds;
    Val guard = thread_writes(emitter, buffer, &source->layout);
    IrControl branch = {0};
    if (!ir_is_true(guard)) {
        // Reads of shared memory that are still to happen must not end up under the guard.
        FOR_SUBSETS (coord, node_register_bits(source) & ~buffer->rounds)
            tile_element(emitter, tile->inputs[0], coord | round);
        branch = ir_if(ir, guard, false);
    }
    FOR_SUBSETS (part, moves) {
        Val operands[1 + MOST_RUN_WORDS];
        Coord coord = part | round;
        for (int i = 0; i < VECTOR_BYTES / 4; i++) // what follows spaced-out values
            operands[1 + i] = ir_i32(ir, 0);
        if (!buffer_holds(buffer, coord))
            continue;
        if (move->kind == MOVE_OPAQUE) {
            move_opaque(emitter, tile, tile->inputs[0], &source->layout, coord, false);
            continue;
        }
        tile_get_words(emitter, tile->inputs[0], coord, move,
                       buffer->packed ? buffer->format->bits : buffer->slot_bits, operands + 1);
        operands[0] = shared_address(emitter, buffer, move, tile->stage, coord);
        if (move->kind == MOVE_VECTOR)
            store_words(ir, operands[0], move_bytes(buffer, move), operands + 1);
        else
            ir_effect(ir, VOID,
                      (Spec){"nvvm.stmatrix", matrix_attributes(ir, move, 0, ""),
                             1 + move_bytes(buffer, move) / 4, operands});
    }
    if (!ir_is_true(guard))
        ir_end_if(ir, &branch, NULL);
}

void emit_load_shared(Emitter *emitter, const Stmt *stmt) {
    Tile *tile = tile_of(emitter, stmt);
    const Node *node = stmt->node;
    if (node->lazy && !node->buffer->rounds)
        return;
    FOR_SUBSETS (part, tile->registers & ~move_value_bits(&node->move) & ~node->buffer->rounds)
        if (shape_holds(&node->shape, part | stmt->part))
            emit_fetch(emitter, tile, part | stmt->part);
}
