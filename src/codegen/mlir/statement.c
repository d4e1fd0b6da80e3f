// Emits a region's instances in order. Variables are tiles of SSA values, which loops and branches
// carry.
#include "codegen/mlir/emitter.h"

void emit_barrier(Emitter *emitter) {
    Ir *ir = emitter->ir;
    if (emitter->grid->ambition == PLAN_STRIDED)
        ir_effect(ir, VOID, (Spec){"nvvm.barrier0"});
    else
        ir_effect(ir, VOID,
                  ir_intrinsic(ir, "nvvm.barrier.cta.sync.aligned.count",
                               VALS(ir_i32(ir, 1), ir_i32(ir, 1 << emitter->thread_bits))));
}

void emit_publishing_barrier(Emitter *emitter) {
    if (emitter->grid->has_descriptors)
        fence_async_proxy(emitter->ir);
    emit_barrier(emitter);
}

static Val leaf_value(Emitter *emitter, const Node *node) {
    if (node->kind == NODE_START)
        return window_state(emitter, node->window).start;
    if (node->kind == NODE_COUNT)
        return window_state(emitter, node->window).count;
    Val argument = emitter->arguments[node->integer];
    if (node->format->bits >= 32 || argument->type >= F16)
        return argument;
    return element_value(emitter->ir, (Element){ir_resize(emitter->ir, argument, I32, false), 0},
                         node->format);
}

Tile *begin_node(Emitter *emitter, const Node *node) {
    if (node->kind == NODE_READ && emitter->residences[node->variable->id].product &&
        !node->absorbed)
        return emitter->tiles[node->id] = read_resident(emitter, node->variable);
    if (node->kind == NODE_READ)
        return emitter->tiles[node->id] = emitter->variables[node->variable->id];
    Tile *tile = emitter->tiles[node->id] = tile_new(emitter, node);
    bool has_slots = node->kind == NODE_FETCH && node->buffer->burst_bits;
    tile->stage = has_slots ? burst_slot(emitter, node->buffer, emitter->step) : emitter->stage;
    tile->inputs = ARENA_ARRAY(emitter->arena, Tile *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        tile->inputs[i] = emitter->tiles[node->inputs[i]->id];
    if (node->kind == NODE_START || node->kind == NODE_COUNT || node->kind == NODE_ARGUMENT)
        tile_set(tile, 0, (Element){leaf_value(emitter, node), UNPACKED});
    if (emitter->unmasked)
        VEC_FOR (bound, &emitter->unmasked->bounds)
            if (bound->comparison == node)
                FOR_SUBSETS (coord, tile->registers)
                    tile_set(tile, coord,
                             (Element){ir_integer(emitter->ir, I1, bound->holds), UNPACKED});
    return tile;
}

static void find_written(Emitter *emitter, const Region *region, Carried *carried) {
    VEC_FOR (item, &region->nodes) {
        const Node *node = *item;
        if (node->body)
            find_written(emitter, node->body, carried);
        if (node->otherwise)
            find_written(emitter, node->otherwise, carried);
        bool wanted = node->kind == NODE_WRITE &&
                      !emitter->residences[node->variable->id].product &&
                      emitter->variables[node->variable->id];
        VEC_FOR (id, &carried->ids)
            wanted = wanted && *id != node->variable->id;
        if (wanted)
            VEC_PUSH(emitter->arena, &carried->ids, node->variable->id);
    }
}

Carried carried_by(Emitter *emitter, const Node *node) {
    Carried carried = {0};
    if (node)
        find_written(emitter, node->body, &carried);
    if (node && node->otherwise)
        find_written(emitter, node->otherwise, &carried);
    carried_collect(emitter, &carried);
    return carried;
}

void carried_collect(Emitter *emitter, Carried *carried) {
    carried->values.items = NULL;
    carried->values.count = 0;
    VEC_FOR (id, &carried->ids) {
        Tile *tile = emitter->variables[*id];
        FOR_SUBSETS (coord, tile->registers)
            if (shape_holds(&tile->node->shape, coord))
                VEC_PUSH(emitter->arena, &carried->values, tile_value(emitter, tile, coord));
    }
    for (int i = 0; i < emitter->grid->cursor_count; i++)
        VEC_PUSH(emitter->arena, &carried->values, emitter->cursors[i]);
}

void carried_install(Emitter *emitter, const Carried *carried, const Val *values) {
    if (!values)
        return;
    VEC_FOR (id, &carried->ids) {
        Tile *tile = emitter->variables[*id] = tile_new(emitter, emitter->variables[*id]->node);
        FOR_SUBSETS (coord, tile->registers)
            if (shape_holds(&tile->node->shape, coord))
                tile_set(tile, coord, (Element){*values++, UNPACKED});
    }
    for (int i = 0; i < emitter->grid->cursor_count; i++)
        emitter->cursors[i] = values[i];
}

static void emit_if(Emitter *emitter, Tile *tile) {
    const Node *node = tile->node;
    Carried carried = carried_by(emitter, node);
    const Val *before = carried.values.items;
    IrControl branch = ir_if(emitter->ir, tile_value(emitter, tile->inputs[0], 0), true);
    emit_region(emitter, node->body);
    carried_collect(emitter, &carried);
    ir_else(emitter->ir, &branch, carried.values.count, carried.values.items, true);
    carried_install(emitter, &carried, before);
    emit_region(emitter, node->otherwise);
    carried_collect(emitter, &carried);
    ir_end_if(emitter->ir, &branch, carried.values.items);
    carried_install(emitter, &carried, branch.carried);
}

static void emit_write(Emitter *emitter, Tile *tile) {
    FOR_SUBSETS (coord, tile->registers)
        tile_set(tile, coord, tile_element(emitter, tile->inputs[0], coord));
    emitter->variables[tile->node->variable->id] = tile;
}

static void emit_whole_fetch(Emitter *emitter, Tile *tile) {
    if (!tile->node->lazy)
        tile_compute(emitter, tile);
}

void emit_node(Emitter *emitter, Tile *tile) {
    static void (*const emitters[NODE_GRID + 1])(Emitter *, Tile *) = {
        [NODE_LOAD] = emit_load,   [NODE_REDUCE] = emit_reduce,     [NODE_PRODUCT] = emit_product,
        [NODE_STAGE] = emit_stage, [NODE_FETCH] = emit_whole_fetch, [NODE_RELAYOUT] = emit_relayout,
        [NODE_WRITE] = emit_write, [NODE_STORE] = emit_store,       [NODE_IF] = emit_if,
        [NODE_LOOP] = emit_loop,   [NODE_GRID] = emit_grid,         [NODE_SCAN] = emit_scan,
        [NODE_PRINT] = emit_print, [NODE_ASSERT] = emit_assert};
    emitter->ir->location = tile->location;
    if (tile->node->kind == NODE_STORE && tile->node->boxes)
        emit_tma_store(emitter, tile);
    else if (emitters[tile->node->kind] && !tile->node->absorbed)
        emitters[tile->node->kind](emitter, tile);
}

void emit_region(Emitter *emitter, const Region *region) {
    size_t size = (size_t)emitter->grid->register_count * sizeof(Tile *);
    Tile **declared = arena_copy(emitter->arena, emitter->variables, size);
    const Nodes *of_duty[] = {&region->nodes, &region->loaders, &region->issuers, &region->issuers};
    VEC_FOR (item, of_duty[emitter->duty]) {
        const Node *node = *item;
        if (node->body) // a nested region has copies of its own
            issue_copies(emitter, 1, 1);
        Tile *tile = begin_node(emitter, node);
        if (node->await_copies) {
            commit_copies(emitter);
            await_copies(emitter, 0);
        }
        if (node->barrier && emitter->duty == COMPUTING)
            (node->kind == NODE_FETCH ? emit_publishing_barrier : emit_barrier)(emitter);
        if (node->kind != NODE_READ)
            emit_node(emitter, tile);
        if (node->kind == NODE_STAGE)
            issue_copies(emitter, 1, 1);
    }
    for (int id = 0; id < emitter->grid->register_count; id++)
        if (!declared[id])
            emitter->variables[id] = NULL;
}
