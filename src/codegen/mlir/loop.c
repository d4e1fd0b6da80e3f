// Windows: the grid's, and loops with their rings.
//
// A ring of S stages is filled S - 1 steps ahead. Each step waits for its own stage, meets at one
// barrier, and refills the stage that the step before it has just left. In the fast entry a loop
// comes twice: once without masks, for the steps whose own tile and whose refill are both whole,
// and once with them for the rest.
#include "codegen/mlir/emitter.h"

#include "plan/multiples.h"

#include <stdlib.h>

typedef struct Range {
    const Window *window;
    Val begin, size; // the size is unsigned
    Val steps;
} Range;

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

static Range range_of(Emitter *emitter, const Window *window, Tile *const *bounds) {
    Ir *ir = emitter->ir;
    Val begin = tile_value(emitter, bounds[0], 0), end = tile_value(emitter, bounds[1], 0);
    Val size = ir_sub(ir, ir_smax(ir, end, begin), begin);
    Val steps = ir_udiv(ir, ir_plus(ir, size, window->length - 1), ir_i32(ir, window->length));
    return (Range){window, begin, size, steps};
}

static void enter_step(Emitter *emitter, const Range *range, Val step, bool whole) {
    Ir *ir = emitter->ir;
    const Window *window = range->window;
    Val done = ir_times(ir, step, window->length), count = ir_i32(ir, window->length);
    if (!whole && count_multiple(emitter->grid->kernel, window) != window->length)
        count =
            ir_bounded(ir, I32, SPEC("llvm.intr.umin", NULL, ir_sub(ir, range->size, done), count),
                       window->length);
    emitter->windows[window->id] = (WindowState){ir_add(ir, range->begin, done), count};
}

WindowState window_state(Emitter *emitter, const Window *window) {
    Ir *ir = emitter->ir;
    if (!window->parent)
        return emitter->windows[window->id];
    WindowState parent = window_state(emitter, window->parent);
    Val divisor = ir_i32(ir, window->divisor);
    Val start = is_power_of_two(window->divisor)
                    ? ir_shift_right_signed(ir, parent.start, floor_log2(window->divisor))
                    : ir_pure(ir, I32, SPEC("llvm.sdiv", NULL, parent.start, divisor));
    return (WindowState){start, ir_udiv(ir, parent.count, divisor)};
}

// Takes the remainder out of `*number`, which becomes the quotient.
static Val take_digit(Ir *ir, Val *number, Val base) {
    Val whole = *number;
    if (base->most <= 1)
        return ir_i32(ir, 0);
    *number = ir_udiv(ir, whole, ir_smax(ir, base, ir_i32(ir, 1)));
    return ir_sub(ir, whole, ir_mul(ir, *number, base));
}

// Neighbouring blocks go down a band of rows before they go across, so that what they load stays in
// the L2 cache. The last band may be shorter.
static void reorder_in_bands(Ir *ir, int band, const Range *ranges, Val *steps) {
    Val top = ir_times(ir, ir_udiv(ir, steps[0], ir_i32(ir, band)), band);
    Val place = ir_add(ir, ir_mul(ir, ir_sub(ir, steps[0], top), ranges[1].steps), steps[1]);
    Val height = ir_smin(ir, ir_sub(ir, ranges[0].steps, top), ir_i32(ir, band));
    steps[0] = ir_add(ir, top, take_digit(ir, &place, height));
    steps[1] = place;
}

// The last window varies fastest.
void emit_grid(Emitter *emitter, Tile *tile) {
    const Op *grid = emitter->grid->op;
    int count = grid->windows.count;
    Range *ranges = ARENA_ARRAY(emitter->arena, Range, count);
    Val *steps = ARENA_ARRAY(emitter->arena, Val, count), block = emitter->block;
    for (int i = count - 1; i >= 0; i--) {
        ranges[i] = range_of(emitter, grid->windows.items[i], tile->inputs + 2 * i);
        steps[i] = i > 0 ? take_digit(emitter->ir, &block, ranges[i].steps) : block;
    }
    if (grid->band > 1 && count >= 2)
        reorder_in_bands(emitter->ir, grid->band, ranges + count - 2, steps + count - 2);
    for (int i = 0; i < count; i++)
        enter_step(emitter, &ranges[i], steps[i], false);
}

// What comes before the NODE_GRID is pure, and gives its ranges.
static Val count_grid_steps(Emitter *emitter) {
    Node *const *node = emitter->grid->body->nodes.items;
    Tile *tile;
    do
        tile = begin_node(emitter, *node);
    while ((*node++)->kind != NODE_GRID);
    Val total = ir_i32(emitter->ir, 1);
    for (int i = 0; i < emitter->grid->op->windows.count; i++) {
        Range range = range_of(emitter, emitter->grid->op->windows.items[i], tile->inputs + 2 * i);
        total = ir_mul(emitter->ir, total, range.steps);
    }
    return total;
}

void emit_block(Emitter *emitter) {
    Ir *ir = emitter->ir;
    Val first = emitter->block =
        ir_bounded(ir, I32, (Spec){"nvvm.read.ptx.sreg.ctaid.x"}, INT32_MAX);
    if (!emitter->grid->op->persistent) {
        emit_region(emitter, emitter->grid->body);
        return;
    }
    Val blocks = ir_bounded(ir, I32, (Spec){"nvvm.read.ptx.sreg.nctaid.x"}, INT32_MAX);
    Val left = ir_smax(ir, ir_sub(ir, count_grid_steps(emitter), first), ir_i32(ir, 0));
    Val turns = ir_udiv(ir, ir_plus(ir, ir_add(ir, left, blocks), -1), blocks);
    IrControl loop = ir_for(ir, ir_i32(ir, 0), turns, INT32_MAX, 0, NULL);
    ir->scope->sealed = true; // what is kept from one tile to the next would crowd the inner loop
    emitter->block = ir_add(ir, first, ir_mul(ir, loop.index, blocks));
    emit_region(emitter, emitter->grid->body);
    ir_end_for(ir, &loop, NULL);
}

// Starts the loads that fill a stage for `step`. Returns the stages that still have to be written
// from registers, as a list that ends with NULL.
static Tile **begin_fill(const Walk *walk, Val step, Val stage, bool whole) {
    Emitter *emitter = walk->emitter;
    Tile **tiles = emitter->tiles;
    Tile **unwritten = ARENA_ARRAY(emitter->arena, Tile *, walk->loop->fill.count + 1),
         **next = unwritten;
    emitter->tiles =
        arena_copy(emitter->arena, tiles, (size_t)emitter->grid->node_count * sizeof(Tile *));
    emitter->stage = stage;
    enter_step(emitter, &walk->range, step, whole);
    VEC_FOR (node, &walk->loop->fill) {
        Tile *tile = begin_node(emitter, *node);
        if ((*node)->kind == NODE_STAGE && !(*node)->place)
            *next++ = tile;
        else
            emit_node(emitter, tile);
    }
    emitter->tiles = tiles;
    return unwritten;
}

static void finish_fill(Emitter *emitter, Tile **unwritten) {
    issue_copies(emitter, 1, 1);
    for (; *unwritten; unwritten++)
        emit_node(emitter, *unwritten);
}

static void fill_if_there(const Walk *walk, Val step, Val stage) {
    Ir *ir = walk->emitter->ir;
    IrControl branch = ir_if(ir, ir_compare(ir, SLT, step, walk->range.steps), false);
    finish_fill(walk->emitter, begin_fill(walk, step, stage, false));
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
    emit_barrier(walk->emitter);
}

static void emit_prologue(const Walk *walk) {
    Ir *ir = walk->emitter->ir;
    IrControl loop = ir_for(ir, ir_i32(ir, 0), ir_i32(ir, walk->ahead), walk->ahead - 1, 0, NULL);
    fill_if_there(walk, loop.index, ir_times(ir, loop.index, walk->loop->stage_bytes));
    commit(walk);
    ir_end_for(ir, &loop, NULL);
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
        finish_fill(emitter, begin_fill(walk, step, walk->stages[0], whole));
        commit(walk);
        await_stage(walk);
    }
    emitter->copy_scope = emitter->ir->scope;
    emitter->copies_urgent = walk->ahead == 1;
    emitter->stage = walk->stages[0];
    enter_step(emitter, &walk->range, step, whole);
    emitter->unmasked = whole ? walk->loop : NULL;
    emit_region(emitter, walk->node->body);
    emitter->unmasked = NULL;
    if (unwritten)
        finish_fill(emitter, unwritten);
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

static void emit_steps(Walk *walk, Val first, Val end, bool whole) {
    Ir *ir = walk->emitter->ir;
    collect(walk);
    // No step of the unmasked loop looks further ahead than the range goes.
    int64_t most = walk->range.steps->most - 1 - (whole ? walk->ahead : 0);
    IrControl loop = ir_for(ir, first, end, max_i64(most, 0), walk->carried.values.count,
                            walk->carried.values.items);
    install(walk, &loop);
    emit_step(walk, loop.index, whole);
    if (walk->ahead > 0) {
        Val wraps =
            ir_compare(ir, EQ, walk->stages[0], ir_i32(ir, walk->ahead * walk->loop->stage_bytes));
        walk->stages[1] = walk->stages[0];
        walk->stages[0] = ir_select(ir, wraps, ir_i32(ir, 0),
                                    ir_plus(ir, walk->stages[0], walk->loop->stage_bytes));
    }
    collect(walk);
    ir_end_for(ir, &loop, walk->carried.values.items);
    install(walk, &loop);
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
    VEC_FOR (bound, &walk->loop->bounds)
        apply_bound(walk, bound, &first, &end);
    if (first != zero) {
        first = ir_smax(ir, ir_smin(ir, first, end), zero);
        emit_steps(walk, zero, first, false);
    }
    emit_steps(walk, first, end, true);
    return end;
}

void emit_loop(Emitter *emitter, Tile *tile) {
    Ir *ir = emitter->ir;
    const Loop *loop = tile->node->loop;
    Walk walk = {emitter,
                 tile->node,
                 loop,
                 range_of(emitter, loop->window, tile->inputs),
                 loop->stage_bytes ? loop->stages - 1 : 0,
                 .carried = carried_by(emitter, tile->node)};
    VEC_FOR (node, &loop->fill)
        walk.copies |= (*node)->kind == NODE_STAGE && (*node)->place;
    walk.stages[0] = ir_i32(ir, 0);
    walk.stages[1] = ir_i32(ir, walk.ahead * loop->stage_bytes);
    Val outer_stage = emitter->stage, first = ir_i32(ir, 0);
    if (walk.ahead > 0)
        emit_prologue(&walk);
    if (loop->split && emitter->aligned)
        first = emit_unmasked(&walk);
    if (first != walk.range.steps)
        emit_steps(&walk, first, walk.range.steps, false);
    emitter->stage = outer_stage;
}
