// Arriving at a counter in global memory, to learn whether this block is the last of several.
//
// The workspace may hold anything, so the count lies in the low bits of the call's nonce. Whoever
// finds another tag there first tries to replace it. That fails only if another block has done so,
// and the count cannot be reset before this block adds to it, so one try is enough.
#include "codegen/mlir/reach.h"

enum { COUNT_BITS = 16 };
// The lowest that nothing else uses. A block takes all barriers up to its highest from the SM's
// pool.
enum { VOTING_BARRIER = 5 };

static Val wide(Ir *ir, int64_t value) {
    return ir_integer(ir, I64, value);
}

static void tag_counter(Ir *ir, Val counter, Val nonce) {
    Val found = ir_effect(
        ir, I64,
        ir_assembly(ir, "ld.relaxed.gpu.global.u64 $0, [$1];", "=l,l", true, VALS(counter)));
    Val tag = ir_and(ir, found, wide(ir, -(INT64_C(1) << COUNT_BITS)));
    IrControl stale = ir_if(ir, ir_compare(ir, NE, tag, nonce), true);
    ir_effect(ir, I64,
              ir_assembly(ir, "atom.relaxed.gpu.global.cas.b64 $0, [$1], $2, $3;", "=l,l,l,l", true,
                          VALS(counter, found, nonce)));
    ir_end_if(ir, &stale, NULL);
}

// The addition releases what the barrier before has ordered, and acquires that of all earlier
// blocks. The last resets the count, for a graph that replays this launch with the same nonce.
static Val count_arrival(Ir *ir, Val counter, Val nonce, Val arrivals) {
    Val before = ir_effect(ir, I64,
                           ir_assembly(ir, "atom.acq_rel.gpu.global.add.u64 $0, [$1], 1;", "=l,l",
                                       true, VALS(counter)));
    Val earlier = ir_mask(ir, ir_resize(ir, before, I32, false), (1 << COUNT_BITS) - 1);
    Val is_last = ir_compare(ir, EQ, ir_plus(ir, earlier, 1), arrivals);
    ir_effect(ir, VOID,
              ir_assembly(ir, "@$2 st.relaxed.gpu.global.u64 [$0], $1;", "l,l,b", true,
                          VALS(counter, nonce, is_last)));
    return is_last;
}

// A barrier of the consumers that tells each whether any holds `mine`. One that reduces must not
// share its number with plain ones.
static Val any_consumer(Emitter *emitter, Val mine) {
    Ir *ir = emitter->ir;
    const char *ptx = arena_printf(ir->arena, "bar.red.or.pred $0, %d, %d, $1;", VOTING_BARRIER,
                                   emitter->threads);
    return ir_effect(ir, I1, ir_assembly(ir, ptx, "=b,b", true, VALS(mine)));
}

void emit_arrive(Emitter *emitter, Tile *tile) {
    Ir *ir = emitter->ir;
    Val arrivals = tile_value(emitter, tile->inputs[0], 0);
    Val nonce = tile_value(emitter, tile->inputs[1], 0);
    Val counter = reach_run(emitter, tile, 0, false).pointer;
    IrControl one = ir_if(ir, thread_acts(emitter, &tile->node->layout), true);
    tag_counter(ir, counter, nonce);
    ir_else(ir, &one, 1, (Val[]){count_arrival(ir, counter, nonce, arrivals)}, true);
    ir_end_if(ir, &one, (Val[]){ir_integer(ir, I1, 0)});
    // Or ptxas takes the branch on it to part a warp, and stops using uniform registers.
    Val is_last =
        from_first_lane(ir, ir_resize(ir, any_consumer(emitter, one.carried[0]), I32, false));
    tile_set(tile, 0, (Element){ir_compare(ir, NE, is_last, ir_i32(ir, 0)), UNPACKED});
}
