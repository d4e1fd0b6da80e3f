// Walks the program once. Each window stands at its average step, which is exact where a range is
// linear in the windows around it, as a causal loop's is. An `if` counts as taken.
#include "plan/cost/cost.h"

#include "ir/meaning.h"
#include "ir/tile_query.h"

#include <math.h>

typedef struct AverageStep {
    double start, live;
} AverageStep;

// Beside the grid's windows, for the loop that is split.
enum { VARIES_WITH_STEP = 1 << 30 };

typedef struct Walk {
    const GridPlan *grid;
    const Target *target;
    Sizes sizes;
    int64_t *extents;       // the given ones, and then those that a launcher would compute
    double *values;         // by operation: an integer scalar, or NaN if it is not known
    AverageStep *steps;     // by window
    unsigned *varies;       // by operation: a bit for each of the grid's windows that it depends on
    double *read, *written; // bytes, by parameter
    double elementwise;
    bool is_in_steps; // of the loop that is split
    Cost cost;
} Walk;

static AverageStep step_of(const Walk *walk, const Window *window) {
    if (!window->parent)
        return walk->steps[window->id];
    AverageStep whole = step_of(walk, window->parent);
    return (AverageStep){whole.start / window->divisor, whole.live / window->divisor};
}

static double live_length(const Walk *walk, const Axis *axis) {
    return axis->window ? step_of(walk, axis->window).live : axis->length;
}

static double live_elements(const Walk *walk, const TileType *type) {
    double count = 1;
    for (int i = 0; i < type->rank; i++)
        count *= live_length(walk, type->axes[i]);
    return count;
}

static double math_value(Math math, double a, double b) {
    switch (math) {
    case MATH_ADD:
        return a + b;
    case MATH_SUB:
        return a - b;
    case MATH_MUL:
        return a * b;
    case MATH_DIV:
        return b == 0 ? 0 : trunc(a / b);
    case MATH_REM:
        return b == 0 ? 0 : a - trunc(a / b) * b;
    case MATH_MIN:
        return a < b || isnan(a) ? a : b;
    case MATH_MAX:
        return a > b || isnan(a) ? a : b;
    case MATH_AND:
    case MATH_OR: // only of truths
        return (a != 0 && a != 1) || (b != 0 && b != 1) ? NAN
               : math == MATH_AND                       ? fmin(a, b)
                                                        : fmax(a, b);
    default:
        break;
    }
    const bool holds[] = {a == b, a != b, a<b, a <= b, a> b, a >= b};
    return math >= MATH_EQ && math <= MATH_GE && !isnan(a - b) ? (double)holds[math - MATH_EQ]
                                                               : NAN;
}

static double selected_value(const Walk *walk, const Op *op) {
    double holds = walk->values[op->operands[0]->id];
    return isnan(holds) ? NAN : walk->values[op->operands[holds != 0 ? 1 : 2]->id];
}

static double scalar_value(const Walk *walk, const Op *op) {
    if (op->type.rank > 0 || !op->type.element || format_is_float(op->type.element))
        return NAN;
    if (op->kind == OP_CONSTANT)
        return (double)op->integer;
    if (op->kind == OP_EXTENT)
        return (double)extent_value(op->extent, walk->extents);
    if (op->kind == OP_WINDOW_START || op->kind == OP_WINDOW_END) {
        AverageStep step = step_of(walk, op->window);
        return step.start + (op->kind == OP_WINDOW_END ? step.live : 0);
    }
    if (op->kind == OP_CONVERT)
        return walk->values[op->operands[0]->id];
    if (op_is_math(op, MATH_SELECT))
        return selected_value(walk, op);
    if (op->kind == OP_MATH && op->operand_count == 2)
        return math_value(op->math, walk->values[op->operands[0]->id],
                          walk->values[op->operands[1]->id]);
    return NAN;
}

// Returns the count of its steps. Where some ranges must be empty, that is a fraction. `share`
// is what a range from memory has of a dimension, or NaN.
static double open_range(Walk *walk, const Window *window, double share) {
    double begin = walk->values[window->begin->id];
    double range = walk->values[window->end->id] - begin;
    if (window->begin->kind == OP_WINDOW_START && window->end->kind == OP_WINDOW_END &&
        window->begin->window == window->end->window) // wherever that step lies
        range = step_of(walk, window->begin->window).live;
    if (isnan(range)) {
        walk->cost.assumes_range |= isnan(share);
        int64_t given = walk->sizes.ranges ? walk->sizes.ranges[window->id] : UNKNOWN_RANGE;
        range = given != UNKNOWN_RANGE ? (double)given : isnan(share) ? ASSUMED_RANGE : share;
    }
    range = fmin(fmax(range, 0), INT32_MAX);
    double count = fmin(ceil(range / window->length), range), live = count > 0 ? range / count : 0;
    walk->cost.steps[window->id] = count;
    walk->steps[window->id] = (AverageStep){begin + (range - live) / 2, live};
    return count;
}

static double open_window(Walk *walk, const Window *window) {
    return open_range(walk, window, NAN);
}

static double open_loop(Walk *walk, const Op *loop) {
    const Extent *dimension = cut_dimension(loop);
    if (!dimension)
        return open_window(walk, loop->window);
    const Windows *windows = &walk->grid->op->windows;
    double range = (double)extent_value(dimension, walk->extents);
    for (int i = 0; i < windows->count; i++)
        if (walk->varies[loop->window->begin->id] >> (windows->count - 1 - i) & 1)
            range /= fmax(walk->cost.steps[windows->items[i]->id], 1);
    return open_range(walk, loop->window, range);
}

// How many of a tile's positions along one dimension share an entry of the plane.
static double sharing(const Walk *walk, const Index *index, int64_t block) {
    double positions = index->axis    ? live_length(walk, index->axis)
                       : index->value ? live_elements(walk, &index->value->type)
                                      : 1;
    return fmax(1, block == BLOCK_WHOLE ? positions : fmin(positions, (double)block));
}

static double access_bytes(const Walk *walk, const Op *op) {
    const Access *access = &op->access;
    Plane planes[MAX_PLANES];
    int count = tensor_planes(&access->param->type, planes);
    double elements = live_elements(walk, &op->type), bits = 0;
    if (record_of(op))
        return elements * record_of(op)->bytes / record_of(op)->length;
    if (access->plane != ALL_PLANES)
        return elements * planes[access->plane].format->bits / 8;
    for (const Plane *plane = planes; plane < planes + count; plane++) {
        double entries = plane->role == PLANE_VALUES || plane->rank > 0 ? elements : 0;
        for (int d = 0; d < plane->rank; d++)
            entries /= sharing(walk, &access->indices[d], plane->block[d]);
        bits += entries * plane->format->bits;
    }
    return bits / 8;
}

static void count_matmul(Walk *walk, const Op *op, double times) {
    VEC_FOR (route, &walk->grid->routes)
        if ((*route)->op == op) {
            walk->cost.operations[unit_of((*route)->instruction, walk->target)] +=
                2 * times * live_elements(walk, &op->type) * live_length(walk, op->contracted);
            return;
        }
}

static unsigned window_varies(const Walk *walk, const Window *window) {
    window = window->parent ? window->parent : window;
    const Op *grid = walk->grid->op;
    for (int i = 0; i < grid->windows.count; i++)
        if (grid->windows.items[i] == window)
            return 1U << (grid->windows.count - 1 - i);
    bool is_split = grid->split && !grid_deal(grid) && window == grid->split->loop->window;
    unsigned own = grid->split && window == grid->split->loop->window ? VARIES_WITH_STEP : 0;
    return own | walk->varies[(is_split ? grid->split->loop->operands[0] : window->begin)->id];
}

// Bit 0 is the last window's. A variable is taken to depend on them all.
static unsigned op_varies(const Walk *walk, const Op *op) {
    unsigned varies = op->kind == OP_READ ? ~0U : 0;
    for (int i = 0; i < op->operand_count; i++)
        varies |= walk->varies[op->operands[i]->id];
    if (op->kind == OP_WINDOW_START || op->kind == OP_WINDOW_END)
        varies |= window_varies(walk, op->window);
    for (int d = 0; d < op->type.rank; d++)
        if (op->type.axes[d]->window)
            varies |= window_varies(walk, op->type.axes[d]->window);
    for (int d = 0; op->kind == OP_LOAD && d < op->access.rank; d++) {
        const Index *index = &op->access.indices[d];
        varies |= index->window ? window_varies(walk, index->window) : 0;
        varies |= index->value ? walk->varies[index->value->id] : 0;
    }
    return varies;
}

static void count_load(Walk *walk, const Op *op, double times) {
    VEC_FOR (reused, &walk->grid->reused_loads)
        if (*reused == op)
            return;
    VEC_FOR (reread, &walk->grid->rows.rereads)
        if (*reread == &op->access && walk->cost.row_steps > 0)
            return;
    double bytes = times * access_bytes(walk, op);
    walk->read[op->access.param->index] += bytes;
    if (!(walk->varies[op->id] & 1))
        walk->cost.row_bytes += bytes;
    else if (!(walk->varies[op->id] & 2))
        walk->cost.column_bytes += bytes;
    else if (walk->is_in_steps && !(walk->varies[op->id] & VARIES_WITH_STEP))
        walk->cost.cached_bytes += bytes * (1 - 1 / fmax(walk->cost.spread.steps, 1));
}

static void count_store(Walk *walk, const Op *op, double times) {
    double bytes = times * access_bytes(walk, op);
    walk->written[op->access.param->index] += bytes;
    walk->cost.atomic_bytes += op->kind == OP_ATOMIC ? bytes : 0;
}

// What a split grid works out from memory is taken to be as it is for average ranges.
static double expected_value(Walk *walk, const Op *op) {
    const Split *split = walk->grid->op->split;
    const Deal *deal = split ? split->deal : NULL;
    if (split && op == split->steps)
        return open_loop(walk, split->loop);
    if (deal && op == split->parts)
        return fmax(ceil(walk->cost.spread.parts), 2);
    if (deal && deal->searches && op == deal->units)
        return ceil(walk->values[deal->entries->id] *
                    fmax(walk->cost.spread.steps, split->combining != NULL));
    if (deal && op == deal->gap)
        return 0;
    return scalar_value(walk, op);
}

// The launcher works these out.
static void walk_outer_scalars(Walk *walk) {
    const Kernel *kernel = walk->grid->kernel;
    VEC_FOR (op, &kernel->body)
        walk->values[(*op)->id] = expected_value(walk, *op);
    for (int i = 0; i < kernel->hidden_extents.count; i++) {
        const Op *op = kernel->hidden_extents.items[i];
        if (op)
            walk->extents[kernel_given_extents(kernel) + i] =
                isnan(walk->values[op->id]) ? 1 : (int64_t)walk->values[op->id];
    }
}

static void walk_block(Walk *walk, const Block *block, double times);

// How often the parts of a split grid run is known beforehand, unless this walk counts nothing.
static bool walk_parts(Walk *walk, const Op *op, double times) {
    const Split *split = walk->grid->op->split;
    Spread *spread = &walk->cost.spread;
    if (split && !times && (op == split->exchange || op == split->combining || op == split->rest))
        return true;
    if (split && op == split->loop) {
        spread->steps = open_loop(walk, op);
        walk->cost.steps[op->window->id] = spread->longest / fmax(spread->turns, 1);
        walk->is_in_steps = true;
        walk_block(walk, &op->body, times ? spread->tiles * spread->steps : 0);
        walk->is_in_steps = false;
    } else if (split && op == split->exchange) {
        walk_block(walk, &op->body, times ? spread->meeting_parts : 0);
    } else if (split && op == split->combining) {
        walk_block(walk, &op->body, times ? spread->shared_tiles : 0);
    } else if (split && op == split->rest) {
        walk_block(walk, &op->body, times ? spread->tiles : 0);
    } else {
        return false;
    }
    return true;
}

static void walk_block(Walk *walk, const Block *block, double times) {
    VEC_FOR (item, block) {
        const Op *op = *item;
        walk->values[op->id] = expected_value(walk, op);
        walk->varies[op->id] = op_varies(walk, op);
        if (op->kind == OP_MATH && !format_is_float(op->type.element))
            continue;
        bool reduces = op->kind == OP_REDUCE || op->kind == OP_SCAN;
        if (walk_parts(walk, op, times))
            continue;
        if (op->kind == OP_TILES)
            times *= walk->cost.spread.turns;
        else if (op->kind == OP_FOR)
            walk_block(walk, &op->body, times * open_loop(walk, op));
        else if (op->kind == OP_IF)
            walk_block(walk, &op->body, times);
        else if (op->kind == OP_MATMUL)
            count_matmul(walk, op, times);
        else if (op->kind == OP_LOAD)
            count_load(walk, op, times);
        else if (op->kind == OP_STORE || op->kind == OP_ATOMIC || op->kind == OP_QUANTIZE)
            count_store(walk, op, times);
        else if ((op->kind == OP_MATH || reduces) && format_is_float(op->type.element))
            walk->elementwise +=
                times * live_elements(walk, reduces ? &op->operands[0]->type : &op->type);
    }
}

static double tensor_bytes(const TensorType *type, const int64_t *extents) {
    int64_t shape[MAX_RANK];
    for (int d = 0; d < type->rank; d++)
        shape[d] = max_i64(extent_value(type->shape[d], extents), 0);
    Plane planes[MAX_PLANES];
    double bytes = 0;
    for (int p = tensor_planes(type, planes) - 1; p >= 0; p--)
        bytes += (double)plane_bytes(&planes[p], shape);
    return bytes;
}

static double count_tiles(Walk *walk, const Op *grid) {
    double tiles = 1;
    VEC_FOR (window, &grid->windows)
        tiles *= open_window(walk, *window);
    return tiles;
}

// A first walk finds the loop's steps. Where blocks search, a second finds what follows from them.
static double count_blocks(Walk *walk) {
    const Op *grid = walk->grid->op;
    double tiles = count_tiles(walk, source_grid(grid));
    walk->cost.spread = spread_whole(tiles, 0);
    if (grid->split) {
        open_window(walk, launched_windows(grid).items[0]);
        for (int i = 0; i < 1 + (grid_deal(grid) && grid_deal(grid)->searches); i++)
            walk_block(walk, &grid->body, 0);
        walk->cost.spread = spread_of(grid->split, walk->values, tiles, walk->cost.spread.steps,
                                      gpu_model(walk->target)->sms);
        walk->cost.steps[launched_windows(grid).items[0]->id] = walk->cost.spread.parts;
    }
    return walk->cost.spread.blocks;
}

static double count_row_steps(const Walk *walk) {
    const Rows *rows = &walk->grid->rows;
    if (!rows->loop)
        return 0;
    int64_t steps = ceil_div(max_i64(extent_value(rows->range, walk->extents), 0),
                             rows->loop->loop->window->length);
    return steps <= rows->most_steps ? (double)steps : 0;
}

Cost cost_of(Arena *arena, const GridPlan *grid, const Target *target, Sizes sizes) {
    const Kernel *kernel = grid->kernel;
    Walk walk = {grid,
                 target,
                 sizes,
                 ARENA_ARRAY(arena, int64_t, kernel->extents.count),
                 ARENA_ARRAY(arena, double, kernel->op_count),
                 ARENA_ARRAY(arena, AverageStep, kernel->window_count),
                 ARENA_ARRAY(arena, unsigned, kernel->op_count),
                 ARENA_ARRAY(arena, double, kernel->params.count),
                 ARENA_ARRAY(arena, double, kernel->params.count),
                 .cost.steps = ARENA_ARRAY(arena, double, kernel->window_count)};
    // A hidden extent that no operation computes is the count of SMs.
    for (int i = 0; i < kernel->extents.count; i++)
        walk.extents[i] =
            i < kernel_given_extents(kernel) ? sizes.extents[i] : gpu_model(target)->sms;
    walk.cost.row_steps = count_row_steps(&walk);
    walk_outer_scalars(&walk);
    walk_block(&walk, &grid->op->body, count_blocks(&walk));
    if (grid->routes.count == 0)
        walk.cost.operations[UNIT_F32] = walk.elementwise;
    for (int i = 0; i < kernel->params.count; i++) {
        const Param *param = kernel->params.items[i];
        double whole = param->holds_parts ? 0 : tensor_bytes(&param->type, walk.extents); // in L2
        walk.cost.moved_bytes += walk.read[i] + walk.written[i];
        walk.cost.stored_bytes += walk.written[i];
        walk.cost.least_bytes += fmin(walk.read[i], whole) + fmin(walk.written[i], whole);
    }
    return walk.cost;
}
