// Stages that are filled for several steps at once; plan/bursts.c says why.
#include "codegen/mlir/emitter.h"

// `modulus` is a power of two. The steps of one trip then differ in a constant.
static Val step_modulo(Ir *ir, Val step, int modulus) {
    Val first = ir_is_small_sum(step) ? step->base : step;
    int unit = first->multiplicand ? min_i64(lowest_bit(first->factor), modulus) : 1;
    int64_t own = first == step ? 0 : step->bits % unit;
    return ir_plus(ir, ir_mask(ir, ir_plus(ir, step, -own), modulus - unit), own);
}

Val burst_slot(Emitter *emitter, const Buffer *buffer, Val step) {
    Ir *ir = emitter->ir;
    if (buffer->ring->loop->ring)
        step = ir_add(ir, emitter->cursors[buffer->cursor], step);
    return ir_times(ir, step_modulo(ir, step, buffer->slots), buffer->slot_stride);
}

void pass_bursts(Emitter *emitter, const Loop *loop, const Range *range) {
    Ir *ir = emitter->ir;
    VEC_FOR (node, &loop->fill) {
        if ((*node)->kind != NODE_STAGE || !(*node)->burst_bits)
            continue;
        int steps = 1 << (*node)->buffer->burst_bits;
        Val *cursor = &emitter->cursors[(*node)->buffer->cursor];
        *cursor = ir_add(ir, *cursor, ir_mask(ir, ir_plus(ir, range->steps, steps - 1), -steps));
    }
}

// Lanes whose step is past the range repeat the last one, into a slot that nobody reads.
static void fill_from(Emitter *emitter, const Range *range, const Node *stage, Val first) {
    Ir *ir = emitter->ir;
    const Buffer *buffer = stage->buffer;
    Val lane = ir_mask(ir, emitter->thread, (1 << buffer->burst_bits) - 1);
    Val step = ir_smin(ir, ir_add(ir, first, lane), ir_plus(ir, range->steps, -1));
    ir_promise(step, max_i64((int64_t)range->steps->most - 1, 0));
    enter_step(emitter, range, step, false);
    emitter->stage =
        ir_add(ir, ir_times(ir, lane, buffer->slot_stride), burst_slot(emitter, buffer, first));
    VEC_FOR (node, &buffer->ring->loop->fill) {
        Tile *tile = begin_node(emitter, *node);
        if (*node == stage || (!stage->place && *node == stage->inputs[0]))
            emit_node(emitter, tile);
    }
    issue_copies(emitter, 1, 1);
}

static void fill_if_due(Emitter *emitter, const Range *range, const Node *stage, Val step) {
    Ir *ir = emitter->ir;
    Val phase = step_modulo(ir, step, 1 << stage->buffer->burst_bits);
    if (ir_is_small_sum(phase) || (phase->is_constant && phase->bits))
        return;
    Val due = ir_compare(ir, EQ, phase, ir_i32(ir, 0));
    IrControl branch = {0};
    if (!ir_is_true(due))
        branch = ir_if(ir, due, true); // sealed, or every step would work out the addresses
    fill_from(emitter, range, stage, step);
    if (!ir_is_true(due))
        ir_end_if(ir, &branch, NULL);
}

void fill_bursts(Emitter *emitter, const Loop *loop, const Range *range, Val step, bool copied) {
    Tile **tiles = emitter->tiles;
    VEC_FOR (node, &loop->fill) {
        if ((*node)->kind != NODE_STAGE || !(*node)->burst_bits ||
            (*node)->buffer->copied != copied)
            continue;
        emitter->tiles =
            arena_copy(emitter->arena, tiles, (size_t)emitter->grid->node_count * sizeof(Tile *));
        fill_if_due(emitter, range, *node, step);
    }
    emitter->tiles = tiles;
}
