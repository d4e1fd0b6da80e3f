// Makes the instances, from the effects down. Each asks its inputs for the layout that it needs.
// An input that is free to be computed anywhere simply is, again if need be; one that is tied to
// another layout goes through shared memory.
#include "plan/planner.h"

enum {
    SLAB_ROW_BYTES = 128,
    // A thread has 255 registers. Past twice that, a tile could only live in spills.
    MOST_HELD_VALUES = 512,
    MOST_STREAMED_VALUES = 4096,
    MOST_PRODUCT_STEPS = 16384,
    SORT_STEP_SIZE = 4,
    MOST_CODE = 1 << 17, // building this much already takes several seconds
};

static void check_size(Planner *planner, Span span, const char *subject, int64_t count,
                       int64_t most, const char *what) {
    if (count <= most || has_failed(planner))
        return;
    Diagnostic *error =
        diag_report(planner->diags, DIAG_TILE_TOO_LARGE, span, "%s gives each of %d threads %s %s",
                    subject, planner->grid->threads, format_count(planner->arena, count), what);
    diag_note(error, "the limit is %s", format_count(planner->arena, most));
    diag_help(error, "use shorter windows and walk the rest with `for`, or use more `warps`");
}

Node *add_instance(Planner *planner, Node *instance, const Layout *layout) {
    instance->layout = layout_project(layout, instance->shape.mask);
    instance->instances = (Nodes){0};
    VEC_PUSH(planner->arena, &planner->grid->instances, instance);
    bool streamed =
        node_is_pure(instance) || instance->kind == NODE_FETCH || instance->kind == NODE_STAGE;
    int64_t values = count_values(&instance->shape, node_register_bits(instance));
    check_size(planner, instance->span, "this tile", values,
               streamed ? MOST_STREAMED_VALUES : MOST_HELD_VALUES, "values");
    int steps = instance->kind == NODE_SORT ? SORT_STEP_SIZE * bit_count(instance->scanned) : 1;
    planner->code_size = size_add(planner->code_size, size_mul(values, steps));
    check_size(planner, planner->grid->op->span, "this grid", planner->code_size, MOST_CODE,
               "or more operations to spell out");
    return instance;
}

// Instances are numbered after their inputs, which makes their ids an order to emit them in.
static Node *instance_from(Planner *planner, const Node *node, Node *const *inputs,
                           const Layout *layout) {
    Node *instance = node_clone(&planner->graph, node);
    for (int i = 0; i < node->input_count; i++)
        instance->inputs[i] = inputs[i];
    return add_instance(planner, instance, layout);
}

Node *instance_like(Planner *planner, const Node *node, const Layout *layout) {
    Node **inputs = ARENA_ARRAY(planner->arena, Node *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = instance_of(planner, node->inputs[i], layout);
    return instance_from(planner, node, inputs, layout);
}

// Small tiles and planes of scales are not worth a trip through shared memory.
static bool is_bulky(const Planner *planner, const Node *node) {
    return !node->place->companion && !node->place->atomic &&
           bit_count(node->shape.mask) >= spreading_bits(planner->grid) + 2;
}

// Whether one request of a warp uses whole sectors.
static bool is_coalesced(const Node *node, const Layout *layout) {
    const TileAxis *inner = place_inner(node->place);
    Coord along = inner ? shape_core(&node->shape) & inner->bits : 0;
    Coord covered = layout_run(layout, along) | layout_lane_bits(layout);
    Coord contiguous = along & (lowest_bit(along & ~covered) - 1);
    return contiguous == along || node->format->bits << bit_count(contiguous) >= SECTOR_BYTES * 8;
}

static bool is_uniform(const Node *node) {
    return node->kind == NODE_BROADCAST ? is_uniform(node->inputs[0]) : !node->shape.mask;
}

static bool must_move(const Planner *planner, const Node *node, const Layout *layout) {
    if (layout_equal(&node->layout, layout) || node->kind == NODE_RENAME ||
        node->kind == NODE_STORE || !node->shape.mask)
        return false;
    if (node->strength >= FIXED)
        return true;
    if (layout->opaque)
        return node->kind != NODE_SHARED && !is_uniform(node);
    return node->kind == NODE_LOAD && !layout->direct && is_bulky(planner, node) &&
           !is_coalesced(node, layout);
}

static Node *moved(Planner *planner, Node *node, const Layout *layout) {
    bool stays_opaque = node->layout.opaque && layout->opaque;
    Layout home =
        node->strength == FREE || stays_opaque ? plain_layout(planner, node) : node->layout;
    return move_relayout(planner, instance_of(planner, node, &home), layout, node->origin);
}

// Warps reduce what they hold; their results then become registers of every thread that needs them.
static Node *instance_of_reduce(Planner *planner, const Node *node) {
    Layout layout = plain_layout(planner, node->inputs[0]);
    Node *source = instance_of(planner, node->inputs[0], &layout);
    Coord bits = source->shape.mask & ~node->shape.mask;
    Coord across_warps = bits & layout_thread_bits(&layout) & ~layout_lane_bits(&layout);
    Node *live = node->input_count > 1 ? instance_of(planner, node->inputs[1], &layout) : NULL;
    Node *identity = live ? instance_of(planner, node->inputs[2], &layout) : NULL;
    Graph *graph = &planner->graph;
    graph->site = node->site;
    graph->span = node->span;
    Node *partial =
        node_reduce_where(graph, node->math, source, bits & ~across_warps, live, identity);
    partial->corner = node->corner;
    add_instance(planner, partial, &layout);
    if (!across_warps)
        return partial;
    Node *gathered = move_relayout(planner, partial, &node->layout, NULL);
    Node *whole = node_reduce(graph, node->math, gathered, across_warps);
    whole->corner = node->corner;
    return add_instance(planner, whole, &node->layout);
}

static Node *instance_of_product(Planner *planner, const Node *node) {
    Product *product = node->product;
    Node *inputs[5];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = instance_of(planner, node->inputs[i],
                                i < 2                                  ? &product->operands[i]
                                : i > 2 && product->instruction->block ? &product->scales[i - 3]
                                                                       : &node->layout);
    Node *instance = instance_from(planner, node, inputs, &node->layout);
    product->instance = instance;
    check_size(planner, node->span, "this tile", product_steps(instance), MOST_PRODUCT_STEPS,
               "multiply instructions");
    return instance;
}

// Idle lanes take the highest bit of each axis in turn. The lowest bit of all pairs the values.
static Node *instance_of_pooled(Planner *planner, const Node *node, const Layout *layout) {
    Layout spread = *layout;
    Coord open = shape_core(&node->shape) & ~layout_thread_bits(layout);
    open = layout->opaque ? 0 : open & (open - 1);
    for (int lane = 0, turn = 0; lane < LANE_BITS; lane++) {
        while (open && !spread.thread[lane]) {
            Coord along = open & node->shape.axes[turn++ % node->shape.rank]->bits;
            spread.thread[lane] = along & ~low_bits(along, bit_count(along) - 1);
            open &= ~spread.thread[lane];
        }
    }
    Node *input = instance_of(planner, node->inputs[0], &spread);
    return layout_equal(&spread, layout) ? input : instance_from(planner, node, &input, layout);
}

// Of the threads that hold copies, only the first has made the update.
static Node *instance_of_previous(Planner *planner, const Node *atomic, const Layout *layout) {
    Node *done = atomic->done;
    if (layout_equal(&done->layout, layout) &&
        bit_count(layout_thread_bits(&done->layout)) == planner->grid->thread_bits)
        return done;
    return move_relayout(planner, done, layout, NULL);
}

static Node *computed(Planner *planner, Node *node, const Layout *layout) {
    if (node->kind == NODE_STORE)
        return instance_of_previous(planner, node, layout);
    if (node->kind == NODE_GATHER)
        return move_gather(planner, node, layout);
    if (node->kind == NODE_SHARED)
        return move_fetch(planner, node, layout);
    if (node->kind == NODE_REDUCE)
        return instance_of_reduce(planner, node);
    if (node->kind == NODE_POOLED)
        return instance_of_pooled(planner, node, layout);
    if (node->kind == NODE_PRODUCT)
        return instance_of_product(planner, node);
    if (node_relabels(node)) {
        Layout before = layout_map(layout, node->backward);
        Node *input = instance_of(planner, node->inputs[0], &before);
        Node *instance = node_clone(&planner->graph, node);
        instance->inputs[0] = input;
        return add_instance(planner, instance, layout);
    }
    Node *instance = instance_like(planner, node, layout);
    if (node->kind == NODE_LOAD)
        settle_runs(planner, instance);
    return instance;
}

Node *instance_of(Planner *planner, Node *node, const Layout *layout) {
    Layout wanted = layout_project(layout, node->shape.mask);
    VEC_FOR (instance, &node->instances)
        if (layout_equal(&(*instance)->layout, &wanted))
            return *instance;
    Node *instance = must_move(planner, node, &wanted) ? moved(planner, node, &wanted)
                                                       : computed(planner, node, &wanted);
    VEC_PUSH(planner->arena, &node->instances, instance);
    return instance;
}

// A value is stored from where it is, unless moving it first makes the stores wider.
Layout layout_for_store(const Planner *planner, const Node *store) {
    const Node *value = store->inputs[0];
    Layout best = layout_for_place(planner, store);
    if (value->strength == FREE || value->layout.opaque || value->shape.mask != store->shape.mask)
        return best;
    Runs runs = runs_in(store, &value->layout);
    // Where each lane has a row of its own, no one request fills a sector.
    const TileAxis *inner = place_inner(store->place);
    bool by_rows =
        value->strength == FRAGMENT && inner && !(layout_lane_bits(&value->layout) & inner->bits);
    // The parts of a sum are read back as they are held, and it stays live beside their store.
    bool as_wide = (runs.piece_bytes >= runs_in(store, &best).piece_bytes ||
                    store->place->param->holds_parts) &&
                   is_coalesced(store, &value->layout) && !by_rows;
    bool stated = value->origin && value->origin->source->clauses.store == STORE_STMATRIX;
    return runs.piece_bytes && !stated && (as_wide || !is_bulky(planner, store)) ? value->layout
                                                                                 : best;
}

static void check_store_methods(Planner *planner) {
    VEC_FOR (item, &planner->registers) {
        const Variable *variable = (*item)->source;
        bool used = false;
        if (!variable || variable->clauses.store != STORE_STMATRIX)
            continue;
        VEC_FOR (instance, &planner->grid->instances)
            used |= (*instance)->kind == NODE_RELAYOUT && (*instance)->origin == *item &&
                    (*instance)->buffer->write.kind != MOVE_VECTOR &&
                    (*instance)->buffer->write.kind != MOVE_OPAQUE;
        if (used)
            continue;
        Diagnostic *error =
            diag_report(planner->diags, DIAG_NO_INSTRUCTION, variable->clauses.store_span,
                        "`%s` cannot be stored with stmatrix", variable->name);
        diag_note(error, "stmatrix stores the result of the `mma` leaf, as a 16-bit format");
        diag_help(error, "store it `as f16` or `as bf16`, or use `store: manual`");
    }
}

// TMA's writes are ordered with nothing else, so the store must be the tensor's only access.
static bool stores_by_tma(const Planner *planner, const Node *store, const Layout *layout) {
    const Node *value = store->inputs[0];
    if (planner->grid->tma != TMA_LOADS_AND_STORES || tma_obstacle(planner, store, false) ||
        value->strength != FRAGMENT || value->layout.opaque ||
        value->shape.mask != store->shape.mask || layout_equal(&value->layout, layout) ||
        store->site.region->parent)
        return false;
    VEC_FOR (other, &planner->graph.nodes)
        if ((*other)->place && (*other)->place != store->place &&
            (*other)->place->param == store->place->param)
            return false;
    return true;
}

// Threads keep to one slab's rows, so that the tile can pass through its buffer a slab at a time.
static Layout layout_within_slab(const Planner *planner, const Node *store) {
    const TileAxis *inner = place_inner(store->place);
    int run = VECTOR_BYTES * 8 / store->format->bits;
    Shape slab = store->shape;
    slab.mask &=
        ~inner->bits | low_bits(inner->core, floor_log2(SLAB_ROW_BYTES / VECTOR_BYTES * run));
    if (bit_count(slab.mask) < spreading_bits(planner->grid) + floor_log2(run))
        return layout_for_place(planner, store);
    return layout_coalesced(&slab, inner, run, run, spreading_bits(planner->grid));
}

// Lanes that hold copies of the same scales share out their stores, which makes fewer and fuller
// requests. Returns false if that leaves the layout as it is.
static bool share_out(const Node *store, Layout *layout) {
    const TileAxis *inner = place_inner(store->place);
    if (!store->place->companion || !inner || store->place->guard >= 0)
        return false;
    Coord open = shape_core(&store->shape) & inner->bits & ~layout_thread_bits(layout) &
                 ~runs_in(store, layout).bits;
    bool changed = false;
    for (int i = 0; i < LANE_BITS && open; i++) {
        if (layout->thread[i])
            continue;
        layout->thread[i] = lowest_bit(open);
        open ^= layout->thread[i];
        changed = true;
    }
    return changed;
}

static Node *picked(Planner *planner, Node *whole, const Layout *layout) {
    Node *pick = node_new(&planner->graph, NODE_PICK, whole->format, &whole->shape, 1, &whole);
    pick->span = whole->span;
    return add_instance(planner, pick, layout);
}

static Node *instance_of_store(Planner *planner, const Node *store) {
    Layout layout = layout_for_store(planner, store), held = layout;
    bool by_tma = stores_by_tma(planner, store, &layout);
    bool picks = !by_tma && share_out(store, &layout);
    if (by_tma)
        layout = layout_within_slab(planner, store);
    Node **inputs = ARENA_ARRAY(planner->arena, Node *, store->input_count);
    for (int i = store->input_count - 1; i >= 0; i--) {
        Node *input = store->inputs[i];
        inputs[i] = instance_of(planner, input, i > 0 ? &layout : by_tma ? &input->layout : &held);
    }
    if (picks)
        inputs[0] = picked(planner, inputs[0], &layout);
    if (by_tma)
        inputs[0] = move_to_store(planner, inputs[0], &layout, store);
    Node *instance = instance_from(planner, store, inputs, &layout);
    settle_runs(planner, instance);
    if (by_tma)
        instance->boxes = tma_prepare(planner, instance, inputs[0]->buffer);
    return instance;
}

void distribute(Planner *planner) {
    VEC_FOR (item, &planner->effects) {
        Node *effect = *item;
        Layout layout = {0};
        if (effect->kind == NODE_WRITE)
            layout = effect->variable->layout;

        if (effect->kind == NODE_PRINT || effect->kind == NODE_ASSERT)
            layout = plain_layout(planner, effect->inputs[effect->input_count > 1]);
        effect->done = effect->kind == NODE_STORE ? instance_of_store(planner, effect)
                                                  : instance_like(planner, effect, &layout);
        VEC_PUSH(planner->arena, &planner->roots, effect->done);
    }
    check_store_methods(planner);
}
