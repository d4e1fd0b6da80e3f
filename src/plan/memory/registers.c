// Shares out an SM's registers: among its blocks, and among each block's roles.
//
// An entry tells ptxas how many blocks must fit. Told 1, ptxas spends registers freely, and may
// shut out a block that would have filled this one's waits. Told too many, it spills.
#include "plan/memory/registers.h"

#include "ir/multiples.h"
#include "plan/planner.h"
#include "target/model.h"

#include <math.h>

// What a producer thread needs, by how much more than TMA it has to do.
enum { REGISTERS_FOR_TMA = 40, REGISTERS_FOR_COPIES = 56, REGISTERS_FOR_DECODING = 120 };
enum { REGISTERS_BESIDE_THREE = 32 }; // warpgroups, which then have 160
// Each field of a record is a copy of its own, with its own pointers.
enum { REGISTERS_FOR_FIELDS = 88, FEW_FIELDS = 1 };
// It keeps the address and the size of each row that it gathers, and about as much for a page.
enum { REGISTERS_FOR_ROW = 4, REGISTERS_BESIDE_ROWS = 24 };
// Beside an issuing warp the producers copy whole operands, and the consumers have no fragments.
enum { REGISTERS_BESIDE_ONE_GROUP = 160, REGISTERS_BESIDE_TWO_GROUPS = 88 };
// For addresses, masks and values in passing; and for the fragments that mma.sync reads ahead.
enum { SPARE_REGISTERS = 48, FRAGMENT_REGISTERS = 32 };
// More would hide little more waiting, and each would have under 128 registers.
enum { ENOUGH_WARPS = 16 };
enum { WARPGROUP = 1 << WARPGROUP_BITS };

double thread_share(const Shape *shape, const Layout *layout) {
    Coord own = shape->mask & ~layout_thread_bits(layout);
    double count = ldexp(1, bit_count(own));
    for (int i = 0; i < shape->rank; i++) {
        const TileAxis *axis = shape->axes[i];
        if (own & highest_bit(axis->bits))
            count *= ldexp(axis->span, -bit_count(axis->bits));
    }
    return count;
}

// Such a variable is in registers neither during its loop, nor all at once after it.
static bool is_lodged(const Node *write) {
    const Node *value = write->inputs[0];
    return write->absorbed &&
           (value->kind == NODE_PRODUCT ? value->product->is_lodged : value->absorbed);
}

Carried carried_registers(Arena *arena, const GridPlan *grid) {
    const Region **homes = ARENA_ARRAY(arena, const Region *, grid->register_count);
    Carried carried = {.each = ARENA_ARRAY(arena, int, grid->register_count)};
    VEC_FOR (item, &grid->instances) {
        if ((*item)->kind != NODE_WRITE || is_lodged(*item) || precedes_tiles(grid, *item))
            continue;
        const Register *variable = (*item)->variable;
        const Region *region = (*item)->site.region, **home = &homes[variable->id];
        if (*home && *home != region && region->op->kind == OP_FOR && !carried.each[variable->id]) {
            double words =
                thread_share(&variable->shape, &variable->layout) * variable->format->bits / 32;
            int registers = (int)fmin(words, UINT16_MAX);
            carried.largest = (int)max_i64(carried.largest, registers);
            carried.all += registers;
            carried.each[variable->id] = registers;
        }
        *home = *home ? *home : region;
    }
    return carried;
}

static double words_of(const Node *node) {
    return thread_share(&node->shape, &node->layout) * fmax(node->format->bits, 16) / 32;
}

// Other values are computed or fetched where they are used, and are gone at once.
static bool is_held(const Node *node) {
    if (node->layout.opaque == OPAQUE_DESCRIPTOR)
        return false;
    if (node->kind == NODE_MATH || node->kind == NODE_CONVERT || node->kind == NODE_DECODE ||
        node->kind == NODE_LOOKUP || node->kind == NODE_POOLED)
        return node->use_count > 1 || node->escapes;
    if (node->kind == NODE_LOAD || node->kind == NODE_FETCH || node->kind == NODE_RELAYOUT)
        return !node->lazy;
    return node->kind == NODE_REDUCE || node->kind == NODE_SCAN || node->kind == NODE_SORT ||
           node->kind == NODE_PRODUCT || node_yields_previous(node);
}

static bool is_variable(const Node *node) {
    for (int i = 0; node_is_math(node, MATH_MUL) && node->use_count == 1 && i < 2; i++)
        if (node->inputs[i]->kind == NODE_READ && node->inputs[i]->shape.mask == node->shape.mask)
            return true;
    return node->kind == NODE_READ;
}

bool sums_in_place(const Node *node) {
    return node->kind == NODE_PRODUCT &&
           (node->product->resident || is_variable(node_unrenamed(node->inputs[2])));
}

// What a node takes only while it runs.
static double working_words(const Node *node) {
    if (node->kind != NODE_PRODUCT)
        return 0;
    const Node *a = product_input(node, 0);
    double partial_sums = node->product->in_parts ? words_of(node) : 0;
    if (node->product->double_buffered)
        partial_sums *= ldexp(2, -bit_count(wide_product_bits(node).outputs));
    if (!instruction_family(node->product->instruction)->rows)
        return partial_sums + FRAGMENT_REGISTERS;
    return partial_sums + (a->layout.opaque ? 0 : words_of(a));
}

// A row's copies keep a pointer and any index, and a load its values. ptxas overlaps unrolled
// steps.
static double prefetched_words(const Node *loop, int steps) {
    double words = 0;
    VEC_FOR (item, &loop->loop->fill) {
        const Node *node = *item;
        const TileAxis *inner = node->place ? place_inner(node->place) : NULL;
        Coord rows = node_register_bits(node) & ~(inner ? inner->bits : 0);
        if (node->kind == NODE_STAGE && node->place)
            words += (2 + node_gathers(node)) * (double)count_values(&node->shape, rows);
        else if (node->kind == NODE_LOAD)
            words += words_of(node);
    }
    return words * steps + SPARE_REGISTERS * (steps > 1);
}

typedef struct Liveness {
    const GridPlan *grid;
    int *ends;       // by id: the order of the last node that needs the value
    double *changes; // by order: the words that become live there, less those that die
} Liveness;

static void add_range(const Liveness *liveness, int first, int end, double words) {
    liveness->changes[first] += words;
    liveness->changes[max_i64(end, first + 1)] -= words;
}

// Walks backwards. A result may take the registers of the operands that die with it.
static void find_ranges(const Liveness *liveness, const Region *region) {
    for (int at = region->nodes.count - 1; at >= 0; at--) {
        const Node *node = region->nodes.items[at];
        if (node->otherwise)
            find_ranges(liveness, node->otherwise);
        if (node->body)
            find_ranges(liveness, node->body);
        if (node->loop && !node->loop->ring)
            add_range(liveness, node->order, node->last_use + 1,
                      prefetched_words(node, unroll_factor(liveness->grid, node)));
        bool is_delayed = node->kind == NODE_PRODUCT && node->product->delayed;
        add_range(liveness, is_delayed ? region->owner->order : node->order, node->order + 1,
                  working_words(node));
        // A variable's registers are counted apart.
        if (is_held(node) && !sums_in_place(node))
            add_range(liveness, node->order, liveness->ends[node->id], words_of(node));
        int needed = node_is_pure(node) && !is_held(node) ? liveness->ends[node->id] : node->order;
        for (int i = 0; i < node->input_count; i++) {
            const Node *input = node->inputs[i];
            int *end = &liveness->ends[input->id];
            *end = max_i64(*end, needed);
            for (const Region *inner = region; inner != input->site.region; inner = inner->parent)
                *end = max_i64(*end, inner->owner->last_use + 1);
        }
    }
}

// A variable's registers are free once the last loop that has it, and its last reader, have ended.
static void free_variables(Arena *arena, const Liveness *liveness, const Carried *carried) {
    const GridPlan *grid = liveness->grid;
    int *ends = ARENA_ARRAY(arena, int, grid->register_count);
    VEC_FOR (item, &grid->instances) {
        const Node *node = *item;
        if (!node->variable || !(node->roles & CONSUMERS))
            continue;
        int *end = &ends[node->variable->id];
        *end = max_i64(*end, max_i64(node->order, liveness->ends[node->id]));
        for (const Region *region = node->site.region; region->owner; region = region->parent)
            if (region->owner->loop && most_steps(region->op->window) > 1)
                *end = max_i64(*end, region->owner->last_use + 1);
    }
    for (int id = 0; id < grid->register_count; id++)
        liveness->changes[ends[id]] -= carried->each[id];
}

double needed_registers(Arena *arena, const GridPlan *grid) {
    int count = grid->node_count;
    Liveness liveness = {grid, ARENA_ARRAY(arena, int, count),
                         ARENA_ARRAY(arena, double, count + 1)};
    find_ranges(&liveness, grid->body);
    Carried carried = carried_registers(arena, grid);
    free_variables(arena, &liveness, &carried);
    double live = 0, most = 0;
    for (int order = 0; order < count; order++)
        most = fmax(most, live += liveness.changes[order]);
    return carried.all + most + SPARE_REGISTERS;
}

static bool holds_operand(const Node *product) {
    for (int i = 0; i < 2; i++) {
        const Node *operand = node_unrenamed(product->inputs[i]);
        if (operand->escapes && is_held(operand))
            return true;
    }
    return false;
}

bool is_crowded_by_operands(Arena *arena, const GridPlan *grid) {
    VEC_FOR (node, &grid->instances)
        if ((*node)->kind == NODE_PRODUCT && holds_operand(*node))
            return needed_registers(arena, grid) > grid->allotment.consumer;
    return false;
}

// Operands that a loop carries are live for longer than those that ptxas reads ahead. Unrolling
// takes fewer registers than it is allowed, if it must.
double room_for_fragments(Arena *arena, const GridPlan *grid, const Node *loop) {
    double spare = grid->allotment.consumer - needed_registers(arena, grid);
    double unrolling =
        prefetched_words(loop, unroll_factor(grid, loop)) - prefetched_words(loop, 1);
    return fmin(FRAGMENT_REGISTERS + fmax(spare, 0), FRAGMENT_REGISTERS / 2.0 + spare + unrolling);
}

static int producer_registers(const GridPlan *grid) {
    int registers = grid->threads == 3 * WARPGROUP ? REGISTERS_BESIDE_THREE : REGISTERS_FOR_TMA;
    int64_t rows = 0, pages = 0, fields = 0;
    if (grid->issuer && grid->producer_threads > WARP_SIZE)
        registers = grid->thread_bits > WARPGROUP_BITS ? REGISTERS_BESIDE_TWO_GROUPS
                                                       : REGISTERS_BESIDE_ONE_GROUP;
    VEC_FOR (item, &grid->instances) {
        if ((*item)->kind == NODE_STAGE && (*item)->boxes)
            pages = max_i64(pages, count_values(&(*item)->shape, (*item)->boxes->pages));
        if (!is_plain_fill(*item))
            continue;
        bool bulky = !(*item)->place && bit_count(node_register_bits(*item)) > 3;
        registers = max_i64(registers, bulky ? REGISTERS_FOR_DECODING : REGISTERS_FOR_COPIES);
        rows += gathered_rows(*item);
        fields += (*item)->place && (*item)->place->param->type.element->record;
    }
    if (fields > FEW_FIELDS)
        registers = (int)max_i64(registers, REGISTERS_FOR_FIELDS);
    int64_t gathering =
        round_up(REGISTERS_BESIDE_ROWS + (rows + pages) * REGISTERS_FOR_ROW, REGISTER_STEP);
    return (int)max_i64(registers, min_i64(gathering, REGISTERS_FOR_DECODING));
}

// Every thread starts with an equal share, and the consumers take what the others give up.
static Allotment allot(const GridPlan *grid, int blocks) {
    int threads = grid_threads(grid), share = registers_for(threads / WARP_SIZE, blocks);
    Allotment equal = {blocks, share};
    // With all registers nothing is left to gain, and many warpgroups each gain too few.
    if (grid->tma == TMA_NONE || share == MOST_REGISTERS || grid->threads > 3 * WARPGROUP)
        return equal;
    int producer = producer_registers(grid), issuer = issuer_is_apart(grid) ? REGISTERS_FOR_TMA : 0;
    int left = share * (threads / WARPGROUP) - producer - issuer;
    int each = (int)min_i64(left / (producer_start(grid) / WARPGROUP), MOST_REGISTERS);
    return (Allotment){blocks, each / REGISTER_STEP * REGISTER_STEP, producer, issuer};
}

void share_registers(Planner *planner) {
    GridPlan *grid = planner->grid;
    int warps = grid_threads(grid) / WARP_SIZE;
    int least_share = grid->tma == TMA_NONE ? 0 : producer_registers(grid);
    int blocks = min_i64(
        blocks_with_room(planner->program->target, warps, grid->shared_bytes, grid->tensor_columns),
        max_i64(ENOUGH_WARPS / max_i64(warps, 1), 1));
    double needed = blocks > 1 ? needed_registers(planner->arena, grid) : 0;
    while (blocks > 1 &&
           (allot(grid, blocks).consumer < needed || registers_for(warps, blocks) < least_share))
        blocks--;
    grid->allotment = allot(grid, blocks);
}
