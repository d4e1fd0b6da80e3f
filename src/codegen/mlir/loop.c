// Loops, with their rings.
//
// A ring of S stages is filled S - 1 steps ahead. Each step waits for its own stage, meets at one
// barrier, and refills the stage that the step before it has just left. In the fast entry a loop
// comes twice: once without masks, for the steps whose own tile and whose refill are both whole,
// and once with them for the rest. The first may take several steps in a trip.
#include "codegen/mlir/emitter.h"

#include <stdlib.h>

typedef struct Walk {
    Emitter *emitter;
    const Node *node;
    const Loop *loop;
    Range range;
    int ahead;
    bool copies; // some stage is filled asynchronously
    Carried carried;
    Val stages[2]; // the byte offsets of the stage to read, and of the stage to refill
} Walk;

// Starts the loads that fill a stage for `step`. Returns the stages that still have to be written,
// from registers or by TMA, as a list that ends with NULL.
static Tile **begin_fill(const Walk *walk, Val step, Val stage, bool whole) {
    Emitter *emitter = walk->emitter;
    if (!walk->loop->ring) // loading warps must first wait for room
        fill_bursts(emitter, walk->loop, &walk->range, step, true);
    Tile **tiles = emitter->tiles;
    Tile **unwritten = ARENA_ARRAY(emitter->arena, Tile *, walk->loop->fill.count + 1),
         **next = unwritten;
    emitter->tiles =
        arena_copy(emitter->arena, tiles, (size_t)emitter->grid->node_count * sizeof(Tile *));
    emitter->stage = stage;
    enter_step(emitter, &walk->range, step, whole);
    VEC_FOR (node, &walk->loop->fill) {
        if ((*node)->burst_bits)
            continue;
        Tile *tile = begin_node(emitter, *node);
        if ((*node)->kind == NODE_STAGE && (!(*node)->place || (*node)->layout.opaque))
            *next++ = tile;
        else
            emit_node(emitter, tile);
    }
    emitter->tiles = tiles;
    return unwritten;
}

static void finish_fill(const Walk *walk, Val step, Tile **unwritten) {
    issue_copies(walk->emitter, 1, 1);
    for (; *unwritten; unwritten++)
        emit_node(walk->emitter, *unwritten);
    fill_bursts(walk->emitter, walk->loop, &walk->range, step, false);
}

static void fill_if_there(const Walk *walk, Val step, Val stage) {
    Ir *ir = walk->emitter->ir;
    IrControl branch = ir_if(ir, ir_compare(ir, SLT, step, walk->range.steps), false);
    finish_fill(walk, step, begin_fill(walk, step, stage, false));
    ir_end_if(ir, &branch, NULL);
}

// Every step commits a group, even an empty one, so that waits can count them.
static void commit(const Walk *walk) {
    if (walk->copies)
        commit_copies(walk->emitter);
}

static void await_stage(const Walk *walk) {
    if (walk->copies)
        await_copies(walk->emitter, max_i64(walk->ahead - 1, 0));
    emit_publishing_barrier(walk->emitter);
}

static void emit_prologue(const Walk *walk) {
    Ir *ir = walk->emitter->ir;
    IrControl loop = ir_for(ir, ir_i32(ir, 0), ir_i32(ir, walk->ahead), walk->ahead - 1, 0, NULL);
    fill_if_there(walk, loop.index, ir_times(ir, loop.index, walk->loop->stage_bytes));
    commit(walk);
    ir_end_for(ir, &loop, NULL);
}

static void emit_body(const Walk *walk, Val step, Val stage, bool whole) {
    Emitter *emitter = walk->emitter;
    emitter->stage = stage;
    emitter->step = step;
    enter_step(emitter, &walk->range, step, whole);
    emitter->unmasked = whole && emitter->duty == COMPUTING ? walk->loop : NULL;
    emit_region(emitter, walk->node->body);
    emitter->unmasked = NULL;
}

static void emit_computing_step(const Walk *walk, Val step, Val stage, bool whole) {
    Emitter *emitter = walk->emitter;
    Ir *ir = emitter->ir;
    const Loop *loop = walk->loop;
    await_full(emitter, loop->ring);
    emit_body(walk, step, stage, whole);
    if (loop->in_flight > 0 && target_has(emitter->target, FEATURE_WGMMA))
        await_wgmma(ir, loop->in_flight);
    if (loop->in_flight > 0)
        release_previous(emitter, loop, ir_compare(ir, SGT, step, ir_i32(ir, 0)));
    else
        release_current(emitter, loop);
}

// One step of a ring that loading warps fill, for any duty.
static void emit_shared_step(const Walk *walk, Val step, bool whole) {
    Emitter *emitter = walk->emitter;
    const Loop *loop = walk->loop;
    Val stage = ir_times(emitter->ir, channel_slot(emitter, loop->ring), loop->stage_bytes);
    if (emitter->duty == COMPUTING) {
        emit_computing_step(walk, step, stage, whole);
    } else if (emitter->duty == LOADING) {
        fill_stage(emitter, loop, &walk->range, step, begin_fill(walk, step, stage, whole), whole);
        emit_body(walk, step, stage, whole);
    } else if (loop->delegated.count > 0) {
        emitter->stage = stage;
        enter_step(emitter, &walk->range, step, whole);
        begin_issuing(emitter, loop, whole);
        emit_body(walk, step, stage, whole);
        end_issuing(emitter, loop);
    } else {
        emit_body(walk, step, stage, whole);
    }
    advance_cursor(emitter, loop->ring);
}

static void emit_step(Walk *walk, Val step, bool whole) {
    Emitter *emitter = walk->emitter;
    Val later = ir_plus(emitter->ir, step, walk->ahead);
    Tile **unwritten = NULL;
    if (walk->ahead > 0) {
        await_stage(walk);
        if (whole)
            unwritten = begin_fill(walk, later, walk->stages[1], true);
        else
            fill_if_there(walk, later, walk->stages[1]);
    } else if (walk->loop->stage_bytes) {
        emit_barrier(emitter);
        finish_fill(walk, step, begin_fill(walk, step, walk->stages[0], whole));
        commit(walk);
        await_stage(walk);
    }
    emitter->copy_scope = emitter->ir->scope;
    emitter->copies_urgent = walk->ahead == 1;
    emit_body(walk, step, walk->stages[0], whole);
    if (unwritten)
        finish_fill(walk, later, unwritten);
    if (walk->ahead > 0)
        commit(walk);
}

// The variables, and then the two stage offsets if they move.
static void collect(Walk *walk) {
    carried_collect(walk->emitter, &walk->carried);
    for (int i = 0; i < 2 && walk->ahead > 0; i++)
        VEC_PUSH(walk->emitter->arena, &walk->carried.values, walk->stages[i]);
}

static void install(Walk *walk, const IrControl *loop) {
    carried_install(walk->emitter, &walk->carried, loop->carried);
    for (int i = 0; i < 2 && walk->ahead > 0; i++)
        walk->stages[i] = loop->carried[loop->count - 2 + i];
}

static void advance_stages(Walk *walk) {
    Ir *ir = walk->emitter->ir;
    Val current = walk->stages[0];
    Val wraps = ir_compare(ir, EQ, current, ir_i32(ir, walk->ahead * walk->loop->stage_bytes));
    walk->stages[1] = current;
    walk->stages[0] =
        ir_select(ir, wraps, ir_i32(ir, 0), ir_plus(ir, current, walk->loop->stage_bytes));
}

static void emit_steps(Walk *walk, Val first, Val end, bool whole) {
    Ir *ir = walk->emitter->ir;
    collect(walk);
    // No step of the unmasked loop looks further ahead than the range goes.
    int64_t most = walk->range.steps->most - 1 - (whole ? walk->ahead : 0);
    IrControl loop = ir_for(ir, first, end, max_i64(most, 0), walk->carried.values.count,
                            walk->carried.values.items);
    install(walk, &loop);
    if (walk->loop->ring)
        emit_shared_step(walk, loop.index, whole);
    else
        emit_step(walk, loop.index, whole);
    if (walk->ahead > 0)
        advance_stages(walk);
    collect(walk);
    ir_end_for(ir, &loop, walk->carried.values.items);
    install(walk, &loop);
}

// Whole steps from the first on, in whole turns of the ring. Returns how many steps that took.
static Val emit_turns(Walk *walk, Val end) {
    Emitter *emitter = walk->emitter;
    Ir *ir = emitter->ir;
    int steps = walk->loop->steps_per_trip;
    Val turns = ir_udiv(ir, end, ir_i32(ir, steps));
    int64_t most = ((int64_t)walk->range.steps->most - walk->ahead) / steps - 1;
    Carried *carried = &walk->carried;
    carried_collect(emitter, carried);
    IrControl loop = ir_for(ir, ir_i32(ir, 0), turns, max_i64(most, 0), carried->values.count,
                            carried->values.items);
    ir->scope->trip = loop.index;
    carried_install(emitter, carried, loop.carried);
    for (int i = 0; i < steps; i++) {
        emit_step(walk, ir_plus(ir, ir_times(ir, loop.index, steps), i), true);
        advance_stages(walk);
    }
    carried_collect(emitter, carried);
    ir_end_for(ir, &loop, carried->values.items);
    carried_install(emitter, carried, loop.carried);
    return ir_times(ir, turns, steps);
}

static Val magnitude(Ir *ir, Val a) {
    return ir_smax(ir, a, ir_sub(ir, ir_integer(ir, I64, 0), a));
}

// Narrows the steps from `*first` to `*end` to those in which the bound holds. It works in 64 bits,
// and gives up where the program's own 32-bit sums might wrap.
static void apply_bound(const Walk *walk, const Bound *bound, Val *first, Val *end) {
    Emitter *emitter = walk->emitter;
    Ir *ir = emitter->ir;
    Val begin = ir_resize(ir, walk->range.begin, I64, true), zero = ir_integer(ir, I64, 0);
    Val room = ir_plus(ir, ir_times(ir, begin, bound->slope), bound->constant);
    Val farthest = ir_add(ir, magnitude(ir, begin), ir_resize(ir, walk->range.size, I64, false));
    Val reach = ir_plus(ir, ir_times(ir, farthest, bound->slopes), bound->reach);
    VEC_FOR (term, &bound->terms) {
        Val value =
            ir_resize(ir, tile_value(emitter, emitter->tiles[term->scalar->id], 0), I64, true);
        value = ir_times(ir, value, term->coefficient);
        room = ir_add(ir, room, value);
        reach = ir_add(ir, reach, magnitude(ir, value));
    }
    int64_t per_step = llabs(bound->slope) * walk->loop->window->length;
    Val distance = bound->slope < 0 ? ir_plus(ir, room, per_step)
                                    : ir_plus(ir, ir_sub(ir, zero, room), per_step - 1);
    Val steps = ir_udiv(ir, ir_smax(ir, distance, zero), ir_integer(ir, I64, per_step));
    steps = ir_resize(ir, steps, I32, false);
    if (bound->slope < 0)
        *end = ir_smin(ir, *end, steps);
    else
        *first = ir_smax(ir, *first, steps);
    *end = ir_select(ir, ir_compare(ir, SLT, reach, ir_integer(ir, I64, INT32_MAX / 2)), *end,
                     ir_i32(ir, 0));
}

// Emits the steps up to the last one that needs no masks, and returns their count.
static Val emit_unmasked(Walk *walk) {
    Ir *ir = walk->emitter->ir;
    Val zero = ir_i32(ir, 0), first = zero;
    Val whole_steps = ir_udiv(ir, walk->range.size, ir_i32(ir, walk->loop->window->length));
    Val end = ir_smax(ir, ir_plus(ir, whole_steps, -walk->ahead), zero);
    if (end == zero)
        return zero;
    if (walk->emitter->duty != COMPUTING)
        end = ir_select(ir, strips_are_whole(walk->emitter, walk->loop), end, zero);
    else
        VEC_FOR (bound, &walk->loop->bounds)
            apply_bound(walk, bound, &first, &end);
    if (walk->loop->steps_per_trip > 1 && end->most >= (uint64_t)walk->loop->steps_per_trip)
        return emit_turns(walk, end);
    if (first != zero) {
        first = ir_smax(ir, ir_smin(ir, first, end), zero);
        emit_steps(walk, zero, first, false);
    }
    emit_steps(walk, first, end, true);
    return end;
}

static void move_residents_in(Emitter *emitter, const Loop *loop) {
    VEC_FOR (node, &loop->residents) {
        if (emitter->duty == COMPUTING)
            emitter->residences[(*node)->product->resident->id] = (Residence){*node};
        if (node_is_tcgen05(*node))
            begin_tensor_sum(emitter, *node);
        else if (emitter->duty == COMPUTING)
            move_resident_in(emitter, *node);
    }
}

static void move_residents_out(Emitter *emitter, const Loop *loop) {
    bool computing = emitter->duty == COMPUTING;
    if (computing && loop->in_flight > 0 && target_has(emitter->target, FEATURE_WGMMA))
        await_wgmma(emitter->ir, 0);
    VEC_FOR (node, &loop->residents) {
        const Register *variable = (*node)->product->resident;
        if (node_is_tcgen05(*node))
            end_tensor_sum(emitter, *node);
        else if (computing)
            emitter->variables[variable->id] = read_resident(emitter, variable);
        emitter->residences[variable->id] = (Residence){0};
    }
}

static void emit_all_steps(Walk *walk) {
    Emitter *emitter = walk->emitter;
    bool computing = emitter->duty == COMPUTING;
    Val first = computing && walk->loop->idle ? walk->range.steps : ir_i32(emitter->ir, 0);
    move_residents_in(emitter, walk->loop);
    walk->carried = carried_by(emitter, walk->node);
    if (emitter->aligned && walk->loop->splits[emitter->duty])
        first = emit_unmasked(walk);
    if (first != walk->range.steps)
        emit_steps(walk, first, walk->range.steps, false);
    move_residents_out(emitter, walk->loop);
}

// Without a step, tensor memory holds no sums. And ptxas would see a path on which a wgmma's
// accumulators are read without a wait, and would wait after every instruction.
static bool needs_a_step(const Emitter *emitter, const Loop *loop) {
    bool needs = loop->in_flight > 0;
    VEC_FOR (node, &loop->residents)
        needs |= node_is_tcgen05(*node);
    return needs && emitter->duty != LOADING;
}

static void emit_if_any_step(Walk *walk) {
    Emitter *emitter = walk->emitter;
    Ir *ir = emitter->ir;
    Carried all = carried_by(emitter, walk->node);
    const Val *before = all.values.items;
    IrControl branch = ir_if(ir, ir_compare(ir, SGT, walk->range.steps, ir_i32(ir, 0)), false);
    emit_all_steps(walk);
    if (walk->loop->in_flight > 0 && emitter->duty == COMPUTING)
        release_previous(emitter, walk->loop, ir_integer(ir, I1, 1));
    carried_collect(emitter, &all);
    ir_else(ir, &branch, all.values.count, all.values.items, false);
    ir_end_if(ir, &branch, before);
    carried_install(emitter, &all, branch.carried);
}

static void share_sums(Emitter *emitter, const Loop *loop, bool gathering) {
    for (int i = 0; i < loop->deferred_sums.count && emitter->duty == COMPUTING; i++)
        share_sum(emitter, loop->deferred_sums.items[i], gathering);
}

void emit_loop(Emitter *emitter, Tile *tile) {
    Ir *ir = emitter->ir;
    const Loop *loop = tile->node->loop;
    Walk walk = {emitter, tile->node, loop, range_of(emitter, loop->window, tile->inputs)};
    walk.ahead = loop->stage_bytes && !loop->ring ? loop->stages - 1 : 0;
    VEC_FOR (node, &loop->fill)
        walk.copies |= (*node)->kind == NODE_STAGE && (*node)->place;
    walk.stages[0] = ir_i32(ir, 0);
    walk.stages[1] = ir_i32(ir, walk.ahead * loop->stage_bytes);
    Val outer_stage = emitter->stage, outer_step = emitter->step;
    if (walk.ahead > 0)
        emit_prologue(&walk);
    if (loop->entered && emitter->duty != LOADING)
        enter_delegated_loop(emitter, loop);
    share_sums(emitter, loop, false);
    if (needs_a_step(emitter, loop))
        emit_if_any_step(&walk);
    else
        emit_all_steps(&walk);
    share_sums(emitter, loop, true);
    if (loop->ring)
        pass_bursts(emitter, loop, &walk.range);
    emitter->stage = outer_stage;
    emitter->step = outer_step;
}
