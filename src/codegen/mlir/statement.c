// Translates a schedule, a statement at a time.
#include "codegen/mlir/emitter.h"

static void emit_write(Emitter *emitter, Tile *tile) {
    FOR_SUBSETS (coord, tile->registers)
        tile_set(tile, coord, tile_element(emitter, tile->inputs[0], coord));
    emitter->variables[tile->node->variable->id] = tile;
}

static void emit_whole_fetch(Emitter *emitter, Tile *tile) {
    if (!tile->node->lazy)
        tile_compute(emitter, tile);
}

// A scalar, if it has one, is where the node's stage starts.
static void emit_compute(Emitter *emitter, const Stmt *stmt) {
    static void (*const emitters[NODE_GRID + 1])(Emitter *, Tile *) = {
        [NODE_LOAD] = emit_load,     [NODE_REDUCE] = emit_reduce, [NODE_FETCH] = emit_whole_fetch,
        [NODE_WRITE] = emit_write,   [NODE_STORE] = emit_store,   [NODE_GRID] = emit_grid,
        [NODE_SCAN] = emit_scan,     [NODE_PRINT] = emit_print,   [NODE_ASSERT] = emit_assert,
        [NODE_ARRIVE] = emit_arrive, [NODE_SORT] = emit_sort};
    Tile *tile = tile_of(emitter, stmt);
    if (stmt->scalars[0])
        tile->stage = emit_scalar(emitter, stmt->scalars[0]);
    if (emitters[stmt->node->kind])
        emitters[stmt->node->kind](emitter, tile);
}

static void emit_evaluate(Emitter *emitter, const Stmt *stmt) {
    tile_compute(emitter, tile_of(emitter, stmt));
}

static void emit_set(Emitter *emitter, const Stmt *stmt) {
    emitter->counters[stmt->counter->value] = emit_scalar(emitter, stmt->scalars[0]);
}

static void emit_by_family(Emitter *emitter, const Stmt *stmt) {
    const Instruction *instruction = stmt->node->product->instruction;
    emit_needs_ptx(emitter, instruction->ptx_version);
    (instruction->kind == INSTRUCTION_WGMMA ? emit_wgmma : emit_tcgen05)(emitter, stmt);
}

static void (*const translators[STMT_KINDS])(Emitter *, const Stmt *) = {
    [STMT_COMPUTE] = emit_compute,
    [STMT_EVALUATE] = emit_evaluate,
    [STMT_SET] = emit_set,
    [STMT_IF] = emit_if,
    [STMT_FOR] = emit_for,
    [STMT_LOOP] = emit_loop,
    [STMT_STEP] = emit_step,
    [STMT_PREFETCH] = emit_step,
    [STMT_RESUME] = emit_step,
    [STMT_EACH_TILE] = emit_each_tile,
    [STMT_TILES] = emit_tiles,
    [STMT_FIRST_TILE] = emit_tiles,
    [STMT_SPECIALIZE] = emit_roles,
    [STMT_BARRIER] = emit_barrier,
    [STMT_BARRIER_WARP] = emit_barrier,
    [STMT_BARRIER_ALL] = emit_barrier,
    [STMT_PIN] = emit_barrier,
    [STMT_TAKE_TURN] = emit_turn,
    [STMT_PASS_TURN] = emit_turn,
    [STMT_FENCE_ASYNC] = emit_barrier,
    [STMT_FENCE_BEFORE] = emit_tensor_fence,
    [STMT_FENCE_AFTER] = emit_tensor_fence,
    [STMT_WAIT_EARLIER] = emit_dependency,
    [STMT_START_NEXT] = emit_dependency,
    [STMT_PREFETCH_MAPS] = emit_prefetch_maps,
    [STMT_PREFETCH_L2] = emit_prefetch_l2,
    [STMT_INIT_CHANNELS] = emit_init_channels,
    [STMT_ACQUIRE] = emit_wait,
    [STMT_WAIT] = emit_wait,
    [STMT_WAIT_PREVIOUS] = emit_wait,
    [STMT_EXPECT] = emit_arrival,
    [STMT_PUBLISH] = emit_arrival,
    [STMT_PUBLISH_WARP] = emit_release,
    [STMT_PUBLISH_COPIES] = emit_arrival,
    [STMT_RELAY] = emit_arrival,
    [STMT_ACKNOWLEDGE] = emit_arrival,
    [STMT_RELEASE] = emit_release,
    [STMT_RELEASE_PREVIOUS] = emit_release,
    [STMT_ADVANCE] = emit_advance,
    [STMT_DRAIN] = emit_drain,
    [STMT_COPY] = emit_copy,
    [STMT_PREPARE_COPY] = emit_copy,
    [STMT_ISSUE_COPIES] = emit_copy_group,
    [STMT_COMMIT_COPIES] = emit_copy_group,
    [STMT_WAIT_COPIES] = emit_copy_group,
    [STMT_TMA_LOAD] = emit_tma_load,
    [STMT_TMA_STORE] = emit_tma_store,
    [STMT_WAIT_TMA_STORES] = emit_tma_wait,
    [STMT_COPY_SCALES] = emit_whole_scales,
    [STMT_COPY_LIVE_SCALES] = emit_live_scales,
    [STMT_CLEAR] = emit_clear,
    [STMT_STORE_SHARED] = emit_store_shared,
    [STMT_LOAD_SHARED] = emit_load_shared,
    [STMT_LOAD_CACHED] = emit_load_cached,
    [STMT_STORE_CACHED] = emit_store_cached,
    [STMT_TRIM] = emit_trim,
    [STMT_CLEAR_DEAD] = emit_clear_dead,
    [STMT_DECLARE] = emit_declare,
    [STMT_KEEP] = emit_keep,
    [STMT_RECALL] = emit_recall,
    [STMT_MMA] = emit_mma,
    [STMT_MMA_LATE] = emit_late_mma,
    [STMT_CLEAR_LATE] = emit_clear_late,
    [STMT_MMA_ISSUE] = emit_by_family,
    [STMT_MMA_PREPARE] = emit_by_family,
    [STMT_MMA_ISSUE_LATE] = emit_by_family,
    [STMT_MMA_WAIT] = emit_wgmma_wait,
    [STMT_MMA_PUBLISH] = emit_tcgen05_commit,
    [STMT_MMA_RELEASE] = emit_tcgen05_commit,
    [STMT_MMA_RESULT] = emit_by_family,
    [STMT_BIND_SUMS] = emit_by_family,
    [STMT_READ_SUMS] = emit_read_sums,
    [STMT_UNBIND_SUMS] = emit_by_family,
    [STMT_SCATTER_SUM] = emit_shared_sum,
    [STMT_GATHER_SUM] = emit_shared_sum,
    [STMT_ALLOCATE_TMEM] = emit_allocate_tmem,
    [STMT_LOCATE_TMEM] = emit_locate_tmem,
    [STMT_FREE_TMEM] = emit_free_tmem,
    [STMT_PACK_OPERAND] = emit_pack_operand,
    [STMT_STORE_OPERAND] = emit_store_operand,
    [STMT_RESCALE_SUMS] = emit_rescale_sums,
};

// The variables that a body declares end with it.
void emit_body(Emitter *emitter, const Stmts *stmts) {
    size_t size = (size_t)emitter->grid->register_count * sizeof(Tile *);
    Tile **declared = arena_copy(emitter->arena, emitter->variables, size);
    VEC_FOR (item, stmts) {
        const Stmt *stmt = *item;
        if (stmt_defines(stmt))
            begin_node(emitter, stmt->node);
        else
            emit_at(emitter, stmt->span);
        translators[stmt->kind](emitter, stmt);
    }
    for (int id = 0; id < emitter->grid->register_count; id++)
        if (!declared[id])
            emitter->variables[id] = NULL;
}
