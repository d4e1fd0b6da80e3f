// Dependent launch: an entry may start while the launch before it still runs.
//
// Any tensor may be that launch's input or output. So until one wait, which every thread passes, a
// block only sets itself up and prefetches into L2, where it cannot see a stale value. It lets the
// next launch start only after that wait, so no launch ever overlaps one that is two before it.
//
// A load *streams* if the launch reads each of its bytes once, as it does a layer's weights when
// there are few rows. Those are the loads that are prefetched, and that L2 is told to evict first.
#include "plan/schedule/passes.h"

#include "ir/multiples.h"

enum {
    CACHE_LINE_BYTES = 128,
    // For each block. One block on each SM then asks for a few microseconds of memory's time.
    MOST_PREFETCHED_BYTES = 64 << 10,
};

// A flag for each node, by its id.
static bool *no_nodes(const Builder *builder) {
    return ARENA_ARRAY(builder->schedule->arena, bool, builder->schedule->grid->node_count);
}

// Which loads stream

static bool is_start_of(const Node *node, const Window *window) {
    return node->kind == NODE_START && stepping_window(node->window) == window;
}

// With `linearly`, only sums and products count: a quotient, or an entry of a table, may be the
// same for several steps.
static bool depends_on(const Node *node, const Window *window, bool linearly, bool *seen) {
    bool is_linear = node->kind != NODE_MATH ? node_is_pure(node)
                                             : node->math == MATH_ADD || node->math == MATH_SUB ||
                                                   node->math == MATH_MUL || node->math == MATH_SHL;
    if (seen[node->id] || (linearly && !is_linear))
        return false;
    seen[node->id] = true;
    bool does = is_start_of(node, window);
    for (int i = 0; i < node->input_count && !does; i++)
        does = depends_on(node->inputs[i], window, linearly, seen);
    return does;
}

// Whether `own` has other positions in each step of `window`: it is that window, or walks a part of
// it. A range that starts at a formula of a tile's start, as a sliding one does, overlaps the next.
static bool tells_apart(const Builder *builder, const Window *own, const Window *window) {
    VEC_FOR (loop, &builder->schedule->grid->loops) {
        const Node *begin = (*loop)->inputs[0];
        if ((*loop)->loop->window == own && own != window)
            return window->length == 1 && begin->input_count > 0
                       ? depends_on(begin, window, false, no_nodes(builder))
                       : is_start_of(begin, window);
    }
    return own == window;
}

// Whether the steps of `window` read different bytes. An index may also be as in `h * D +
// index(D)`.
static bool reads_apart(const Builder *builder, const Node *load, const Window *window) {
    for (int d = 0; d < load->place->plane.rank; d++) {
        const Subscript *at = &load->place->at[d];
        const Node *base = node_unrenamed(load->inputs[at->base]);
        const Window *own = at->axis ? at->axis->source->window : NULL;
        if (!own && base->kind == NODE_START)
            own = base->window;
        if (own ? tells_apart(builder, stepping_window(own), window)
                : window->length == 1 && depends_on(base, window, true, no_nodes(builder)))
            return true;
    }
    return false;
}

static const Node *grid_node(const GridPlan *grid) {
    Node *const *node = grid->instances.items;
    while ((*node)->kind != NODE_GRID)
        node++;
    return *node;
}

static const Scalar *scalar_of(const Builder *builder, const Node *node) {
    return node->kind == NODE_CONSTANT ? number(builder, node->integer)
                                       : SCALAR(builder, SCALAR_VALUE, .node = node);
}

// `so_far`, and that the window, whose range is `bounds`, has only one step.
static const Scalar *and_one_step(const Builder *builder, const Scalar *so_far,
                                  const Window *window, Node *const *bounds) {
    const Scalar *end = scalar_of(builder, bounds[1]);
    const Scalar *limit =
        with_number(builder, SCALAR_ADD, scalar_of(builder, bounds[0]), window->length + 1);
    if (scalar_is_known(end) && scalar_is_known(limit))
        return end->value < limit->value ? so_far : truth(builder, false);
    const Scalar *one = SCALAR(builder, SCALAR_LT, {end, limit});
    if (scalar_is_known(so_far))
        return so_far->value ? one : so_far;
    return SCALAR(builder, SCALAR_AND, {so_far, one});
}

// The windows whose steps would all read the same bytes: a bit for each of the grid's, and then for
// each loop around the load, innermost first.
static unsigned repeating_windows(const Builder *builder, const Node *load) {
    const GridPlan *grid = builder->schedule->grid;
    unsigned repeating = 0;
    int bit = 0;
    VEC_FOR (window, &grid->op->windows)
        repeating |= (unsigned)!reads_apart(builder, load, *window) << bit++;
    for (const Region *region = load->site.region; region->owner; region = region->parent)
        if (region->owner->loop)
            repeating |= (unsigned)!reads_apart(builder, load, region->owner->loop->window)
                         << bit++;
    return repeating;
}

// Extents decide it, so it is a condition at run time.
static const Scalar *streams(const Builder *builder, const Node *load) {
    const GridPlan *grid = builder->schedule->grid;
    unsigned repeating = repeating_windows(builder, load);
    const Scalar *holds = truth(builder, true);
    for (int i = 0; i < grid->op->windows.count; i++, repeating >>= 1)
        if (repeating & 1)
            holds = and_one_step(builder, holds, grid->op->windows.items[i],
                                 (grid->tiles ? grid->tiles : grid_node(grid))->inputs + 2 * i);
    for (const Region *region = load->site.region; region->owner; region = region->parent) {
        const Node *loop = region->owner;
        if (loop->loop && repeating & 1)
            holds = and_one_step(builder, holds, loop->loop->window, loop->inputs);
        repeating >>= loop->loop != NULL;
    }
    return holds;
}

// A row shorter than a line leaves the rest of it to later steps. A `mut` tensor is likely to be
// wanted again. And cp.async gets no hint, since ptxas has miscompiled those for sm_90.
static bool hint_eviction(Builder *builder, Stmt *stmt) {
    if (stmt->kind != STMT_TMA_LOAD || stmt->node->place->param->is_mut)
        return false;
    const Buffer *buffer = stmt->node->buffer;
    int row_bytes = buffer_extent(buffer, buffer->axes.axes[0]) * buffer->format->bits / 8;
    const Scalar *holds = streams(builder, stmt->node);
    if (row_bytes >= CACHE_LINE_BYTES && !scalar_is(holds, false))
        stmt->scalars[0] = holds;
    return false;
}

// Prefetching

// Whether the node's inputs need no memory. `needed` gains all that it has looked at.
static bool need_inputs(const Node *node, bool *needed) {
    for (int i = 0; i < node->input_count; i++) {
        const Node *input = node->inputs[i];
        if (!needed[input->id] && !(node_is_pure(input) && need_inputs(input, needed)))
            return false;
        needed[input->id] = true;
    }
    return true;
}

// An earlier launch of the kernel has usually just written a `mut` tensor, or is yet to.
static bool can_prefetch(const Builder *builder, const Node *node) {
    return node->place && !node->place->param->is_mut && !node->whole_tiles &&
           need_inputs(node, no_nodes(builder));
}

static void put_needed(const Builder *builder, const bool *needed, const Region *region) {
    VEC_FOR (node, &builder->schedule->grid->instances)
        if (needed[(*node)->id] && (*node)->site.region == region)
            PUT(builder, STMT_COMPUTE, *node);
}

// Appends what is needed outside the loop, and returns the builder that is within the first tile.
static Builder open_first_tile(const Builder *builder, bool *needed) {
    const GridPlan *grid = builder->schedule->grid;
    Builder inside = *builder;
    if (grid->tiles)
        need_inputs(grid->tiles, needed);
    VEC_FOR (node, &grid->instances) {
        if (*node == grid->tiles)
            inside = open_body(builder, (Stmt){STMT_FIRST_TILE, *node});
        else if (needed[(*node)->id] && (*node)->site.region == grid->body)
            PUT(&inside, STMT_COMPUTE, *node);
    }
    return inside;
}

// The first steps of the loop, in the block's first tile. The loads stream under one condition.
static void put_first_steps(const Builder *builder, const Node *loop, const Nodes *loads,
                            const Scalar *condition) {
    const Node *grid = grid_node(builder->schedule->grid);
    bool *ranges = no_nodes(builder), *needed = no_nodes(builder);
    int64_t bits = 0;
    need_inputs(grid, ranges);
    need_inputs(loop, needed);
    VEC_FOR (load, loads) {
        need_inputs(*load, needed);
        bits += (int64_t)(*load)->format->bits << bit_count((*load)->shape.mask);
    }
    for (int id = 0; id < builder->schedule->grid->node_count; id++)
        needed[id] &= !ranges[id];
    put_needed(builder, ranges, grid->site.region);
    PUT(builder, STMT_COMPUTE, grid);
    Builder walk = open_first_tile(builder, needed);
    walk = open_body(&walk, (Stmt){STMT_LOOP, loop});
    walk = open_if(&walk, condition);
    int64_t most =
        min_i64(loop->loop->stages, ceil_div(MOST_PREFETCHED_BYTES * 8, max_i64(bits, 1)));
    const Scalar *step = new_counter(builder, loop, "early"),
                 *end = with_number(builder, SCALAR_MIN,
                                    SCALAR(builder, SCALAR_STEPS, .node = loop), most);
    walk =
        open_body(&walk, (Stmt){STMT_FOR, .scalars = {number(builder, 0), end}, .counter = step});
    walk = open_body(&walk, (Stmt){STMT_PREFETCH, loop, {step, NULL, truth(builder, false)}});
    put_needed(&walk, needed, loop->body);
    VEC_FOR (load, loads) {
        Builder who = (*load)->boxes ? open_if(&walk, SCALAR(builder, SCALAR_LEADER)) : walk;
        PUT(&who, STMT_PREFETCH_L2, *load);
    }
}

// The first loop with a ring, if the block is sure to reach it and its range needs no memory.
static const Node *first_ring(const Builder *builder) {
    VEC_FOR (loop, &builder->schedule->grid->loops)
        if ((*loop)->loop->fill.count > 0 && !(*loop)->site.region->owner)
            return need_inputs(*loop, no_nodes(builder)) ? *loop : NULL;
    return NULL;
}

static void put_l2_prefetches(const Builder *builder, const Node *loop) {
    Nodes left = {0};
    VEC_FOR (node, &loop->loop->fill)
        if (can_prefetch(builder, *node) && !scalar_is(streams(builder, *node), false))
            VEC_PUSH(builder->schedule->arena, &left, *node);
    while (left.count > 0) {
        unsigned repeating = repeating_windows(builder, left.items[0]);
        Nodes alike = {0}, others = {0};
        VEC_FOR (load, &left) {
            Nodes *group = repeating_windows(builder, *load) == repeating ? &alike : &others;
            VEC_PUSH(builder->schedule->arena, group, *load);
        }
        put_first_steps(builder, loop, &alike, streams(builder, left.items[0]));
        left = others;
    }
}

// Roles have not begun, so as many threads as fill the ring stand in for the producer.
static void put_prefetches(const Builder *builder) {
    const GridPlan *grid = builder->schedule->grid;
    const Node *loop = first_ring(builder);
    int threads = role_threads(grid, grid->tma ? PRODUCER : CONSUMER);
    Stmts body = {0};
    Builder inside = building(builder, &body);
    if (grid->maps.count > 0) {
        Builder leader = open_if(&inside, SCALAR(builder, SCALAR_LEADER));
        PUT(&leader, STMT_PREFETCH_MAPS);
    }
    if (loop)
        put_l2_prefetches(&inside, loop);
    const Scalar *takes_part =
        with_number(builder, SCALAR_LT, SCALAR(builder, SCALAR_THREAD), threads);
    if (body.count > 0)
        PUT(builder, STMT_IF, .scalars = {takes_part}, .body = body, .is_rare = true);
}

// The wait, and the start of the next launch

static bool fills_a_ring(const Stmt *stmt) {
    bool does = stmt->kind == STMT_PREFETCH;
    VEC_FOR (inner, &stmt->body)
        does = does || fills_a_ring(*inner);
    VEC_FOR (inner, &stmt->otherwise)
        does = does || fills_a_ring(*inner);
    return does;
}

// The next launch's prefetches then follow this block's last loads. Without a ring, a block is
// taken to be short, and does not hold the next launch back at all.
static void start_next_after_loads(const Builder *outer, Stmts *body) {
    Stmts old = *body;
    int loading = old.count;
    while (loading > 0 && !fills_a_ring(old.items[loading - 1]))
        loading--;
    *body = (Stmts){0};
    Builder builder = building(outer, body), who = builder;
    put_all(&builder, &(Stmts){.items = old.items, .count = loading});
    if (outer->schedule->grid->tma) // the producer's other warps may have had nothing to wait for
        who = open_if(&builder, SCALAR(outer, SCALAR_FIRST_WARP));
    PUT(&who, STMT_START_NEXT);
    for (int i = loading; i < old.count; i++)
        put(&builder, *old.items[i]);
}

static bool start_next_in_producer(Builder *builder, Stmt *stmt) {
    if (stmt->kind == STMT_ROLE && stmt->role == PRODUCER)
        start_next_after_loads(builder, &stmt->body);
    return false;
}

void overlap_launches(Schedule *schedule) {
    if (!target_has(schedule->target, FEATURE_DEPENDENT_LAUNCH))
        return;
    rewrite(schedule, hint_eviction);
    rewrite(schedule, start_next_in_producer);
    Stmts work = schedule->body;
    schedule->body = (Stmts){0};
    Builder builder = {schedule, &schedule->body, .span = schedule->grid->op->span};
    // First, because allocating tensor memory may have to wait for the launch before.
    if (schedule->is_fast)
        put_prefetches(&builder);
    for (; work.count > 0 && stmt_has(work.items[0], SETS_UP); work.items++, work.count--)
        put(&builder, *work.items[0]);
    PUT(&builder, STMT_WAIT_EARLIER);
    if (!schedule->grid->tma)
        start_next_after_loads(&builder, &work);
    put_all(&builder, &work);
}
