// Finds each node's natural layout, from the leaves up: a load is best coalesced, a product is
// where its instruction leaves it, and an elementwise operation follows its most insistent input.
// A variable follows what is written to it, which takes a few passes to settle.
#include "plan/planner.h"

enum { SETTLING_PASSES = 3 };

static const TileAxis *last_axis(const Shape *shape) {
    return shape->rank ? shape->axes[shape->rank - 1] : NULL;
}

// The bits above a run that had better number registers than lanes or warps: the rest of a block
// once lanes have filled a sector with its codes, and then enough blocks to fill one with scales.
static Coord bits_to_keep(const TileAxis *axis, int run_bits) {
    const Traffic *traffic = &axis->traffic;
    if (!traffic->block)
        return 0;
    int sector_bits = max_i64(floor_log2(SECTOR_BYTES * 8 / traffic->narrowest), run_bits);
    Coord in_block = low_bits(axis->core, floor_log2(traffic->block));
    Coord kept = in_block & ~low_bits(axis->core, sector_bits);
    Coord in_warp = kept | low_bits(axis->core & ~kept, run_bits + LANE_BITS);
    int scale_sector_bits = floor_log2(SECTOR_BYTES * 8 / traffic->scale_bits);
    return kept | (low_bits(axis->core & ~in_block, scale_sector_bits) & ~in_warp);
}

// A run is one vector of the widest tensor along the axis. Every request of a warp then covers
// whole sectors, of that tensor and of the narrower ones.
static Layout layout_for_traffic(const Planner *planner, const Shape *shape, const TileAxis *inner,
                                 int least_run, int longest_run) {
    int thread_bits = spreading_bits(planner->grid);
    int bytes = inner->traffic.by_sectors ? SECTOR_BYTES : VECTOR_BYTES;
    int run = min_i64(bytes * 8 / inner->traffic.widest, longest_run);
    int run_bits = floor_log2(max_i64(run, least_run));
    Shape rest = *shape;
    rest.mask &= ~low_bits(bits_to_keep(inner, run_bits) & shape->mask,
                           bit_count(shape_core(shape)) - thread_bits - run_bits);
    return layout_coalesced(&rest, inner, run, least_run, thread_bits);
}

// Beside a product, runs are long enough for the narrowest tensor stored along the axis too, so
// that what is loaded can be stored without changing threads.
static Layout layout_for_memory(const Planner *planner, const Shape *shape, const TileAxis *inner,
                                int bits, int longest_run) {
    int narrowest = inner && inner->store_bits ? min_i64(bits, inner->store_bits) : bits;
    int run = VECTOR_BYTES * 8 / (is_power_of_two(narrowest) ? narrowest : 8);
    int least_run = max_i64(whole_byte_run(bits), whole_byte_run(narrowest));
    if (inner && inner->traffic.widest && is_power_of_two(inner->traffic.narrowest) &&
        shape->mask & lowest_bit(inner->bits))
        return layout_for_traffic(planner, shape, inner, min_i64(least_run, longest_run),
                                  longest_run);
    return layout_coalesced(shape, inner ? inner : last_axis(shape), min_i64(run, longest_run),
                            min_i64(least_run, longest_run), spreading_bits(planner->grid));
}

Layout layout_for_place(const Planner *planner, const Node *node) {
    return layout_for_memory(planner, &node->shape, place_inner(node->place), node->format->bits,
                             node->place->longest_run);
}

static Layout any_layout(const Planner *planner, const Shape *shape, const TileAxis *inner,
                         int bits) {
    return layout_for_memory(planner, shape, inner ? inner : last_axis(shape), bits, INT32_MAX);
}

Layout plain_layout(const Planner *planner, const Node *node) {
    if (node->strength != FREE && !node->layout.opaque)
        return node->layout;
    return any_layout(planner, &node->shape, node->inner, node->format->bits);
}

static bool insists_more(const Node *a, const Node *b) {
    if (a->strength != b->strength)
        return a->strength > b->strength;
    return a->strength == PREFERRED && a->stored_bits < b->stored_bits;
}

static void follow_inputs(Node *node) {
    const Node *leader = NULL, *largest = NULL;
    for (int i = 0; i < node->input_count; i++) {
        const Node *input = node->inputs[i];
        if (input->shape.mask == node->shape.mask && !input->layout.opaque &&
            (!leader || insists_more(input, leader)))
            leader = input;
        if (input->inner &&
            (!largest || bit_count(input->shape.mask) > bit_count(largest->shape.mask)))
            largest = input;
        if (input->origin && input->shape.mask == node->shape.mask)
            node->origin = input->origin;
    }
    node->strength = leader ? leader->strength : FREE;
    node->layout = leader ? leader->layout : (Layout){0};
    node->inner = largest ? largest->inner : NULL;
    node->stored_bits = largest ? largest->stored_bits : 0;
    node->packed = largest ? largest->packed : 0;
}

static void follow_relabelling(Node *node) {
    const Node *input = node->inputs[0];
    node->layout = layout_map(&input->layout, node->forward);
    // Threads that held only padding would pass for copies, and an opaque fragment cannot be cut.
    bool survives = bit_count(layout_thread_bits(&node->layout)) ==
                        bit_count(layout_thread_bits(&input->layout)) &&
                    (node->kind == NODE_RENAME || !input->layout.opaque);
    node->strength = survives ? input->strength : FREE;
    node->layout = survives ? node->layout : (Layout){0};
    node->stored_bits = input->stored_bits;
    node->origin = input->origin;
    node->packed = coord_map(input->packed, node->forward);
    Coord dense = input->inner ? lowest_bit(input->inner->bits) : 0;
    node->inner = shape_axis_of(&node->shape, coord_map(dense, node->forward));
}

static void follow_unpacking(Node *node) {
    follow_inputs(node);
    Coord own = node->shape.mask & ~node->inputs[1]->shape.mask;
    node->stored_bits = 1 << floor_log2(node->format->bits);
    node->packed = own;
    node->inner = own ? shape_axis_of(&node->shape, lowest_bit(own)) : node->inner;
}

static void follow_scan(const Planner *planner, Node *node) {
    node->layout = plain_layout(planner, node->inputs[0]);
    node->strength = FIXED;
    for (int i = LANE_BITS; i < THREAD_BITS; i++)
        node->layout.thread[i] &= ~node->scanned;
}

// A warp bit that the steps cross changes places with a register's bit, or else with a lane's.
static void follow_sort(const Planner *planner, Node *node) {
    Layout *layout = &node->layout;
    *layout = plain_layout(planner, node->inputs[0]);
    node->strength = FIXED;
    for (int i = LANE_BITS; i < THREAD_BITS; i++) {
        Coord crossed = layout->thread[i] & node->scanned;
        if (!crossed)
            continue;
        layout->thread[i] =
            highest_bit(shape_core(&node->shape) & ~node->scanned & ~layout_thread_bits(layout));
        for (int lane = LANE_BITS - 1; lane >= 0 && !layout->thread[i] && crossed; lane--) {
            if (layout->thread[lane] & node->scanned)
                continue;
            layout->thread[i] = layout->thread[lane];
            layout->thread[lane] = crossed;
            crossed = 0;
        }
    }
}

static void follow_gather(const Planner *planner, Node *node) {
    const Node *index = node->inputs[1];
    node->layout =
        plain_layout(planner, index->shape.mask == node->shape.mask
                                  ? index
                                  : &(Node){.shape = node->shape, .format = node->format});
    node->strength = PREFERRED;
    node->stored_bits = node->format->bits;
}

static void follow_memory(const Planner *planner, Node *node) {
    node->stored_bits = node->format->bits;
    node->strength = PREFERRED;
    const Node *load = node->kind == NODE_LOAD ? node : node->inputs[0];
    const TileAxis *row = load->kind == NODE_LOAD ? place_inner(load->place) : NULL;
    node->packed = row ? low_bits(row->bits & node->shape.mask,
                                  floor_log2(max_i64(32 / node->format->bits, 1)))
                       : 0;
    if (node->kind == NODE_LOAD) {
        node->inner = place_inner(node->place);
        node->layout = layout_for_place(planner, node);
    } else {
        node->inner = node->inputs[0]->inner ? node->inputs[0]->inner : last_axis(&node->shape);
        node->layout = any_layout(planner, &node->shape, node->inner, node->format->bits);
    }
}

static void follow_variable(Node *node) {
    const Register *variable = node->variable;
    node->strength = variable->strength == FREE ? FREE : max_i64(variable->strength, FIXED);
    node->layout = variable->layout;
    node->origin = variable->source && variable->source->clauses.store ? variable : NULL;
}

// Whether the variable has changed.
static bool settle_variable(const Node *write) {
    Register *variable = write->variable;
    const Node *value = write->inputs[0];
    // Of two products, the one in the deeper loop wins, so that the other pays for any move.
    bool deeper = value->kind == NODE_PRODUCT && write->site.region->depth >= variable->depth;
    if (value->strength <= variable->strength && !deeper)
        return false;
    bool changes =
        variable->strength != value->strength || !layout_equal(&variable->layout, &value->layout);
    variable->depth = write->site.region->depth;
    variable->strength = value->strength;
    variable->layout = value->layout;
    return changes;
}

static void choose_layout(const Planner *planner, Node *node) {
    if (node_relabels(node)) {
        follow_relabelling(node);
    } else if (node->kind == NODE_UNPACK) {
        follow_unpacking(node);
    } else if (node_is_pure(node)) {
        follow_inputs(node);
    } else if (node->kind == NODE_LOAD || node->kind == NODE_SHARED) {
        follow_memory(planner, node);
    } else if (node->kind == NODE_READ) {
        follow_variable(node);
    } else if (node->kind == NODE_SCAN) {
        follow_scan(planner, node);
    } else if (node->kind == NODE_SORT) {
        follow_sort(planner, node);
    } else if (node->kind == NODE_GATHER) {
        follow_gather(planner, node);
    } else if (node_yields_previous(node)) {
        node->layout = layout_for_store(planner, node);
        node->strength = FIXED;
    } else if (node->kind == NODE_REDUCE) {
        Layout source = plain_layout(planner, node->inputs[0]);
        node->layout = layout_project(&source, node->shape.mask);
        node->strength = max_i64(node->inputs[0]->strength, FIXED);
    } else if (node->kind == NODE_PRODUCT) {
        (sums_in_tensor_memory(node) ? choose_tensor_layouts : choose_fragments)(planner, node);
        node->strength = FRAGMENT;
    }
}

// One pass over the graph. Returns whether a variable changed, so that its readers are out of date.
static bool settle(const Planner *planner) {
    bool changed = false;
    VEC_FOR (node, &planner->graph.nodes) {
        if ((*node)->kind == NODE_WRITE)
            changed |= settle_variable(*node);
        else
            choose_layout(planner, *node);
    }
    return changed;
}

void choose_layouts(Planner *planner) {
    bool stale = true;
    for (int pass = 0; pass < SETTLING_PASSES && stale; pass++)
        stale = settle(planner);
    VEC_FOR (item, &planner->registers) {
        Register *variable = *item;
        if (variable->strength == FREE) {
            variable->layout = any_layout(planner, &variable->shape, NULL, variable->format->bits);
            variable->strength = FIXED;
            stale = true;
        }
    }
    for (int i = 0; i < planner->graph.nodes.count && stale; i++)
        choose_layout(planner, planner->graph.nodes.items[i]);
}
