// A ring that loading warps fill, and that the computing warps release.
#include "codegen/mlir/emitter.h"

void fill_stage(Emitter *emitter, const Loop *loop, const Range *range, Val step, Tile **unwritten,
                bool whole) {
    Ir *ir = emitter->ir;
    Val full = channel_barrier(emitter, loop->ring, false);
    int bytes = 0;
    // Nothing waits for a warp that does not arrive, so it could fall two phases behind: it keeps
    // out.
    bool one_warp = !loop->copies && !loop->stores && emitter->thread_bits > LANE_BITS;
    IrControl first = one_warp ? if_first_warp(emitter) : (IrControl){0};
    await_empty(emitter, loop->ring);
    for (Tile **tile = unwritten; *tile; tile++) {
        const Node *node = (*tile)->node;
        if (node->boxes || (node->whole_tiles && whole))
            bytes += node->boxes ? tma_bytes(node) : (int)node->buffer->bytes;
        else if (node->whole_tiles) // it may announce bytes, so it precedes the arrival
            copy_live_tiles(emitter, *tile, full);
    }
    IrControl leader = ir_if(ir, is_leader(emitter), false);
    ir_effect(ir, VOID, SPEC("nvvm.mbarrier.arrive.expect_tx", NULL, full, ir_i32(ir, bytes)));
    for (Tile **tile = unwritten; *tile; tile++) {
        if ((*tile)->node->boxes)
            emit_tma_load(emitter, *tile, full);
        if ((*tile)->node->whole_tiles && whole)
            copy_whole_tiles(emitter, *tile, full);
    }
    ir_end_if(ir, &leader, NULL);
    issue_copies(emitter, 1, 1);
    fill_bursts(emitter, loop, range, step, true);
    for (Tile **tile = unwritten; *tile; tile++)
        if (!(*tile)->node->place)
            emit_node(emitter, *tile);
    fill_bursts(emitter, loop, range, step, false);
    if (loop->fenced) {
        commit_copies(emitter);
        await_copies(emitter, 0);
        fence_async_proxy(ir);
    } else if (loop->copies) {
        ir_effect(ir, VOID, SPEC("nvvm.cp.async.mbarrier.arrive", "noinc = true", full));
    }
    if (loop->stores)
        arrive(ir, full, NULL);
    if (one_warp)
        ir_end_if(ir, &first, NULL);
}

static void release(Emitter *emitter, const Loop *loop, Val barrier, Val condition) {
    Ir *ir = emitter->ir;
    bool lanes_read = false, tma_refills = false;
    VEC_FOR (node, &emitter->grid->instances) {
        bool reads = (*node)->kind == NODE_FETCH && (*node)->move.kind != MOVE_DESCRIPTOR &&
                     (*node)->buffer->ring && (*node)->buffer->ring->loop == loop;
        lanes_read |= reads;
        tma_refills |= reads && (*node)->inputs[0]->boxes;
    }
    if (tma_refills) // an arrival alone does not order ordinary reads before TMA's writes
        fence_async_proxy(ir);
    if (lanes_read || loop->delegated.count > 0) // or else a wgmma or a barrier has joined them
        synchronize_warp(ir);
    arrive_for_warp(emitter, barrier, loop->sharing, loop->sharing > 1, condition);
}

void release_current(Emitter *emitter, const Loop *loop) {
    release(emitter, loop, channel_barrier(emitter, loop->ring, true),
            ir_integer(emitter->ir, I1, 1));
}

void release_previous(Emitter *emitter, const Loop *loop, Val condition) {
    release(emitter, loop, previous_empty_barrier(emitter, loop->ring), condition);
}
