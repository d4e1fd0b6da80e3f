// Loading and computing warps. Each stage of a ring has two mbarriers: "full" completes when its
// bytes have landed, and "empty" when every computing warp, of every block that shares it, has
// finished with it. Both roles walk the stages in the same order, each with its own cursor.
#include "codegen/mlir/emitter.h"

enum { REGISTERS_PER_SM = 65536, REGISTER_GRAIN = 8, SUSPEND_TICKS = 10000000 };

// How loading threads other than the leader tell that their part of a stage is there.
typedef struct Fill {
    int tma_bytes;
    bool copies; // cp.async, which arrives by itself
    bool stores; // the thread arrives
    bool fenced; // wgmma reads what threads wrote, so they wait for their copies and fence
} Fill;

static Fill fill_of(const Loop *loop) {
    Fill fill = {0};
    VEC_FOR (item, &loop->fill) {
        const Node *node = *item;
        if (node->kind != NODE_STAGE)
            continue;
        fill.tma_bytes += node->boxes ? tma_bytes(node) : 0;
        fill.copies |= node->place && !node->boxes;
        fill.stores |= !node->place;
        fill.fenced |= !node->boxes && node->buffer->read_by_descriptor;
    }
    fill.stores |= fill.fenced;
    return fill;
}

static int cluster_blocks(const Emitter *emitter) {
    return (int)max_i64(emitter->grid->op->cluster, 1);
}

// The blocks that a ring's stages wait for. Without a multicast nothing keeps blocks in step, and
// one could arrive twice in another's phase.
static int sharing_blocks(const Emitter *emitter, const Loop *loop) {
    VEC_FOR (node, &loop->fill)
        if ((*node)->boxes && (*node)->boxes->multicast)
            return cluster_blocks(emitter);
    return 1;
}

Val cluster_rank(Emitter *emitter) {
    return ir_bounded(emitter->ir, I32, (Spec){"nvvm.read.ptx.sreg.cluster.ctarank"},
                      cluster_blocks(emitter) - 1);
}

void fence_async_proxy(Ir *ir) {
    ir_effect(ir, VOID,
              (Spec){"nvvm.fence.proxy",
                     "kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>"});
}

Val is_leader(Emitter *emitter) {
    Ir *ir = emitter->ir;
    Val first_warp = ir_compare(ir, EQ, ir_mask(ir, emitter->warp, (1 << emitter->thread_bits) - 1),
                                ir_i32(ir, 0));
    return ir_and(ir, first_warp, ir_effect(ir, I1, (Spec){"nvvm.elect.sync"}));
}

static Val mbarrier(Emitter *emitter, const Loop *loop, bool empty, Val slot) {
    Ir *ir = emitter->ir;
    Val offset = ir_plus(ir, ir_times(ir, slot, MBARRIER_BYTES),
                         loop->barriers + empty * loop->stages * MBARRIER_BYTES);
    return ir_offset(ir, emitter->shared, offset);
}

static void await_parity(Ir *ir, Val barrier, Val parity) {
    ir_effect(
        ir, VOID,
        SPEC("nvvm.mbarrier.try_wait.parity", NULL, barrier, parity, ir_i32(ir, SUSPEND_TICKS)));
}

static void arrive(Ir *ir, Val barrier) {
    ir_effect(ir, VOID, SPEC("nvvm.mbarrier.arrive", NULL, barrier));
}

void advance_cursor(Emitter *emitter, const Loop *loop) {
    Ir *ir = emitter->ir;
    Cursor *cursor = &emitter->cursors[loop->index];
    Val wraps = ir_compare(ir, EQ, cursor->slot, ir_i32(ir, loop->stages - 1));
    cursor->slot = ir_select(ir, wraps, ir_i32(ir, 0), ir_plus(ir, cursor->slot, 1));
    cursor->phase = ir_xor(ir, cursor->phase, ir_resize(ir, wraps, I32, false));
}

// A new mbarrier counts as having just completed a phase of parity 1, so the first round passes.
static void await_empty(Emitter *emitter, const Loop *loop) {
    Cursor cursor = emitter->cursors[loop->index];
    await_parity(emitter->ir, mbarrier(emitter, loop, true, cursor.slot),
                 ir_xor(emitter->ir, cursor.phase, ir_i32(emitter->ir, 1)));
}

void await_filled(Emitter *emitter, const Loop *loop) {
    Cursor cursor = emitter->cursors[loop->index];
    await_parity(emitter->ir, mbarrier(emitter, loop, false, cursor.slot), cursor.phase);
}

void fill_stage(Emitter *emitter, const Loop *loop, Tile **unwritten) {
    Ir *ir = emitter->ir;
    Fill fill = fill_of(loop);
    Val full = mbarrier(emitter, loop, false, emitter->cursors[loop->index].slot);
    await_empty(emitter, loop);
    IrControl leader = ir_if(ir, is_leader(emitter), false);
    ir_effect(ir, VOID,
              SPEC("nvvm.mbarrier.arrive.expect_tx", NULL, full, ir_i32(ir, fill.tma_bytes)));
    for (Tile **tile = unwritten; *tile; tile++)
        if ((*tile)->node->boxes)
            emit_tma_load(emitter, *tile, full);
    ir_end_if(ir, &leader, NULL);
    issue_copies(emitter, 1, 1);
    for (Tile **tile = unwritten; *tile; tile++)
        if (!(*tile)->node->boxes)
            emit_node(emitter, *tile);
    if (fill.fenced) {
        commit_copies(emitter);
        await_copies(emitter, 0);
        fence_async_proxy(ir);
    } else if (fill.copies) {
        ir_effect(ir, VOID, SPEC("nvvm.cp.async.mbarrier.arrive", "noinc = true", full));
    }
    if (fill.stores)
        arrive(ir, full);
}

// Lane r of each warp tells block r of the cluster.
static void release(Emitter *emitter, const Loop *loop, Val slot, Val condition) {
    Ir *ir = emitter->ir;
    Val lane = ir_mask(ir, emitter->thread, WARP_SIZE - 1),
        barrier = mbarrier(emitter, loop, true, slot);
    bool lanes_read = false, tma_refills = false;
    VEC_FOR (node, &emitter->grid->instances) {
        bool reads = (*node)->kind == NODE_FETCH && (*node)->move.kind != MOVE_DESCRIPTOR &&
                     (*node)->buffer->ring && (*node)->buffer->ring->loop == loop;
        lanes_read |= reads;
        tma_refills |= reads && (*node)->inputs[0]->boxes;
    }
    if (tma_refills) // an arrival alone does not order ordinary reads before TMA's writes
        fence_async_proxy(ir);
    if (lanes_read)
        ir_effect(ir, VOID, SPEC("nvvm.bar.warp.sync", NULL, ir_i32(ir, -1)));
    IrControl branch = ir_if(
        ir,
        ir_and(ir, condition, ir_compare(ir, ULT, lane, ir_i32(ir, sharing_blocks(emitter, loop)))),
        false);
    if (sharing_blocks(emitter, loop) > 1)
        barrier = ir_effect(ir, CLUSTER_POINTER, SPEC("nvvm.mapa", NULL, barrier, lane));
    arrive(ir, barrier);
    ir_end_if(ir, &branch, NULL);
}

void release_current(Emitter *emitter, const Loop *loop) {
    release(emitter, loop, emitter->cursors[loop->index].slot, ir_integer(emitter->ir, I1, 1));
}

void release_previous(Emitter *emitter, const Loop *loop, Val condition) {
    Ir *ir = emitter->ir;
    Val slot = emitter->cursors[loop->index].slot;
    Val after =
        ir_select(ir, ir_compare(ir, EQ, slot, ir_i32(ir, 0)), ir_i32(ir, loop->stages), slot);
    release(emitter, loop, ir_plus(ir, after, -1), condition);
}

static void initialize_mbarriers(Emitter *emitter) {
    Ir *ir = emitter->ir;
    IrControl first = ir_if(ir, ir_compare(ir, EQ, emitter->thread, ir_i32(ir, 0)), true);
    VEC_FOR (node, &emitter->grid->loops) {
        const Loop *loop = (*node)->loop;
        Fill fill = fill_of(loop);
        const int counts[] = {1 + (((fill.copies && !fill.fenced) + fill.stores) << WARPGROUP_BITS),
                              sharing_blocks(emitter, loop)
                                  << (emitter->grid->thread_bits - LANE_BITS)};
        for (int i = 0; i < 2 * loop->stages && loop->stage_bytes; i++)
            ir_effect(ir, VOID,
                      SPEC("nvvm.mbarrier.init", NULL,
                           mbarrier(emitter, loop, i % 2, ir_i32(ir, i / 2)),
                           ir_i32(ir, counts[i % 2])));
    }
    ir_effect(ir, VOID, (Spec){"nvvm.fence.mbarrier.init"});
    fence_async_proxy(ir);
    ir_end_if(ir, &first, NULL);
    if (cluster_blocks(emitter) == 1) {
        ir_effect(ir, VOID, (Spec){"nvvm.barrier0"});
        return;
    }
    ir_effect(ir, VOID, (Spec){"nvvm.cluster.arrive", "aligned"});
    ir_effect(ir, VOID, (Spec){"nvvm.cluster.wait", "aligned"});
}

// Every thread starts with an equal share of the SM's registers, and the loaders give up most of
// theirs.
static void reallocate_registers(Emitter *emitter) {
    const GridPlan *grid = emitter->grid;
    if (!grid->loader_registers)
        return;
    int groups = 1 << (grid->thread_bits - WARPGROUP_BITS);
    int share =
        REGISTERS_PER_SM / ((groups + 1) << WARPGROUP_BITS) / REGISTER_GRAIN * REGISTER_GRAIN;
    int computing =
        (share * (groups + 1) - grid->loader_registers) / groups / REGISTER_GRAIN * REGISTER_GRAIN;
    const char *attributes =
        arena_printf(emitter->arena, "regCount = %d : i32, action = #nvvm<action %s>",
                     emitter->loading ? grid->loader_registers : computing,
                     emitter->loading ? "decrease" : "increase");
    ir_effect(emitter->ir, VOID, (Spec){"nvvm.setmaxregister", attributes});
}

// A block's shared memory must outlive the arrivals that the rest of its cluster still owes it.
static void await_last_releases(Emitter *emitter) {
    VEC_FOR (node, &emitter->grid->loops) {
        const Loop *loop = (*node)->loop;
        for (int i = 0; i < loop->stages && sharing_blocks(emitter, loop) > 1; i++) {
            await_empty(emitter, loop);
            advance_cursor(emitter, loop);
        }
    }
}

// A role's threads count from 0. Only the first warp loads if TMA does all the loading.
static void emit_role(Emitter role, bool loading) {
    Ir *ir = role.ir;
    const GridPlan *grid = role.grid;
    bool all_work = !loading;
    VEC_FOR (node, &grid->loops) {
        Fill fill = fill_of((*node)->loop);
        all_work |= fill.copies || fill.stores;
    }
    role.loading = loading;
    role.thread_bits = loading ? WARPGROUP_BITS : grid->thread_bits;
    role.thread = ir_mask(ir, role.thread, (1 << role.thread_bits) - 1);
    role.cursors = ARENA_ARRAY(role.arena, Cursor, grid->loops.count);
    for (int i = 0; i < grid->loops.count; i++)
        role.cursors[i] = (Cursor){ir_i32(ir, 0), ir_i32(ir, 0)};
    reallocate_registers(&role);
    int end = (loading ? loaders_start(grid) : 0) + (all_work ? 1 << role.thread_bits : WARP_SIZE);
    bool some_idle = !all_work || role.thread_bits < WARPGROUP_BITS;
    IrControl working = {0};
    if (some_idle)
        working = ir_if(ir, ir_compare(ir, ULT, role.warp, ir_i32(ir, end)), true);
    emit_block(&role);
    if (loading)
        await_last_releases(&role);
    if (!loading && grid->ambition == PLAN_TMA_LOADS_AND_STORES)
        await_tma_stores(&role);
    if (some_idle)
        ir_end_if(ir, &working, NULL);
}

void emit_roles(Emitter *emitter) {
    Ir *ir = emitter->ir;
    emit_needs_ptx(emitter, 80);
    initialize_mbarriers(emitter);
    IrControl roles = ir_if(
        ir, ir_compare(ir, UGE, emitter->warp, ir_i32(ir, loaders_start(emitter->grid))), true);
    emit_role(*emitter, true);
    ir_else(ir, &roles, 0, NULL, true);
    emit_role(*emitter, false);
    ir_end_if(ir, &roles, NULL);
}
