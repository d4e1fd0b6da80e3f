// Control. Variables and counters are SSA values, which loops and branches carry.
#include "codegen/mlir/emitter.h"

static void note(Arena *arena, Ids *ids, int id) {
    VEC_FOR (known, ids)
        if (*known == id)
            return;
    VEC_PUSH(arena, ids, id);
}

static void find_written(Emitter *emitter, const Stmts *stmts, LoopState *state) {
    VEC_FOR (item, stmts) {
        const Stmt *stmt = *item;
        const Register *variable = stmt_written(stmt);
        int counter = stmt->kind == STMT_ADVANCE ? stmt->channel->index
                      : stmt->kind == STMT_SET   ? (int)stmt->counter->value
                                                 : -1;
        find_written(emitter, &stmt->body, state);
        find_written(emitter, &stmt->otherwise, state);
        if (variable && emitter->variables[variable->id])
            note(emitter->arena, &state->variables, variable->id);
        if (counter >= 0 && ir_in_reach(emitter->counters[counter]))
            note(emitter->arena, &state->counters, counter);
    }
}

static void collect(Emitter *emitter, LoopState *state) {
    state->values.items = NULL;
    state->values.count = 0;
    VEC_FOR (id, &state->variables) {
        Tile *tile = emitter->variables[*id];
        FOR_SUBSETS (coord, tile->registers)
            if (shape_holds(&tile->node->shape, coord))
                VEC_PUSH(emitter->arena, &state->values, tile_value(emitter, tile, coord));
        VEC_FOR (word, &emitter->late_operands[*id])
            VEC_PUSH(emitter->arena, &state->values, *word);
    }
    VEC_FOR (id, &state->counters)
        VEC_PUSH(emitter->arena, &state->values, emitter->counters[*id]);
}

static void install(Emitter *emitter, const LoopState *state, const Val *values) {
    if (!values)
        return;
    VEC_FOR (id, &state->variables) {
        Tile *tile = emitter->variables[*id] = tile_new(emitter, emitter->variables[*id]->node);
        FOR_SUBSETS (coord, tile->registers)
            if (shape_holds(&tile->node->shape, coord))
                tile_set(tile, coord, (Element){*values++, UNPACKED});
        VEC_FOR (word, &emitter->late_operands[*id])
            *word = *values++;
    }
    VEC_FOR (id, &state->counters)
        emitter->counters[*id] = *values++;
}

// What `stmt` changes, of all that has a value before it.
static LoopState state_of(Emitter *emitter, const Stmt *stmt) {
    LoopState state = {0};
    if (stmt->kind == STMT_FOR && stmt->node && stmt->node->body->op->proceeds)
        note(emitter->arena, &state.variables, stmt->node->inputs[2]->variable->id);
    find_written(emitter, &stmt->body, &state);
    find_written(emitter, &stmt->otherwise, &state);
    collect(emitter, &state);
    return state;
}

static void emit_branch(Emitter *emitter, const Stmt *stmt, Val condition, bool is_rare) {
    Ir *ir = emitter->ir;
    if (condition->is_constant) {
        emit_body(emitter, ir_is_true(condition) ? &stmt->body : &stmt->otherwise);
        return;
    }
    LoopState state = state_of(emitter, stmt);
    const Val *before = state.values.items;
    IrControl branch = ir_if(ir, condition, is_rare);
    emit_body(emitter, &stmt->body);
    collect(emitter, &state);
    if (state.values.count > 0 || stmt->otherwise.count > 0) {
        ir_else(ir, &branch, state.values.count, state.values.items, is_rare);
        install(emitter, &state, before);
        emit_body(emitter, &stmt->otherwise);
        collect(emitter, &state);
    }
    ir_end_if(ir, &branch, state.values.items);
    install(emitter, &state, branch.carried);
}

void emit_if(Emitter *emitter, const Stmt *stmt) {
    emit_branch(emitter, stmt, emit_scalar(emitter, stmt->scalars[0]), stmt->is_rare);
}

OpenLoop open_loop(Emitter *emitter, const Stmt *stmt, Val begin, Val end, int64_t most) {
    OpenLoop loop = {state_of(emitter, stmt)};
    loop.control = ir_for(emitter->ir, begin, end, max_i64(most, 0), loop.state.values.count,
                          loop.state.values.items);
    install(emitter, &loop.state, loop.control.carried);
    return loop;
}

void close_loop(Emitter *emitter, OpenLoop *loop) {
    collect(emitter, &loop->state);
    ir_end_for(emitter->ir, &loop->control, loop->state.values.items);
    install(emitter, &loop->state, loop->control.carried);
}

// Counted from the whole loop's start, a part's steps have the same bound as that loop's would.
static void note_skipped_steps(Emitter *emitter, const Stmt *stmt, Val index) {
    Ir *ir = emitter->ir;
    const Range *range = &emitter->ranges[stmt->node->loop->window->id];
    if (!range->skipped)
        return;
    Val step = ir_add(ir, range->skipped, ir_times(ir, index, stmt->unroll));
    ir_promise(step, max_i64((int64_t)range->steps->most - stmt->margin - stmt->unroll, 0));
    if (stmt->unroll > 1) {
        ir->scope->shifted = step;
        ir->scope->shift = (Motion){index, stmt->unroll, .origin = range->skipped};
    }
}

void emit_for(Emitter *emitter, const Stmt *stmt) {
    Val begin = emit_scalar(emitter, stmt->scalars[FOR_BEGIN]);
    Val end = emit_scalar(emitter, stmt->scalars[FOR_END]);
    if (begin == end)
        return;
    if (scalar_is(stmt->scalars[FOR_BEGIN], 0) && scalar_is(stmt->scalars[FOR_END], 1)) {
        emitter->counters[stmt->counter->value] = begin;
        emit_body(emitter, &stmt->body);
        return;
    }
    // ptxas would hoist out of a loop of one step too, and hold the results through those inside.
    bool may_end = stmt->node && stmt->node->body->op->proceeds;
    if (stmt->node && !stmt->node->body->has_ring && !may_end &&
        scalar_is(stmt->scalars[FOR_BEGIN], 0)) {
        emitter->counters[stmt->counter->value] = begin;
        emit_branch(emitter, stmt, ir_compare(emitter->ir, SLT, begin, end), true);
        return;
    }
    int64_t iterations = (int64_t)end->most;
    if (stmt->node) {
        const Range *range = &emitter->ranges[stmt->node->loop->window->id];
        iterations = ((int64_t)range->steps->most - stmt->margin) / stmt->unroll;
    }
    OpenLoop loop = open_loop(emitter, stmt, begin, end, iterations - 1);
    emitter->counters[stmt->counter->value] = loop.control.index;
    if (may_end) {
        Tile *flag = emitter->variables[stmt->node->inputs[2]->variable->id];
        loop.control.proceeds = tile_value(emitter, flag, 0);
        loop.control.is_endless = stmt->node->body->op->is_while;
    }
    if (stmt->unroll > 1)
        emitter->ir->scope->iteration = loop.control.index;
    if (stmt->node)
        note_skipped_steps(emitter, stmt, loop.control.index);
    emit_body(emitter, &stmt->body);
    close_loop(emitter, &loop);
}

void emit_loop(Emitter *emitter, const Stmt *stmt) {
    const Window *window = stmt->node->loop->window;
    bool is_part = stmt->node->body->op->operand_count > 0;
    emitter->ranges[window->id] = (is_part ? part_of_range : range_of)(
        emitter, window, begin_node(emitter, stmt->node)->inputs);
    emit_body(emitter, &stmt->body);
}

void emit_step(Emitter *emitter, const Stmt *stmt) {
    const Loop *loop = stmt->node->loop;
    int id = loop->window->id;
    Emitter outer = *emitter;
    WindowState window = emitter->windows[id];
    bool unmasked = scalar_is(stmt->scalars[STEP_UNMASKED], true);
    Val step = emit_scalar(emitter, stmt->scalars[STEP_NUMBER]);
    const Scalar *stage = stmt->scalars[STEP_STAGE];
    emitter->stage = stage ? emit_scalar(emitter, stage) : ir_i32(emitter->ir, 0);
    enter_step(emitter, &emitter->ranges[id], step, unmasked);
    emitter->unmasked = unmasked && stmt->kind == STMT_STEP ? loop : NULL;
    if (stmt->kind == STMT_PREFETCH)
        emitter->tiles = arena_copy(emitter->arena, outer.tiles,
                                    (size_t)emitter->grid->node_count * sizeof(Tile *));
    if (stmt->kind == STMT_RESUME)
        emitter->tiles = emitter->prefetched[id];
    emit_body(emitter, &stmt->body);
    if (stmt->kind == STMT_PREFETCH)
        emitter->prefetched[id] = emitter->tiles;
    emitter->tiles = outer.tiles;
    emitter->stage = outer.stage;
    emitter->unmasked = outer.unmasked;
    emitter->windows[id] = window;
}
