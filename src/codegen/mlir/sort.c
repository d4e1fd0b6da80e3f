// Steps of a bitonic network, between a thread's own registers or between two lanes.
#include "codegen/mlir/emitter.h"

// Whether this thread's element at `coord` has the coordinate's `bit`, which may be 0.
static Val has_bit(Emitter *emitter, const Layout *layout, Coord coord, Coord bit) {
    Ir *ir = emitter->ir;
    int threads = 0;
    for (int i = 0; i < THREAD_BITS; i++)
        threads |= layout->thread[i] & bit ? 1 << i : 0;
    return threads ? ir_compare(ir, NE, ir_mask(ir, emitter->thread, threads), ir_i32(ir, 0))
                   : ir_integer(ir, I1, (coord & bit) != 0);
}

// `own` or `other`, whichever is less; or the greater one.
static Val keep(Ir *ir, Val own, Val other, Val greater) {
    return ir_select(ir, ir_xor(ir, ir_compare(ir, ULT, other, own), greater), other, own);
}

static void order_pairs(Emitter *emitter, Tile *tile, Coord bit) {
    Ir *ir = emitter->ir;
    const Node *node = tile->node;
    int lanes = 0;
    for (int i = 0; i < LANE_BITS; i++)
        lanes |= node->layout.thread[i] == bit ? 1 << i : 0;
    FOR_SUBSETS (coord, tile->registers & ~bit) {
        if (!shape_holds(&node->shape, coord))
            continue;
        Val descends = has_bit(emitter, &node->layout, coord, node->corner);
        Val own = tile_value(emitter, tile, coord), first;
        if (lanes) {
            first = keep(ir, own, shuffle_across(ir, own, node->format, lanes),
                         ir_xor(ir, descends, has_bit(emitter, &node->layout, coord, bit)));
        } else {
            Val next = tile_value(emitter, tile, coord | bit);
            Val swaps = ir_xor(ir, ir_compare(ir, ULT, next, own), descends);
            first = ir_select(ir, swaps, next, own);
            tile_set(tile, coord | bit, (Element){ir_select(ir, swaps, own, next), UNPACKED});
        }
        tile_set(tile, coord, (Element){first, UNPACKED});
    }
}

void emit_sort(Emitter *emitter, Tile *tile) {
    FOR_SUBSETS (coord, tile->registers)
        tile_set(tile, coord, (Element){tile_value(emitter, tile->inputs[0], coord), UNPACKED});
    for (Coord rest = tile->node->scanned; rest; rest ^= highest_bit(rest))
        order_pairs(emitter, tile, highest_bit(rest));
}
