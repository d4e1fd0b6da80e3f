#include "plan/cost/workload.h"

#include "ir/workspace.h"
#include "plan/memory/registers.h"
#include "support/hash.h"

#include <math.h>

enum { SLOW_MATH = 4 };     // special functions run at a quarter of the rate
enum { ATOMIC_WEIGHT = 4 }; // an atomic sum counts as this many stores

enum { ARRIVAL_TRIPS = 3 }; // to the L2 cache and back, one after another
enum { AMPLE_EXTENT = 4096, MOST_MEETING_STEPS = 64 };

// From asking for a tcgen05.mma to seeing its end, besides its own work; and of reading its sums.
enum { TENSOR_TRIP_CYCLES = 300, TENSOR_READ_CYCLES = 40 };

typedef struct Counter {
    const Target *target;
    const GridPlan *grid;
    Cost cost;
    Workload work;
    double passing_registers; // of the largest tile that is no variable
    double in_tensor_memory;  // what variables would take, had they not their sums there
} Counter;

static double times_run(const Counter *counter, const Region *region) {
    double times = 1;
    const Split *split = counter->grid->op->split;
    for (; region; region = region->parent) {
        if (region->op && region->op->kind == OP_FOR)
            times *= counter->cost.steps[region->op->window->id];
        if (split && region->op == split->exchange)
            return times * counter->cost.spread.meeting_parts /
                   fmax(counter->cost.spread.blocks, 1);
        if (region->owner && precedes_tiles(counter->grid, region->owner))
            return times;
    }
    return times * counter->cost.spread.turns;
}

static double elements_of(const Node *node) {
    return thread_share(&node->shape, &(Layout){0});
}

static double held(const Node *node) {
    return thread_share(&node->shape, &node->layout);
}

static void note_held(Counter *counter, const Node *node) {
    counter->passing_registers =
        fmax(counter->passing_registers, held(node) * node->format->bits / 32);
}

// Positions and masks are left out, because whole steps run without them.
static double math_instructions(const Node *node) {
    if (!format_is_float(node->format) || (node->kind == NODE_MATH && node->math == MATH_SELECT))
        return 0;
    bool is_slow =
        node->kind == NODE_MATH &&
        (node->math == MATH_DIV || node->math == MATH_DIV_EXACT || node->math == MATH_RECIPROCAL ||
         (node->math >= MATH_EXP && node->math <= MATH_COS));
    return held(node) * fmax(node->format->bits, 16) / 32 * (is_slow ? SLOW_MATH : 1);
}

static double shared_bits(Node *operand) {
    if (operand->layout.opaque != OPAQUE_DESCRIPTOR)
        return 0;
    const Buffer *buffer = node_unrenamed(operand)->buffer;
    return buffer ? buffer->slot_bits / (buffer->halved ? 2.0 : 1.0) : operand->format->bits;
}

// For one execution. Warpgroups that are not served apart wait at the same time.
static double tensor_latency(const Counter *counter, const Node *node, double parts) {
    const Product *product = node->product;
    if (!sums_in_tensor_memory(node) || product->in_flight ||
        (product->delegated && product->resident))
        return 0;
    double trips = product->delegated ? product->follows : parts;
    double together = product->group || !counter->work.loading_warps
                          ? 1
                          : (double)counter->work.warps / SM_QUARTERS;
    return together * (trips * TENSOR_TRIP_CYCLES + parts * TENSOR_READ_CYCLES);
}

static void count_product(Counter *counter, const Node *node, double times) {
    const Product *product = node->product;
    Node *a = product_input(node, 0), *b = product_input(node, 1);
    double depth = product->contracted->span, rows = fmax(elements_of(a) / depth, 1);
    bool is_awaited = product->instruction->kind >= INSTRUCTION_WGMMA && !product->in_flight &&
                      !product->delayed && !product->double_buffered && !product->delegated;
    workload_add_multiplies(&counter->work, counter->target,
                            (Multiplies){product->instruction, rows, elements_of(node) / rows,
                                         times * depth, shared_bits(a), shared_bits(b),
                                         is_awaited});
    double parts = ceil(ldexp(depth, -bit_count(product->part)));
    counter->work.awaited_cycles += times * tensor_latency(counter, node, parts);
    if (product->resident && !product->is_lodged && sums_in_tensor_memory(node))
        counter->in_tensor_memory += held(node);
    if (product->in_parts)
        counter->work.warp_instructions += times * parts * 2 * elements_of(node) / WARP_SIZE;
    else if (!sums_in_place(node))
        note_held(counter, node);
}

// Each takes at least one pass through the banks, however few bytes it moves.
static double count_fetch(Counter *counter, const Node *node, double times) {
    if (node->move.kind == MOVE_DESCRIPTOR)
        return 0;
    double moves = fmax(ldexp(held(node), -node->move.value_count), 1);
    double bytes =
        ldexp(held(node), bit_count(layout_lane_bits(&node->layout))) * node->buffer->slot_bits / 8;
    counter->work.shared_traffic +=
        times * counter->work.warps * fmax(bytes, moves * BANK_ROW_BYTES);
    return moves;
}

// A step takes a few bytes of each row for each field of a record. The L1 cache, which shares its
// passes with shared memory, takes one for each row that a request touches.
static double request_traffic(const Node *node) {
    const TileAxis *inner = place_inner(node->place);
    Coord in_row = (layout_lane_bits(&node->layout) | node->runs.bits) & (inner ? inner->bits : 0);
    return ldexp(elements_of(node) * BANK_ROW_BYTES, -bit_count(in_row) - node->coalesced_bits);
}

// An access and its address.
static double count_stage(Counter *counter, const Node *node, double times) {
    double bytes = (double)node->buffer->bytes;
    bool is_field = node->place && node->place->param->type.element->record;
    bool is_bulk = node->boxes || node->whole_tiles;
    counter->work.shared_traffic +=
        times * (is_field && !is_bulk ? fmax(bytes, request_traffic(node)) : bytes);
    if (is_bulk)
        return 0;
    double piece = node->place ? fmax(node->runs.piece_bytes, 1) : VECTOR_BYTES;
    return 2 * bytes / piece / WARP_SIZE / counter->work.warps;
}

// Returns the instructions of each warp, besides those that multiply.
static double count_node(Counter *counter, const Node *node, double times) {
    const Node *input = node->input_count ? node->inputs[0] : node;
    switch (node->kind) {
    case NODE_MATH:
    case NODE_CONVERT:
        return math_instructions(node);
    case NODE_DECODE: // the scale's half instruction is another node
        return held(node) * (DECODE_INSTRUCTIONS - 0.5);
    case NODE_UNPACK: // narrow ones stay in their words, unless they straddle those
        return held(node) * (node->format->bits >= 8 ? 0.5 : !is_power_of_two(node->format->bits));
    case NODE_POOLED:
        return held(node) / 2;
    case NODE_LOOKUP:
        return held(node) * (1 + DECODE_INSTRUCTIONS * fmin(node->format->bits, 16) / 16);
    case NODE_REDUCE:
    case NODE_SCAN:
        return held(input) + LANE_BITS * held(node);
    case NODE_SORT:
        return held(node) * bit_count(node->scanned) * node->format->bits / 10;
    case NODE_PRODUCT:
        count_product(counter, node, times);
        return 0;
    case NODE_FETCH:
        return count_fetch(counter, node, times);
    case NODE_STAGE:
        return count_stage(counter, node, times);
    case NODE_RELAYOUT:
        counter->work.exchanges += node->absorbed ? 0 : times;
        counter->work.shared_traffic += times * 2 * elements_of(node) * node->format->bits / 8;
        return held(node) / 2;
    case NODE_LOAD:
        if (!node->lazy)
            note_held(counter, node);
        return 2 * ldexp(held(node), -bit_count(node->runs.bits) - node->coalesced_bits);
    case NODE_STORE:
        return 2 * ldexp(held(input), -bit_count(node->runs.bits));
    default:
        return 0;
    }
}

// Operands that are handed over one by one each hold their slot for only a part of the step.
static double lookahead_of(const Loop *loop) {
    return loop->stages > 1 ? loop->stages - 1 / fmax(loop->feeds.count, 1) : 0;
}

static void count_loop(Counter *counter, const Node *loop) {
    double steps = times_run(counter, loop->body);
    bool loads = false;
    if (precedes_tiles(counter->grid, loop)) // it waits for what the loop's range would have
        return;
    VEC_FOR (node, &loop->body->nodes)
        loads |= (*node)->kind == NODE_LOAD && !((*node)->cached && counter->cost.row_steps > 0);
    if (loop->loop->fill.count > 0)
        workload_add_loop(&counter->work, steps, lookahead_of(loop->loop));
    else if (loads)
        workload_add_loop(&counter->work, steps, 0);
}

static void count_blocks(Counter *counter) {
    const Op *op = counter->grid->op;
    const Cost *cost = &counter->cost;
    Workload *work = &counter->work;
    double *sides[] = {&work->columns, &work->rows, &work->layers};
    work->columns = work->rows = work->layers = 1;
    for (int i = 0; i < op->windows.count; i++)
        *sides[min_i64(op->windows.count - 1 - i, 2)] *= cost->steps[op->windows.items[i]->id];
    if (grid_deal(op) && cost->spread.blocks > 0) // a little less, lest rounding add a wave
        work->layers = cost->spread.blocks / (work->columns * work->rows) * (1 - 1e-12);
    double blocks = fmax(work->columns * work->rows * work->layers, 1);
    work->row_bytes = cost->row_bytes / blocks;
    work->column_bytes = cost->column_bytes / blocks;
    work->stored_bytes = cost->stored_bytes / blocks;
    work->cached_bytes = cost->cached_bytes / blocks;
    work->own_bytes =
        cost->moved_bytes / blocks - work->row_bytes - work->column_bytes - work->stored_bytes;
    work->stored_bytes += (ATOMIC_WEIGHT - 1) * cost->atomic_bytes / blocks;
}

Workload workload_of(Arena *arena, const Target *target, const GridPlan *grid, Sizes sizes) {
    Counter counter = {target, grid, cost_of(arena, grid, target, sizes)};
    int warps = grid->threads / WARP_SIZE;
    counter.work =
        (Workload){.band = grid->op->band,
                   .cluster = grid->cluster,
                   .paired = grid->paired,
                   .least_bytes = counter.cost.least_bytes,
                   .warps = warps,
                   .loading_warps = grid_threads(grid) / WARP_SIZE - warps,
                   .least_blocks = grid->allotment.blocks,
                   .tensor_columns = grid->tensor_columns,
                   .shared_bytes = grid_shared_bytes(grid, (int64_t)counter.cost.row_steps),
                   .persistent = grid->persistent};
    count_blocks(&counter);
    VEC_FOR (node, &grid->instances) {
        double times = times_run(&counter, (*node)->site.region);
        double each = count_node(&counter, *node, times);
        counter.work.warp_instructions += times * warps * each;
    }
    Nodes own = source_loops(grid); // a later one combines parts
    VEC_FOR (loop, &grid->loops)
        if (loop < own.items + own.count)
            count_loop(&counter, *loop);
        else
            counter.work.closing_trips += times_run(&counter, (*loop)->body);
    if (counter.cost.row_steps > 0 && grid->rows.copies.count > 0) // all steps go out at once
        workload_add_loop(&counter.work, times_run(&counter, grid->rows.loop->site.region), 0);
    counter.work.closing_trips +=
        ARRIVAL_TRIPS * counter.cost.spread.meeting_parts / fmax(counter.cost.spread.blocks, 1);
    double carried = fmax(carried_registers(arena, grid).all - counter.in_tensor_memory, 0);
    counter.work.live_registers = (int)fmin(carried + counter.passing_registers, UINT16_MAX);
    return counter.work;
}

Workload node_workload(const Target *target, const GridPlan *grid, const Node *node) {
    Counter counter = {target, grid, .work.warps = grid->threads / WARP_SIZE};
    double each = count_node(&counter, node, 1);
    counter.work.warp_instructions += counter.work.warps * each;
    return counter.work;
}

int meeting_steps(Arena *arena, const Target *target, const GridPlan *grid) {
    int count = kernel_given_extents(grid->kernel);
    int64_t *extents = ARENA_ARRAY(arena, int64_t, count);
    for (int i = 0; i < count; i++)
        extents[i] = AMPLE_EXTENT;
    Workload work = workload_of(arena, target, grid, (Sizes){extents});
    double bytes = 4.0 * carried_registers(arena, grid).all * work.warps * WARP_SIZE;
    double cycles = model_meeting_cycles(target, ARRIVAL_TRIPS + 1, bytes);
    return (int)fmin(cycles / model_step_cycles(target, &work), MOST_MEETING_STEPS);
}

double plan_seconds(Arena *arena, const Plan *plan, const int64_t *extents) {
    double seconds = 0;
    VEC_FOR (grid, &plan->fast) {
        Workload work = workload_of(arena, plan->program->target, *grid, (Sizes){extents});
        seconds += model_seconds(plan->program->target, &work);
    }
    return seconds;
}

static uint64_t grid_digest(uint64_t hash, const GridPlan *grid) {
    const int64_t parts[] = {grid->threads,      grid->persistent,           grid->cluster,
                             grid->shared_bytes, max_i64(grid->op->band, 1), grid->instances.count};
    hash = hash_bytes(hash, (const char *)parts, sizeof parts);
    VEC_FOR (window, &grid->op->windows)
        hash = hash_word(hash, (*window)->length);
    VEC_FOR (loop, &grid->loops)
        hash = hash_word(hash_word(hash, (*loop)->loop->stages), (*loop)->loop->window->length);
    hash = hash_word(hash, grid->op->split ? grid->op->split->loop->parts : 1);
    VEC_FOR (route, &grid->routes)
        hash = hash_word(hash_word(hash, (*route)->paths[0].until), (*route)->paths[1].until);
    return hash;
}

uint64_t plan_digest(const Plan *plan) {
    uint64_t hash = 0;
    VEC_FOR (grid, &plan->fast)
        hash = grid_digest(hash, *grid);
    return hash;
}
